"""YAML and JSON with positions: reading a text, and writing changed data back into it."""
