"""A small async client that hides request ids and attaching again. See docs/clients.md."""

from workflow_copilot.client.calls import Client
from workflow_copilot.client.errors import CallError

__all__ = ["CallError", "Client"]
