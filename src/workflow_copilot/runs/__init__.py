"""Runs: their records, where they come from, how the model sees them, and test runs."""
