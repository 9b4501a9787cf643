"""A trace's figures as JSON, text or HTML.

To add figures, sentences or tables, define a `model.Topic` and list it in `topics.TOPICS`.
"""
