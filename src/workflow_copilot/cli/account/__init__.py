"""Keeps a folder of workflow files in sync with a Skyvern account.

lock.py reads `skyvern.lock` ("the lock"), which records which file is which Skyvern workflow. survey.py compares each
file with the workflow in Skyvern ("Skyvern's copy"). pulling.py and pushing.py then carry the changes in either
direction. A "stored" workflow is a third copy, in this service's database.
"""
