"""Chats and their turns: a message comes in, the model edits a draft of the workflow, and a proposal goes out.

`service` is the entry point. Nothing is imported here, since worker processes load `draft_jobs` and must stay small.
"""
