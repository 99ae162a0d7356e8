"""Keeps stored workflows and their copies in Skyvern in step."""
