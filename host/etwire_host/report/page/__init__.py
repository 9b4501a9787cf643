"""A report as one offline HTML page.

The modules here turn a report into plain data, one part for each view. The page's script, in
`script/`, draws that data. Its files are ES modules that go into the page as they are.
"""
