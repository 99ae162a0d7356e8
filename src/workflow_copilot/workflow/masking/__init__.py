"""Puts placeholders where a workflow has secrets, and the secrets back."""
