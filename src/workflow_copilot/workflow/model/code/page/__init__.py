"""Knows Playwright, for the code blocks that use `page`, without importing it or running the code.

`api` is the table of Playwright's classes. `flow` is the way in: it has `walk` give each expression of a block one of
the `values`, with the help of `scopes` and `expressions`. `uses` holds the result, and says what becomes of each value.
`selectors` and `css` tell whether Playwright can parse a selector.

Importing any of these takes time, so do it only for a workflow that has such code.
"""
