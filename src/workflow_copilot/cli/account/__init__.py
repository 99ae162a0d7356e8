"""Keeps a folder of workflow files in step with a Skyvern account.

lock.py records which file is which workflow, and survey.py compares each file with Skyvern's copy. pulling.py and
pushing.py then carry the changes in either direction.
"""
