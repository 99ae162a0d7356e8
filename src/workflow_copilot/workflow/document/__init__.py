"""Reads YAML and JSON into data that knows its positions, and writes changed data back into the same text."""
