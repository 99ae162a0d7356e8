"""The language model, behind a small protocol. This package is the one place that classifies its faults and retries.

The SDK takes seconds to import, so only the server imports `claude`, and workers never do.
"""

from workflow_copilot.llm.model import (
    ConversationRefused,
    Listener,
    Model,
    ModelFault,
    ModelReply,
    ModelRequest,
    billed_tokens,
    prompt_tokens,
    section,
)

__all__ = [
    "ConversationRefused",
    "Listener",
    "Model",
    "ModelFault",
    "ModelReply",
    "ModelRequest",
    "billed_tokens",
    "prompt_tokens",
    "section",
]
