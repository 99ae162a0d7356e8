"""Reads a parsed document as a workflow: its parts, the order they run in, and the names they use."""
