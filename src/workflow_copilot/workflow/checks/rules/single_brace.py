import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import RESERVED_KEYS
from ...model.analysis import Analysis, Finding
from ...model.loops import REFERENCE
from ...model.references import Place
from ...model.templates import TAG
from ...wording import format_path, quote
from ..rule import rule

_LONE_BRACE = re.compile(r"\{(?<!\{\{) *+[^\W\d]")
_BRACED = re.compile(r"\$?\{ *+(?P<inside>(?P<name>[^\W\d]\w*+)(?:[.\[][^{}\s]*+)?(?: *+\|[^{}\n]*+)?) *+\}")
_GRAPHQL = re.compile(r"\s*+(?:(?:query|mutation|subscription)\b\s*+\w*+|\{\s*+\w++)\s*+[({]")


@rule("single-brace", Severity.WARNING)
def single_brace(workflow: Analysis) -> Iterator[Finding]:
    """A name stands in single braces, as in `{month}` or `${month}`, which Skyvern does not fill in."""
    for (part, steps, *_), found in single_braces(workflow):
        suggestion = f"{{{{ {found['inside'].strip()} }}}}"
        message = f"{format_path(steps)} of {part} has {quote(found[0])}, which is not filled in"
        yield Finding(part, steps, f"{message}; write {quote(suggestion)}", suggestion, needle=found["name"])


def single_braces(workflow: Analysis) -> Iterator[tuple[Place, re.Match[str]]]:
    for place, text in workflow.templates:
        # Python has braces of its own, and a loop's reference loses all of them.
        if not _LONE_BRACE.search(text) or place.steps[0] in ("code", REFERENCE) or _GRAPHQL.match(text):
            continue
        for found in _BRACED.finditer("" if text in workflow.template_errors else TAG.sub("\n", text)):
            name = found["name"]
            is_label = name in workflow.by_label and name != found["inside"]
            if is_label or name in workflow.by_key or name in RESERVED_KEYS or workflow.output_of(name):
                yield place, found
