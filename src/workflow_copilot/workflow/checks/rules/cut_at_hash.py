import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...document.tree import Map, Seq, span_of
from ...model.analysis import Analysis, Finding
from ...model.parts import Part
from ...wording import Path, format_path
from ..rule import rule

# "order #42", "order # 42" and "the # key" read as text. Any other # that a space follows is taken for a comment.
_CUT = re.compile(r" #(?:[^\s#]| \d+\b(?![.):]))")
_LEADS_UP_TO_HASH = (" the", " a", " order", " invoice", " phone", " account", " item", " ticket", " tracking", " part")
_FREE_TEXT = frozenset(
    [
        "title",
        "description",
        "default_value",
        "selector",
        "workflow_system_prompt",
        "error_code_mapping",
        "custom_smtp_password",
    ]
)


@rule("cut-at-hash", Severity.WARNING)
def cut_at_hash(workflow: Analysis) -> Iterator[Finding]:
    """An unquoted text ends at a # that looks like a part of it."""
    text = workflow.source.text
    hashes = [match.start() for match in re.finditer(" #", text)]
    in_order = [
        at for at in hashes if _CUT.match(text, at) or text[max(0, at - 10) : at].lower().endswith(_LEADS_UP_TO_HASH)
    ]
    cuts = set(in_order)
    for part in _parts_near(workflow, in_order):
        for field in part.data:
            if field in part.shape.templates or field in _FREE_TEXT:
                for steps, end in _plain_ends(part.data, field, (field,)):
                    if end in cuts:
                        message = f'{format_path(steps)} of {part} ends at " #", which starts a comment'
                        yield Finding(
                            part,
                            steps,
                            f"{message}; if the rest belongs to it, put the whole in quotes",
                            offsets=(end + 1, end + 2),
                        )


def _parts_near(workflow: Analysis, cuts: list[int]) -> Iterator[Part]:
    """Those in whose text a cut lies. An alias may bring one to any part."""
    has_aliases = "&" in workflow.source.text
    for part in workflow.all_parts if cuts else ():
        spans = getattr(part.data, "spans", None)
        if has_aliases or not spans or workflow.source.repeated_keys:
            yield part
            continue
        first, last = next(iter(spans.values())), next(reversed(spans.values()))
        if bisect_left(cuts, first[0]) < bisect_right(cuts, last[3]):
            yield part


def _plain_ends(container: Any, key: Any, steps: Path) -> Iterator[tuple[Path, int]]:
    value = container[key]
    if isinstance(value, (Map, Seq)):
        for inner in value if isinstance(value, Map) else range(len(value)):
            yield from _plain_ends(value, inner, (*steps, inner))
    elif (span := span_of(container, key)) and not span.style and not isinstance(value, (bool, int, float)):
        yield steps, span.end
