import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.templates import has_template, is_one_expression
from ...wording import quote
from ..rule import rule

_LOOKS_LIKE_CODE = re.compile(r"[=!<>]=|^\s*[\w.\[\]]+\s*(?:[<>|]\s*[\w.]+\s*)*$|\}\}\s*(?:[<>]|(?:and|or)\s*\{\{)|\{%")


@rule("model-judged-branch", Severity.WARNING)
def model_judged_branch(workflow: Analysis) -> Iterator[Finding]:
    """A branch's expression looks like Jinja, but is not one {{ ... }}, so a model judges it."""
    for block in workflow.of_type("conditional"):
        for branch in block.branches or ():
            criteria = branch.data.get("criteria")
            if not isinstance(criteria, dict) or not isinstance(text := criteria.get("expression"), str):
                continue
            declared = criteria.get("criteria_type")
            if is_one_expression(text) or declared == "prompt":
                continue
            if declared == "jinja2_template" or _LOOKS_LIKE_CODE.search(text[:1000]):
                suggestion = (
                    ""
                    if has_template(text) or not _LOOKS_LIKE_CODE.search(text[:1000])
                    else f"{{{{ {text.strip()} }}}}"
                )
                hint = f"write {quote(suggestion)}" if suggestion else "write it as a single {{ ... }}"
                message = f"a model, and not Jinja, will judge {quote(text)} in {branch}"
                yield Finding(
                    branch, ("criteria", "expression"), f'{message}; {hint}, or set "criteria_type: prompt"', suggestion
                )
