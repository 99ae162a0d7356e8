"""A document seen as a workflow: its parts, the order in which they run, and the names that they use."""
