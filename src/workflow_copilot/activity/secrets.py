"""Shows a run's texts without their secrets."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote

from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.masking import REDACTED, mask_tokens, redact
from workflow_copilot.workflow.secret_sites import find_sites, read_pieces
from workflow_copilot.workflow.tokens import find_tokens, names_a_secret, secrets_named

LOOK_AHEAD_CHARS = 4000
"""Texts are masked before they are cut, and this far past the cut, so that no secret is shown in part."""
SAMPLED_ITEMS = 3
SAMPLED_FIELDS = 50
MAX_DEPTH = 50


class Scrubber:
    """Hides what reads as a secret, and whatever was a secret in the workflow, the inputs or `other_texts`."""

    def __init__(self, run: Run, workflow_yaml: str = "", other_texts: Iterable[str] = ()) -> None:
        known = {site.value for site in find_sites(workflow_yaml, read_pieces(workflow_yaml))}
        for text in {run.inputs_json, run.goal, run.error, *other_texts}:
            known.update(_secrets_in(_parse(text), is_secret=False, depth=0))
        self._known = _Index(known)

    def show(self, text: str, chars: int) -> str:
        """At most `chars` of the text."""
        start = text[: chars + LOOK_AHEAD_CHARS]
        # `redact` reads a whole workflow at each call, so it gets one with only the secrets that are here.
        here = self._known.find(start)
        masked, _ = mask_tokens(redact(start, json.dumps({"secret": here}, ensure_ascii=False)) if here else start)
        if len(start) < len(text):  # Masks may have made room for its very end, where a secret can be cut in two.
            masked = masked[: len(masked) - min(len(masked) // 2, LOOK_AHEAD_CHARS)] + "…"
        return clip(masked, chars)

    def show_data(self, text: str, chars: int) -> str:
        """Likewise, but of JSON's long lists it shows the first items and says how many there are."""
        data = _parse(text)
        if isinstance(data, dict | list):
            # A lone surrogate is valid JSON, but could not be sent on.
            text = json.dumps(_sample(data, 0), ensure_ascii=False).encode(errors="replace").decode()
        return self.show(text, chars)


class _Index:
    """Says which secrets a text may hold, whole, escaped or cut short, in one pass however many there are."""

    def __init__(self, secrets: set[str]) -> None:
        self._by_spelling: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for secret in sorted(secrets):
            escaped = (json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, safe="", errors="replace"))
            for whole in {secret, *escaped, *secret.split("\n")}:
                for spelling in (whole, whole[:12]):
                    self._by_spelling.setdefault(spelling, secret)
                    self._lengths[spelling[:4]].add(len(spelling))
        self._by_spelling |= {secret: secret for secret in secrets}

    def find(self, text: str) -> list[str]:
        starts = range(len(text) - 3) if self._lengths else ()
        pieces = (text[at : at + length] for at in starts for length in self._lengths.get(text[at : at + 4], ()))
        return sorted({self._by_spelling[piece] for piece in pieces if piece in self._by_spelling})


def _parse(text: str) -> Any:
    """JSON's value, or else the text."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def _is_secret_field(mapping: dict[str, Any], key: str) -> bool:
    if isinstance(mapping[key], bool | None):
        return False
    return names_a_secret(str(mapping.get("name") or mapping.get("key")) if key == "value" else key)


def _secrets_in(value: Any, *, is_secret: bool, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            # Of a cookie or a login, the domain and the user's name may be shown elsewhere.
            inner = _is_secret_field(value, key) or (is_secret and key == "value")
            yield from _secrets_in(item, is_secret=inner, depth=depth + 1)
    elif isinstance(value, list):
        for item in value[:SAMPLED_FIELDS]:
            yield from _secrets_in(item, is_secret=is_secret, depth=depth + 1)
    else:
        text = str(value)[: 2 * LOOK_AHEAD_CHARS].encode(errors="replace").decode()
        named = secrets_named("value", text) if is_secret else []
        yield from (text[token.start : token.end] for token in named or find_tokens(text))


def _sample(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        return "…"
    if isinstance(value, dict):
        shown = {
            key: REDACTED if _is_secret_field(value, key) else _sample(item, depth + 1)
            for key, item in islice(value.items(), SAMPLED_FIELDS)
        }
        return shown if len(shown) == len(value) else {"…": f"{len(value)} fields, among them:", **shown}
    if isinstance(value, list):
        items = [_sample(item, depth + 1) for item in value[:SAMPLED_ITEMS]]
        return items if len(items) == len(value) else [f"{len(value)} items, among them:", *items]
    return value
