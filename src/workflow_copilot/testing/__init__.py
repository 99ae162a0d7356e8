"""A fake Anthropic Messages API that answers from a script, for testing this service and its clients.

See docs/clients.md.
"""

from workflow_copilot.testing.script import Script, Step, ToolUse
from workflow_copilot.testing.server import ScriptedModel

__all__ = ["Script", "ScriptedModel", "Step", "ToolUse"]
