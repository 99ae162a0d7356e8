"""Redacts the secrets in a run's texts and data before they are shown."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.secrets.redact import REDACTED, Redactor, parse, redact_data, redact_message, secrets_in
from workflow_copilot.workflow.secrets.shapes import Token, replace_tokens, without_overlaps

LOOK_AHEAD_CHARS = 4000
"""How far past its cut a text is redacted before it is cut, so that no secret is shown in part."""
SAMPLED_ITEMS = 3
SAMPLED_FIELDS = 50
MAX_DEPTH = 50


class RunRedactor:
    """Redacts what looks like a secret, the `known` secrets, and those found in the run and in `other_texts`."""

    def __init__(self, run: Run, known: Redactor | None = None, other_texts: Iterable[str] = ()) -> None:
        self._redactor = Redactor(secrets_of(run, other_texts).union(known.values if known else ()))

    @classmethod
    def of_whole_run(cls, run: Run, known: Redactor | None = None) -> "RunRedactor":
        """Build a redactor that also knows the secrets in every block's result, for a caller that shows them all."""
        return cls(run, known, results_of(run))

    def text(self, text: str) -> str:
        """Redact a whole text."""
        return redact_message(text, self._redactor)

    def data(self, data: Any) -> Any:
        """Redact a JSON value, keeping its structure and types. A number that is a secret becomes zero."""
        own = secrets_in(data)
        return redact_data(
            data, self._redactor if own <= self._redactor.values else Redactor(own | self._redactor.values)
        )

    def show(self, text: str, chars: int) -> str:
        """Redact a text, and cut it to at most `chars`."""
        start = text[: chars + LOOK_AHEAD_CHARS]
        redacted = self.text(start)
        if len(start) < len(text):  # Redacting may have shortened it to its very end, where a secret can be cut.
            redacted = redacted[: len(redacted) - min(len(redacted) // 2, LOOK_AHEAD_CHARS)] + "…"
        return clip(redacted, chars)

    def show_data(self, text: str, chars: int) -> str:
        """Redact and cut a text that may be JSON. A long list or object is shown as its size and first items."""
        data = parse(text)
        if isinstance(data, dict | list):
            sample = redact_data(_sample(data, 0), self._redactor, keep_types=False)
            # A lone surrogate is valid JSON, but could not be sent on.
            text = json.dumps(sample, ensure_ascii=False).encode(errors="replace").decode()
        return self.show(text, chars)


def secrets_of(run: Run, other_texts: Iterable[str]) -> set[str]:
    """Collect the passwords that a run typed, and the secrets in its inputs, goal and error and in `other_texts`."""
    return secrets_in(*{run.inputs_json, run.goal, run.error, *other_texts}).union(run.typed_passwords)


def results_of(run: Run) -> list[str]:
    """List the texts that a run's blocks produced: outputs, failure reasons and loop values."""
    return [text for block in run.blocks for text in (block.output, block.failure_reason, block.loop_values_json)]


def without_secrets(run: Run, secrets: Iterable[str]) -> Run:
    """Return a copy of a run that a simulation can use, with these secrets redacted in its inputs and results."""
    redactor = RunRedactor(Run(), Redactor(secrets))

    def redact(text: str) -> str:
        data = parse(text)
        return redactor.text(text) if data is text else json.dumps(redactor.data(data))

    masked = Run()
    masked.CopyFrom(run)
    masked.inputs_json = redact(run.inputs_json)
    for block in masked.blocks:
        block.output, block.loop_values_json = redact(block.output), redact(block.loop_values_json)
        block.failure_reason = redactor.text(block.failure_reason)
    return masked


def redact_words(text: str, secrets: list[str]) -> str:
    """Redact the given secrets in a text. A short secret inside a longer word stays, so the word is not garbled."""
    found = [Token(start, end, "") for start, end, _ in Redactor(secrets).find(text)]
    return replace_tokens(text, without_overlaps(found), REDACTED)


def _sample(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        return "…"
    if isinstance(value, dict):
        shown = {key: _sample(item, depth + 1) for key, item in islice(value.items(), SAMPLED_FIELDS)}
        return shown if len(shown) == len(value) else {"…": f"{len(value)} fields, among them:", **shown}
    if isinstance(value, list):
        items = [_sample(item, depth + 1) for item in value[:SAMPLED_ITEMS]]
        return items if len(items) == len(value) else [f"{len(value)} items, among them:", *items]
    return value
