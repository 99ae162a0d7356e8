"""Builds a reply from raw stream events.

The SDK's own accumulator parses all tool JSON again at every delta, and passes off a cut stream or
a cut tool call as a whole one. The events are plain JSON, which is far cheaper than the SDK's objects.
"""

import codecs
import json
from collections import defaultdict

from workflow_copilot.json_input import parse_object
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
        self.usage = Usage()
        self._utf16 = codecs.getincrementaldecoder("utf-16-le")("replace")
        self._stop_reason: str | None = None
        self._ended = False

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if name := _DELTA_FIELDS.get(event["delta"]["type"]):
                    self._add_piece(event["index"], name, event["delta"][name])
            case "content_block_start":
                self._blocks[event["index"]] = block = event["content_block"]
                if block["type"] == "text":
                    self._add_piece(event["index"], "text", block.pop("text", None) or "")
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event.get("usage"))
            case "message_stop":
                self._ended = True

    def _add_piece(self, index: int, name: str, piece: str) -> None:
        # A gateway that counts in UTF-16 may split an emoji between two deltas.
        piece = self._utf16.decode(piece.encode("utf-16-le", "surrogatepass"))
        self._pieces[index, name].append(piece)
        if name == "text" and piece:
            self._listener.text(piece)

    def _count(self, usage: Json | None) -> None:
        if usage is not None:  # The counts are running totals, and gateways leave some out.
            total = self.usage
            total.input_tokens = usage.get("input_tokens") or total.input_tokens
            total.output_tokens = usage.get("output_tokens") or total.output_tokens
            total.cache_read_tokens = usage.get("cache_read_input_tokens") or total.cache_read_tokens
            total.cache_write_tokens = usage.get("cache_creation_input_tokens") or total.cache_write_tokens

    def finish(self) -> ModelReply:
        if not self._ended or self._stop_reason is None:
            raise ModelFault(ErrorCode.ERROR_CODE_CONNECTION_LOST, "the stream ended before message_stop")
        if code := _FAULTY_STOPS.get(self._stop_reason):
            raise ModelFault(code, f"stop_reason {self._stop_reason}")
        self.usage.model_calls = 1
        for (index, name), pieces in self._pieces.items():
            self._blocks.setdefault(index, {"type": "text", "text": ""})[name] = "".join(pieces)
        reply = ModelReply([], self._stop_reason, self.usage)
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                written = block.pop("partial_json", "") or json.dumps(block.get("input", {}))
                try:
                    block["input"] = parse_object(written)
                except ValueError:
                    block["input"] = {}
                    reply.malformed_calls.append(block["id"])
            # Sent back, blank text and thinking that was cut off before its signature would be refused.
            needed = {"text": "text", "thinking": "signature"}.get(block["type"], "type")
            if block.get(needed, "").strip():
                reply.content.append(block)
        while reply.content and reply.content[-1]["type"].endswith("thinking"):  # And so would thinking at the end.
            reply.content.pop()
        return reply
