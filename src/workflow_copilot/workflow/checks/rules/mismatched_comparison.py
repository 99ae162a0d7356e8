import re
from collections.abc import Iterator
from functools import cache

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.paths import comparisons
from ...wording import format_path, quote
from ..rule import rule

# Only a template that compares with a constant of the other type is worth parsing.
_SIGN = r"(?:[<>]=?|[=!]=)"
_COMPARES = re.compile("[<>=]")
_WITH_OTHER_TYPE = {
    "string": re.compile(rf"{_SIGN} *\d|\d *{_SIGN}"),
    "number": re.compile(rf"""{_SIGN} *['"]|['"] *{_SIGN}"""),
    "boolean": re.compile(rf"""{_SIGN} *['"]|['"] *{_SIGN}"""),
}


@rule("mismatched-comparison", Severity.WARNING)
def mismatched_comparison(workflow: Analysis) -> Iterator[Finding]:
    """Text, such as a string parameter or a CSV cell, is compared with a number, or a number with text."""
    comparing = {text for _, text in workflow.templates if _COMPARES.search(text)}
    search = cache(re.Pattern.search)
    for use in workflow.template_uses if comparing else ():
        if use.template not in comparing:
            continue
        kind = workflow.shapes.of_path(use.path, use.part.block).type
        if kind not in _WITH_OTHER_TYPE or not search(_WITH_OTHER_TYPE[kind], use.template):
            continue
        for path, sign, constant, is_cast in comparisons(workflow.to_study(use)):
            if path != use.path or is_cast or sign in ("in", "notin"):
                continue
            if kind == "string" and type(constant) in (int, float):
                fault, suggestion = "is text, with a number", f"{path} | float"
                hint = f"write {quote(suggestion)}"
            elif kind != "string" and isinstance(constant, str) and constant:
                fault, suggestion = f"is a {kind}, with text", ""
                hint = f"take the quotes off {quote(constant)}"
            else:
                continue
            effect = "they are never equal" if sign in ("eq", "ne") else "it cannot be evaluated"
            message = f"{format_path(use.steps)} of {use.part} compares {quote(str(path))}, which {fault}"
            yield Finding(use.part, use.steps, f"{message}, so {effect}; {hint}", suggestion, needle=use.name)
            break
