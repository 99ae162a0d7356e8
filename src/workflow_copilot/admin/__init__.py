"""What an operator does: organizations, their settings, keys and usage."""
