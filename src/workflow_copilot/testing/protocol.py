"""The Messages API as the scripted model speaks it: validation of requests, and the stream events of responses."""

import hashlib
import json
import uuid
from collections.abc import Iterator

from workflow_copilot.json_input import Json
from workflow_copilot.testing.script import Step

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
_FILE_TOKENS = 1500
_SIGNATURE_PREFIX = "scripted-"
_UPDATES_BETA = "thinking-display-updates-2026-08-18"


def refusal(request: Json, headers: str) -> str | None:
    """Return the message of the 400 that the real API would give this request, or None. It must also ask to stream."""
    if not request.get("stream"):
        return "the scripted model only streams"
    messages = request.get("messages")
    if not messages or messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        return "messages must begin and end with the user"
    if _thinking_display(request) == "updates" and _UPDATES_BETA not in f"{headers} {request.get('anthropic_beta')}":
        return f"thinking.display: updates needs the beta {_UPDATES_BETA}"
    unanswered: set[str] = set()
    for position, message in enumerate(messages):
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or any(_is_refused_blank(blocks, index) for index in range(len(blocks))):
            return "a message or a text block is empty"
        for index, block in enumerate(blocks):
            is_ours = block["type"] == "thinking" and block["signature"].startswith(_SIGNATURE_PREFIX)
            if is_ours and block["signature"] != _signature(request, position, index):
                return f"messages.{position}.content.{index}: Invalid `signature` in `thinking` block"
        if blocks[-1]["type"].endswith("thinking"):
            return "a message ends in a thinking block"
        leading = blocks[: len(unanswered)]
        results = [block for block in blocks if block["type"] == "tool_result"]
        if {block["tool_use_id"] for block in results} != unanswered or results != leading:
            return "each tool_use needs one tool_result at the start of the next message"
        if any(block.get("is_error") and _files([block]) for block in results):
            return "tool_result: all content must be type `text` if `is_error` is true"
        unanswered = {block["id"] for block in blocks if block["type"] == "tool_use"}
    return None


def _files(parts: list[Json]) -> list[Json]:
    """Return the images and documents in these messages or content blocks, at any depth."""
    inner = [file for part in parts if isinstance(part.get("content"), list) for file in _files(part["content"])]
    return [part for part in parts if part.get("type") in ("image", "document")] + inner


def _input_tokens(request: Json, request_bytes: int) -> int:
    """Estimate a request's tokens as a quarter of its bytes, with a fixed amount for each image or document."""
    files = _files(request.get("messages", []))
    return (request_bytes - sum(len(file["source"].get("data", "")) for file in files)) // 4 + _FILE_TOKENS * len(files)


def _is_refused_blank(blocks: list[Json], index: int) -> bool:
    """Return whether the API refuses this text block: it is empty, or white space with no thinking block after it."""
    block = blocks[index]
    if block["type"] != "text" or block["text"].strip():
        return False
    return not block["text"] or not any(later["type"].endswith("thinking") for later in blocks[index:])


def _signature(request: Json, position: int, index: int) -> str:
    """Return a thinking block's signature: a hash of all that precedes it, so that an edited history is detected."""
    before = json.dumps([request.get("system"), request.get("tools"), request["messages"][:position], index])
    unmarked = json.loads(before, object_hook=lambda item: {key: item[key] for key in item if key != "cache_control"})
    return _SIGNATURE_PREFIX + hashlib.sha256(json.dumps(unmarked, sort_keys=True).encode()).hexdigest()


def _thinking_display(request: Json) -> str:
    return str(request.get("thinking", {}).get("display", "omitted"))


def error_body(step: Step) -> Json:
    error: Json = {"type": step.error_type or _ERROR_TYPES.get(step.status, "api_error"), "message": step.error_message}
    if step.error_code:
        error["details"] = {"error_code": step.error_code}
    return {"type": "error", "error": error}


def events(step: Step, request: Json, request_bytes: int) -> Iterator[Json]:
    """Yield the stream events for a step. If `step.fault` is set, stop after its text, where the stream is to break."""
    if step.fault == "empty":
        return
    model = request.get("model", "scripted")
    input_tokens = _input_tokens(request, request_bytes) if step.input_tokens is None else step.input_tokens
    start = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**start, "usage": {"input_tokens": input_tokens, "output_tokens": 1}}}
    written = 0
    for index, (block, delta_type, name, whole) in enumerate(_blocks(step, _thinking_display(request))):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for at in range(0, len(whole), step.chunk_chars):
            delta = {"type": delta_type, name: whole[at : at + step.chunk_chars]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if block["type"] == "thinking":
            delta = {"type": "signature_delta", "signature": _signature(request, len(request["messages"]), index)}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
        written += len(whole)
    if not step.fault:
        stop = {"stop_reason": step.stop_reason or ("tool_use" if step.tools else "end_turn"), "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": written // 4 + 1}}
        yield {"type": "message_stop"}


def _blocks(step: Step, display: str) -> Iterator[tuple[Json, str, str, str]]:
    """Yield each content block of a step as (empty block, type of its deltas, their field, text to stream in them)."""
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    if step.thinking:
        yield thinking, "thinking_delta", "thinking", "" if display == "updates" else step.thinking
    if step.text:
        yield {"type": "text", "text": ""}, "text_delta", "text", step.text
    if step.update:
        yield thinking, "thinking_delta", "thinking", "" if display == "omitted" else step.update
    for tool in [] if step.fault else step.tools:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool.name, "input": {}}
        written = tool.input if isinstance(tool.input, str) else json.dumps(tool.input)
        yield block, "input_json_delta", "partial_json", written
