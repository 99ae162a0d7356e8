"""Stored workflows, and how they are imported from and published to Skyvern.

A *copy* is a workflow as Skyvern has it. `copies` reads and imports those. Every publish, including a rollback, goes
through `publisher`, which has `gate` check the text and `sending` send it.
"""
