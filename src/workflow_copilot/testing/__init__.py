"""A scripted Messages API server, for our tests and for client authors'. See docs/testing.md."""

from workflow_copilot.testing.script import Script, Step, ToolUse
from workflow_copilot.testing.server import ScriptedModel

__all__ = ["Script", "ScriptedModel", "Step", "ToolUse"]
