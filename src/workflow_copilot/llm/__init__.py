"""The model, behind a small protocol. This is the one place that classifies faults and retries.

The SDK takes seconds to import, so only the server takes in `claude`, and workers never do.
"""

from workflow_copilot.llm.faults import ConversationRefused, ModelFault
from workflow_copilot.llm.model import Listener, Model, ModelReply, ModelRequest, billed_tokens, prompt_tokens

__all__ = [
    "ConversationRefused",
    "Listener",
    "Model",
    "ModelFault",
    "ModelReply",
    "ModelRequest",
    "billed_tokens",
    "prompt_tokens",
]
