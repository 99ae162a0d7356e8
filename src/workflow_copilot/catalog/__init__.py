"""Keeps stored workflows, and keeps them in step with their copies in Skyvern.

`copies` reads and imports Skyvern's copy. Every text that goes the other way, also for a rollback, goes through
`publisher`, which asks the `gate` and then has `sending` write it.
"""
