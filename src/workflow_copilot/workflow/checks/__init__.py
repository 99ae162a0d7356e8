"""Reads a text as a workflow, and runs the rules over it."""
