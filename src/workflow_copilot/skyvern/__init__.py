"""Skyvern's HTTP API, and what the service does with it. Import the modules by name: some need no HTTP."""
