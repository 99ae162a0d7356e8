"""This package describes Skyvern's format: its fields, their values, and guides for the model and for editors."""
