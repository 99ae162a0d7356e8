"""A gRPC copilot that edits, checks and explains Skyvern workflows."""

ENV_PREFIX = "WORKFLOW_COPILOT_"
"""The start of our environment variables' names. It is here because `settings` is slow to import."""
