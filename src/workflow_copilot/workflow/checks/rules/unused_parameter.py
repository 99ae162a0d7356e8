import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import SMTP_FIELDS
from ...model.analysis import Analysis, Finding
from ...model.python_code import variables
from ...model.references import names_used
from ..rule import rule
from .single_brace import single_braces


@rule("unused-parameter", Severity.WARNING)
def unused_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Nothing uses a parameter."""
    unused = workflow.by_key.keys() - {use.name for use in (*workflow.template_uses, *workflow.key_uses)}
    if workflow.of_type("send_email"):
        unused -= set(SMTP_FIELDS.values())
    # Only a key that is written a second time can have one of the rarer kinds of use, which are slower to find.
    if len(unused) > 50 or any(workflow.source.text.count(key) > 1 for key in unused):
        for part in workflow.all_parts:
            unused -= names_used(workflow.source, part)
        unused -= {name for block in workflow.code for name, _ in variables(block.text("code"))}
        # These were meant as uses, and other rules say why they are none.
        unused -= {found["name"] for _, found in single_braces(workflow)}
        for part, keys in workflow.unknown_fields.items():
            unused -= {word for key in keys for word in re.findall(r"\w+", str(part.data[key]))}
    for parameter in workflow.parameters if workflow.blocks else ():
        if parameter.key in unused and parameter.type not in ("output", ""):
            yield Finding(
                parameter,
                ("key",),
                f"nothing uses {parameter}; use it in a template or in parameter_keys, or remove it",
            )
