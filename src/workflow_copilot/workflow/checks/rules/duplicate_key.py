from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule


@rule("duplicate-key", Severity.WARNING)
def duplicate_key(workflow: Analysis) -> Iterator[Finding]:
    """A key is written twice in one mapping, so its first value is dropped."""
    for mapping, key, earlier, later in workflow.source.repeated_keys:
        line, _ = workflow.source.lines.position(earlier.key_start)
        message = f"the key {quote(key)} is written again; this value hides the one on line {line}"
        part = workflow.part_holding(mapping)
        owner, steps = (part, (key,)) if part else (workflow.settings or workflow.definition, ())
        yield Finding(owner, steps, message, offsets=(later.key_start, later.key_end))
