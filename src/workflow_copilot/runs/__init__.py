"""Runs: storing, fetching and syncing them, showing them to the model, and running scratch workflows."""
