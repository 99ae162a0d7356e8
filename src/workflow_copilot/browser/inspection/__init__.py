"""Finds what the model is shown of recorded pages. `runs.page_views` puts it into words.

`excerpts` searches a page and shortens its HTML. `locators` proposes locators for an action's element, and
`locator_checks` keeps those that find it in every run.
"""
