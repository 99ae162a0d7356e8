"""Splits a file that holds several workflows, as Skyvern's web app exports them."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from ..limits import DEFAULT_LIMITS, Limits
from .source import BOM, Lines, Source, SourceError
from .tree import Span

_MARKER = re.compile(r"^---(?=\s|\Z)", re.MULTILINE)
_NO_CONTENT = re.compile(r"(?>(?:\s+|#.*|^(?:---|\.\.\.)(?=\s|\Z)|^%.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """One workflow of a bundle. Its `text` is `bundle[start:end]`, and begins at `line` and `column` there."""

    text: str
    start: int
    end: int
    line: int = 1
    column: int = 1


def split_bundle(text: str, *, limits: Limits = DEFAULT_LIMITS) -> list[Document]:
    """Split a multi-document YAML or a JSON array into its workflows. Any other text is one document."""
    body = text.removeprefix(BOM)
    spans = _array_items(body, limits) if body.lstrip().startswith("[") else _yaml_documents(body)
    if not spans:
        return [Document(text, 0, len(text))]
    lines, bom = Lines(text), len(text) - len(body)
    return [Document(body[start:end], start + bom, end + bom, *lines.position(start)) for start, end in spans]


def _array_items(text: str, limits: Limits) -> list[tuple[int, int]]:
    # The limits are for one workflow, and are applied when each is read.
    bundle_limits = replace(
        limits, max_bytes=limits.max_expanded_bytes, max_nodes=16 * limits.max_nodes, max_depth=limits.max_depth + 1
    )
    try:
        items = Source(text, bundle_limits).root
    except SourceError:
        return []
    if not all(isinstance(item, dict) and ("workflow_definition" in item or "blocks" in item) for item in items):
        return []
    return [(span.start, span.end) for span in (Span(*raw) for raw in items.spans)]


def _yaml_documents(text: str) -> list[tuple[int, int]]:
    # YAML forbids this marker inside a value, so a broken document does not keep the others from being found.
    cuts = [0, *(match.start() for match in _MARKER.finditer(text)), len(text)]
    spans = [(start, end) for start, end in pairwise(cuts) if not _NO_CONTENT.fullmatch(text, start, end)]
    return spans if len(spans) > 1 else []
