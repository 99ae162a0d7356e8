"""A request as each provider takes it."""

import json
import re

from workflow_copilot.json_input import Json
from workflow_copilot.llm.model import ModelRequest

CACHED = {"type": "ephemeral"}
UPDATES_BETA = "thinking-display-updates-2026-08-18"
# These put what they say before a tool call into a thinking block. Other models may refuse the setting that shows it.
_WRITES_UPDATES = re.compile(r"claude-(fable-5|mythos-5-\d|opus-5-5|sonnet-5-5)")
_NEEDS_OLD_BEDROCK_VERSION = re.compile(r"claude-(3|[a-z]+-4(?!-[7-9]\b))")
"""Bedrock serves Claude 4.6 and earlier only under its first API version, and the SDK sends a later one."""


def shows_updates(request: ModelRequest) -> bool:
    """Whether the reply's thinking blocks will hold words for the user, and no reasoning."""
    return request.effort != "none" and bool(_WRITES_UPDATES.search(request.model))


def model_id(model: str, provider: str) -> str:
    """Bedrock serves Claude only through inference profiles, and the global one is in every region."""
    return f"global.anthropic.{model}" if provider == "bedrock" and model.startswith("claude-") else model


def request_arguments(request: ModelRequest, provider: str) -> Json:
    """For the SDK's `messages.create`."""
    system: Json = {"type": "text", "text": request.system}
    arguments: Json = {
        "model": model_id(request.model, provider),
        "max_tokens": request.max_tokens,
        "messages": request.messages,
        "system": [system],
    }
    if request.tools:
        arguments["tools"] = request.tools
    if request.cache:
        # The first mark covers what every turn shares, the second all of this request.
        system["cache_control"] = CACHED
        if provider == "anthropic":
            arguments["cache_control"] = CACHED
        else:  # A mark on the last block works everywhere; one on the request may not.
            *earlier, last = request.messages
            *blocks, final = last["content"]
            arguments["messages"] = [*earlier, {**last, "content": [*blocks, {**final, "cache_control": CACHED}]}]
    if request.effort != "none":
        arguments["output_config"] = {"effort": request.effort}
        # A summary keeps the stream busy even through a gateway that drops pings.
        arguments["thinking"] = {"type": "adaptive", "display": "summarized"}
    if shows_updates(request):
        arguments["thinking"]["display"] = "updates"
        arguments["extra_headers"] = {"anthropic-beta": UPDATES_BETA}
    if provider == "bedrock" and _NEEDS_OLD_BEDROCK_VERSION.search(request.model):
        arguments["extra_body"] = {"anthropic_version": "bedrock-2023-05-31"}
    if request.output_schema and provider == "bedrock":  # It refuses `format` for the newer models.
        schema = json.dumps(request.output_schema)
        system["text"] += f"\n\nAnswer with one JSON object and nothing else, with no code fence. Its schema: {schema}"
    elif request.output_schema:
        arguments.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.output_schema}
    return arguments
