from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..wording import format_path


@rule("literal-secret", Severity.WARNING)
def literal_secret(workflow: Analysis) -> Iterator[Finding]:
    """A password, key, token or cookie is written out in the workflow."""
    reported = set()
    for secret in workflow.secrets:
        if secret.path not in reported:
            reported.add(secret.path)
            part, steps = workflow.part_at(secret.path)
            message = (
                f"{format_path(steps)} of {part} holds a literal secret; keep it in a credential or a secret parameter"
            )
            yield Finding(part, steps, message, offsets=(secret.start, secret.end))
