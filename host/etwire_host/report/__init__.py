"""A trace's figures as JSON, text or HTML.

To add a section: give `model.Figures` a field, and `sections.SECTIONS` a function to tabulate it.
"""
