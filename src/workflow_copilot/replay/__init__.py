"""Judges a workflow's text against the runs that really happened. It sends nothing anywhere.

record (a stored run, read) -> rerun (on the text that ran, which fills a memory) -> memory (answers the new text)
-> verdicts (compares the two) -> report. All of that is pure, and `replayer` runs it in workers.
"""
