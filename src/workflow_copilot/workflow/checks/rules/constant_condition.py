import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA
from ...model.analysis import Analysis, Finding
from ...model.paths import is_plain
from ...model.templates import TAG, is_one_expression
from ...wording import quote
from ..rule import rule
from ..suggestions import KINDS

_LONGEST_PATH = 500
_FALSE = re.compile(r"[-+0.]*|false|no?|off|null|none", re.IGNORECASE)


@rule("constant-condition", Severity.WARNING)
def constant_condition(workflow: Analysis) -> Iterator[Finding]:
    """A Jinja condition is always true: it is a list or a mapping, or a while_loop's has text outside {{ ... }}."""
    yield from _text_outside_braces(workflow)
    for use in workflow.template_uses:
        if use.part.shape is not CRITERIA or use.part.text("criteria_type") == "prompt":
            continue
        if (
            len(use.template) < _LONGEST_PATH
            and is_one_expression(use.template)
            and is_plain(use.template.strip()[2:-2])
        ):
            shape = workflow.shapes.of_path(use.path, use.part.block)
            if shape.type == "array" or (shape.type == "object" and not shape.fields):
                suggestion = f"{{{{ {use.path} | length > 0 }}}}"
                fault = f"the condition {quote(use.template)} of {use.part.block} is {KINDS[shape.type]}"
                message = f"{fault}, which counts as true even when it is empty; write {quote(suggestion)}"
                yield Finding(use.part, use.steps, message, suggestion)


def _text_outside_braces(workflow: Analysis) -> Iterator[Finding]:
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
