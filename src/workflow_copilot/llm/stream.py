"""Builds a reply from raw stream events.

The SDK's own accumulator parses all tool JSON again at every delta, and passes off a cut stream or
a cut tool call as a whole one.
"""

import json
from collections import defaultdict

from anthropic.types import MessageDeltaUsage, RawMessageStreamEvent
from anthropic.types import Usage as StartUsage

from workflow_copilot.llm.faults import ModelFault
from workflow_copilot.llm.model import Json, Listener, ModelReply
from workflow_copilot.v1.turn_pb2 import ErrorCode, Usage

_FAULTY_STOPS = {
    "refusal": ErrorCode.ERROR_CODE_REFUSAL,
    "model_context_window_exceeded": ErrorCode.ERROR_CODE_PROMPT_TOO_LONG,
    "schema_enforcement_failed": ErrorCode.ERROR_CODE_MODEL_UNAVAILABLE,
    "server_timeout": ErrorCode.ERROR_CODE_MODEL_TIMEOUT,
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


class ReplyBuilder:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage = Usage(model_calls=1)
        self._stop_reason: str | None = None
        self._ended = False

    def add(self, event: RawMessageStreamEvent) -> None:
        if event.type == "content_block_delta":
            if name := _DELTA_FIELDS.get(event.delta.type):
                self._add_piece(event.index, name, getattr(event.delta, name))
        elif event.type == "content_block_start":
            self._blocks[event.index] = block = event.content_block.to_dict(warnings=False)
            if block["type"] == "text":
                self._add_piece(event.index, "text", str(block.pop("text", "")))
        elif event.type == "message_start":
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._stop_reason = event.delta.stop_reason or self._stop_reason
            self._count(event.usage)
        elif event.type == "message_stop":
            self._ended = True

    def _add_piece(self, index: int, name: str, piece: str) -> None:
        self._pieces[index, name].append(piece)
        if name == "text" and piece:
            self._listener.text(piece)

    def _count(self, usage: StartUsage | MessageDeltaUsage | None) -> None:
        if usage is not None:  # The counts are running totals, and gateways leave some out.
            total = self._usage
            total.input_tokens = usage.input_tokens or total.input_tokens
            total.output_tokens = usage.output_tokens or total.output_tokens
            total.cache_read_tokens = usage.cache_read_input_tokens or total.cache_read_tokens
            total.cache_write_tokens = usage.cache_creation_input_tokens or total.cache_write_tokens

    def finish(self) -> ModelReply:
        if not self._ended or self._stop_reason is None:
            raise ModelFault(ErrorCode.ERROR_CODE_CONNECTION_LOST, "the stream ended before message_stop")
        if code := _FAULTY_STOPS.get(self._stop_reason):
            raise ModelFault(code, f"stop_reason {self._stop_reason}")
        for (index, name), pieces in self._pieces.items():
            self._blocks.setdefault(index, {"type": "text", "text": ""})[name] = "".join(pieces)
        reply = ModelReply([], self._stop_reason, self._usage)
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                written = block.pop("partial_json", "") or json.dumps(block.get("input", {}))
                parsed = _parse_object(written)
                block["input"] = parsed or {}
                if parsed is None:
                    reply.malformed_calls.append(block["id"])
            # Sent back, blank text and thinking that was cut off before its signature would be refused.
            needed = {"text": "text", "thinking": "signature"}.get(block["type"], "type")
            if block.get(needed, "").strip():
                reply.content.append(block)
        return reply


def _parse_object(text: str) -> Json | None:
    try:
        value = json.loads(text)
        # NaN and lone surrogates parse, but could be neither stored nor sent back.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
