"""Runs the cases of a workflow, for `test`, `push` and the service alike."""
