"""Skyvern's format as tables: its fields, their values, and their description for the model and for editors."""
