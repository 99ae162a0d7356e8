"""Shows a run's texts and data without their secrets."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.secrets.redact import REDACTED, Redactor, parse, redact_data, redact_message, secrets_in
from workflow_copilot.workflow.secrets.shapes import Token, replace_tokens, without_overlaps

LOOK_AHEAD_CHARS = 4000
"""Texts are masked before they are cut, and this far past the cut, so that no secret is shown in part."""
SAMPLED_ITEMS = 3
SAMPLED_FIELDS = 50
MAX_DEPTH = 50


class RunRedactor:
    """Redacts what reads as a secret, what is `known` as one, and whatever is one in the inputs or `other_texts`."""

    def __init__(self, run: Run, known: Redactor | None = None, other_texts: Iterable[str] = ()) -> None:
        self._redactor = Redactor(secrets_of(run, other_texts).union(known.values if known else ()))

    @classmethod
    def of_whole_run(cls, run: Run, known: Redactor | None = None) -> "RunRedactor":
        """It reads every block's result, for a caller that shows them all."""
        return cls(run, known, results_of(run))

    def text(self, text: str) -> str:
        """All of it."""
        return redact_message(text, self._redactor)

    def data(self, data: Any) -> Any:
        """All of this JSON value, with its structure and types. A number that is a secret becomes zero."""
        own = secrets_in(data)
        return redact_data(
            data, self._redactor if own <= self._redactor.values else Redactor(own | self._redactor.values)
        )

    def show(self, text: str, chars: int) -> str:
        """At most `chars` of the text."""
        start = text[: chars + LOOK_AHEAD_CHARS]
        masked = self.text(start)
        if len(start) < len(text):  # Masks may have made room for its very end, where a secret can be cut in two.
            masked = masked[: len(masked) - min(len(masked) // 2, LOOK_AHEAD_CHARS)] + "…"
        return clip(masked, chars)

    def show_data(self, text: str, chars: int) -> str:
        """Likewise, but of JSON's long lists it shows the first items and says how many there are."""
        data = parse(text)
        if isinstance(data, dict | list):
            sample = redact_data(_sample(data, 0), self._redactor, keep_types=False)
            # A lone surrogate is valid JSON, but could not be sent on.
            text = json.dumps(sample, ensure_ascii=False).encode(errors="replace").decode()
        return self.show(text, chars)


def secrets_of(run: Run, other_texts: Iterable[str]) -> set[str]:
    """What the run typed as a password, and the secrets in its inputs, goal and error and in `other_texts`."""
    return secrets_in(*{run.inputs_json, run.goal, run.error, *other_texts}).union(run.typed_passwords)


def results_of(run: Run) -> list[str]:
    """Each block's output and reason, and each loop's list, which may be nowhere else if a model made it."""
    return [text for block in run.blocks for text in (block.output, block.failure_reason, block.loop_values_json)]


def redact_words(text: str, secrets: list[str]) -> str:
    """With a mask for each secret. A short one stays inside a longer word, which a mask would garble."""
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
