"""Keeps stored workflows and their copies in Skyvern in step.

`linking` brings Skyvern's copy in. Every text that goes the other way, a rollback's too, goes through `publisher`,
which asks the `gate` and then has `sending` write it.
"""
