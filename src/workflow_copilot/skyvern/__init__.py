"""The client for Skyvern's HTTP API, and converters for its JSON. Import the submodules directly."""
