"""The Messages API's side of the wire: what it refuses in a request, and the events of an answer."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

from workflow_copilot.testing.script import Step

Json = dict[str, Any]

_ERROR_TYPES = {
    200: "overloaded_error",
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def refusal(request: Json) -> str | None:
    """Why this request gets a 400. But for the first, these are the real API's rules."""
    if not request.get("stream"):
        return "the scripted model only streams"
    messages = request.get("messages")
    if not messages or messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        return "messages must begin and end with the user"
    unanswered: set[str] = set()
    for message in messages:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "a message or a text block is empty"
        if blocks[-1]["type"].endswith("thinking"):
            return "a message ends in a thinking block"
        leading = blocks[: len(unanswered)]
        results = [block for block in blocks if block["type"] == "tool_result"]
        if {block["tool_use_id"] for block in results} != unanswered or results != leading:
            return "each tool_use needs one tool_result at the start of the next message"
        unanswered = {block["id"] for block in blocks if block["type"] == "tool_use"}
    return None


def error_body(step: Step) -> Json:
    error: Json = {"type": step.error_type or _ERROR_TYPES.get(step.status, "api_error"), "message": step.error_message}
    if step.error_code:
        error["details"] = {"error_code": step.error_code}
    return {"type": "error", "error": error}


def events(step: Step, model: str, request_bytes: int) -> Iterator[Json]:
    """The stream of an answer. With a fault, only the part before it strikes."""
    if step.fault == "empty":
        return
    input_tokens = request_bytes // 4 if step.input_tokens is None else step.input_tokens
    start = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**start, "usage": {"input_tokens": input_tokens, "output_tokens": 1}}}
    written = 0
    for index, (block, delta_type, name, whole) in enumerate(_blocks(step)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for at in range(0, len(whole), step.chunk_chars):
            delta = {"type": delta_type, name: whole[at : at + step.chunk_chars]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if block["type"] == "thinking":
            delta = {"type": "signature_delta", "signature": uuid.uuid4().hex}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
        written += len(whole)
    if not step.fault:
        stop = {"stop_reason": step.stop_reason or ("tool_use" if step.tools else "end_turn"), "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": written // 4 + 1}}
        yield {"type": "message_stop"}


def _blocks(step: Step) -> Iterator[tuple[Json, str, str, str]]:
    if step.thinking:
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", step.thinking
    if step.text:
        yield {"type": "text", "text": ""}, "text_delta", "text", step.text
    for tool in [] if step.fault else step.tools:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool.name, "input": {}}
        written = tool.input if isinstance(tool.input, str) else json.dumps(tool.input)
        yield block, "input_json_delta", "partial_json", written
