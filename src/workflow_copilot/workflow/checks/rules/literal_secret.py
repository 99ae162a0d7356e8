from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...secrets.pieces import COMMENT
from ...wording import format_path
from ..rule import rule

_ADVICE = "keep it in a credential or a secret parameter"


@rule("literal-secret", Severity.WARNING)
def literal_secret(workflow: Analysis) -> Iterator[Finding]:
    """A password, key, token or cookie is written out in the workflow."""
    reported = set()
    for secret in workflow.secrets.found:
        part, steps = workflow.part_at(secret.path)
        offsets = secret.start, secret.end
        if secret.locations[0] == COMMENT:
            yield Finding(part, steps, f"a comment holds a literal secret; {_ADVICE}", offsets=offsets)
        elif secret.path not in reported:
            reported.add(secret.path)
            where = f"{format_path(steps)} of {part}" if steps else str(part)
            yield Finding(part, steps, f"{where} holds a literal secret; {_ADVICE}", offsets=offsets)
