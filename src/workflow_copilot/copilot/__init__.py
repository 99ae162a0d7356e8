"""Chats and turns. docs/architecture.md shows how the parts fit.

Nothing is imported here, since worker processes load `drafts` and must stay small.
"""
