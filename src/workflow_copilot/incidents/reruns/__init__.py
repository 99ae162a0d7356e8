"""Starts an incident's runs again on the published version, each at most once and only if that repeats no write."""
