from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.spellings import stable_name
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule
from .invalid_name import broken_names, unstable_names


@rule("unstable-name", Severity.WARNING)
def unstable_name(workflow: Analysis) -> Iterator[Finding]:
    """A legal label or key that Skyvern renames when it is sent as text."""
    names = unstable_names(workflow)
    broken = {part for part, *_ in broken_names(workflow)} if names else set()
    for part, field, name in names:
        if part not in broken:
            renamed = stable_name(name, field)
            yield Finding(
                part,
                (field,),
                f"Skyvern renames the {field} {quote(name)} to {quote(renamed)} when it is sent as text",
                renamed,
            )
