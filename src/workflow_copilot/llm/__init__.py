"""The model, behind a small protocol. This is the one place that classifies faults and retries."""

from workflow_copilot.llm.claude import connect_model
from workflow_copilot.llm.faults import ModelFault
from workflow_copilot.llm.model import Json, Listener, Model, ModelReply, ModelRequest, billed_tokens

__all__ = ["Json", "Listener", "Model", "ModelFault", "ModelReply", "ModelRequest", "billed_tokens", "connect_model"]
