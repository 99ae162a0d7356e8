"""Explains how a run went in plain words, as an ActivityStatus. See docs/activity.md."""
