"""Builds a model's reply from the raw events of its stream.

The SDK's own accumulator parses all tool JSON again at every delta, and treats a truncated stream or
tool call as complete. The events are plain JSON, which is far cheaper than the SDK's objects,
and nothing has checked their shape before they come here.
"""

import codecs
import json
from collections import defaultdict

from workflow_copilot.json_input import Json, parse_object
from workflow_copilot.llm import Listener, ModelFault, ModelReply, Refusal, malformed
from workflow_copilot.v1.turn_pb2 import ErrorCode, Usage

_FAILURE_STOP_REASONS = {
    "model_context_window_exceeded": ErrorCode.ERROR_CODE_PROMPT_TOO_LONG,
    "schema_enforcement_failed": ErrorCode.ERROR_CODE_MODEL_UNAVAILABLE,
    "server_timeout": ErrorCode.ERROR_CODE_MODEL_TIMEOUT,
}
# For each type of delta, the type of block that it belongs to and the field that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "input_json_delta": ("tool_use", "partial_json"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
}
_USAGE_FIELDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}
_THINKING = ("thinking", "redacted_thinking")


class ReplyBuilder:
    """Gathers one reply's events, and passes its text on to a listener.

    A malformed stream raises ModelFault. Unknown types of event and delta are skipped.
    """

    def __init__(self, listener: Listener, shows_updates: bool) -> None:
        self._listener = listener
        self._shown_fields = ("text", "thinking") if shows_updates else ("text",)
        self._shown: list[str] = []
        self._last_shown: tuple[int, str] | None = None
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self.usage = Usage()
        self._utf16 = codecs.getincrementaldecoder("utf-16-le")("replace")
        self._stop_reason: str | None = None
        self._stop_details: object = None
        self._ended = False

    def add(self, event: object) -> None:
        match event:
            case {"type": "content_block_delta", "index": int(index), "delta": {"type": str()} as delta}:
                self._add_delta(index, delta)
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._start_block(index, block)
            case {"type": "message_start", "message": dict(message)}:
                self._record_usage(message.get("usage"))
            case {"type": "message_delta", "delta": dict(delta), **rest}:
                if not isinstance(stop_reason := delta.get("stop_reason"), str | None):
                    raise malformed("the stop_reason is not a string")
                self._stop_reason = stop_reason or self._stop_reason
                self._stop_details = delta.get("stop_details") or self._stop_details
                self._record_usage(rest.get("usage"))
            case {"type": "message_stop"}:
                self._ended = True
            case {"type": "content_block_delta" | "content_block_start" | "message_start" | "message_delta" as kind}:
                raise malformed(f"a {kind} has the wrong shape")
            case {}:
                pass
            case _:
                raise malformed("an event is not an object")

    def _start_block(self, index: int, block: Json) -> None:
        kind = block.get("type")
        if not isinstance(kind, str) or kind == "tool_result" or index in self._blocks:
            raise malformed("a block has no proper type, or began twice")
        if kind == "tool_use" and not all(isinstance(block.get(name), str) and block[name] for name in ("id", "name")):
            raise malformed("a tool call has no id or no name")
        self._blocks[index] = block
        if kind == "tool_use":  # The input is checked in `finish`, so that the model can be told of a mistake.
            block["input"] = json.dumps(block.get("input", {}))
        for owner, name in _DELTAS.values():
            if owner == kind:
                self._add_piece(index, name, block.pop(name, None) or "")
        try:
            parse_object(json.dumps(block))
        except ValueError as error:  # Such a block could not be stored in a checkpoint.
            raise malformed(f"a block {error}") from None

    def _add_delta(self, index: int, delta: Json) -> None:
        if delta["type"] not in _DELTAS:
            return
        owner, name = _DELTAS[delta["type"]]
        if index not in self._blocks:  # Some gateways leave out the start of a text.
            self._start_block(index, {"type": "text"})
        if self._blocks[index]["type"] != owner:
            raise malformed(f"a {delta['type']} is outside a {owner} block")
        self._add_piece(index, name, delta.get(name))

    def _add_piece(self, index: int, name: str, piece: object) -> None:
        if not isinstance(piece, str):
            raise malformed(f"a block's {name} is not a string")
        # A gateway that counts in UTF-16 may split an emoji between two deltas.
        piece = self._utf16.decode(piece.encode("utf-16-le", "surrogatepass"))
        self._pieces[index, name].append(piece)
        if piece and name in self._shown_fields:
            self._show(index, name, piece)

    def _show(self, index: int, name: str, piece: str) -> None:
        last, self._last_shown = self._last_shown, (index, name)
        if last and last[0] != index and "thinking" in (name, last[1]):  # An update is a paragraph of its own.
            piece = "\n\n" + piece
        self._shown.append(piece)
        self._listener.text(piece)

    def _record_usage(self, usage: object) -> None:
        if usage is None:
            return
        if not isinstance(usage, dict):
            raise malformed("a usage is not an object")
        for theirs, ours in _USAGE_FIELDS.items():
            count = usage.get(theirs) or 0
            if type(count) is not int or not 0 <= count < 2**32:
                raise malformed(f"{theirs} is not a count")
            if count:  # The counts are running totals, and gateways leave some out.
                setattr(self.usage, ours, count)

    def finish(self) -> ModelReply:
        """Return the whole reply. Raises ModelFault if the stream was cut short, or its stop_reason means a failure."""
        if not self._ended or self._stop_reason is None:
            raise ModelFault(ErrorCode.ERROR_CODE_CONNECTION_LOST, "the stream ended before message_stop")
        if self._stop_reason == "refusal":
            raise Refusal(self._stop_details)
        if code := _FAILURE_STOP_REASONS.get(self._stop_reason):
            raise ModelFault(code, f"stop_reason {self._stop_reason}")
        self.usage.model_calls = 1
        for (index, name), pieces in self._pieces.items():
            self._blocks[index][name] = "".join(pieces)
        blocks = list(self._blocks.values())
        malformed_calls = []
        for call in (block for block in blocks if block["type"] == "tool_use"):
            try:
                call["input"] = parse_object(call.pop("partial_json") or call["input"])
            except ValueError:
                call["input"] = {}
                malformed_calls.append(call["id"])
        return ModelReply(
            _resendable_blocks(blocks), "".join(self._shown), self._stop_reason, self.usage, malformed_calls
        )


def _resendable_blocks(blocks: list[Json]) -> list[Json]:
    """Return those of a reply's content blocks that the API will accept when a later request repeats the reply.

    It refuses unsigned thinking, thinking at the end of a message, blank text, and thinking whose position has changed.
    """
    kept: list[Json] = []
    thinking_follows = False
    for block in reversed(blocks):
        if block["type"] in _THINKING:
            if kept and block.get("signature") != "":
                kept.append(block)
                thinking_follows = True
        elif block["type"] != "text" or block["text"].strip():
            kept.append(block)
        elif thinking_follows:  # This text keeps that thinking in its position. It may be blank, but not empty.
            kept.append({**block, "text": block["text"] or " "})
    return kept[::-1]
