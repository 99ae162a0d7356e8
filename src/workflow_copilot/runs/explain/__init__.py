"""Runs, and their explanation in plain words. See docs/activity.md."""
