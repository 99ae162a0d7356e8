import re
from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..templates import TAG
from ..wording import quote

_FALSE = re.compile(r"[-+0.]*|false|no?|off|null|none", re.IGNORECASE)


@rule("constant-condition", Severity.WARNING)
def constant_condition(workflow: Analysis) -> Iterator[Finding]:
    """A while_loop's Jinja condition has text outside {{ ... }}, so it is always true."""
    for block in workflow.of_type("while_loop"):
        condition = block.data.get("condition")
        if isinstance(condition, dict) and condition.get("criteria_type") != "prompt":
            text = condition.get("expression")
            if isinstance(text, str) and "{%" not in text and not _FALSE.fullmatch(TAG.sub("", text).strip()):
                message = f"the condition {quote(text)} of {block} is always true, since its text is not evaluated"
                yield Finding(
                    block,
                    ("condition", "expression"),
                    f'{message}; put all of it in {{{{ ... }}}}, or set "criteria_type: prompt"',
                )
