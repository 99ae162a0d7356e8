"""Converts a workflow to and from the shape in which Skyvern stores and returns it."""
