"""A gRPC copilot that edits, checks and explains Skyvern workflows."""
