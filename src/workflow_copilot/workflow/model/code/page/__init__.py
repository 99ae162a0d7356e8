"""Knows Playwright, for the code blocks that use `page`, without importing it or running the code.

`api` is the table of Playwright's classes. `flow` gives each expression of a block one of the `values`, and `uses`
says what becomes of it. `selectors` and `css` tell whether Playwright can parse a selector.

Importing any of these takes time, so do it only for a workflow that has such code.
"""
