"""This package reads a text as a workflow, and runs the rules over it."""
