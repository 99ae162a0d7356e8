from collections.abc import Iterator
from itertools import chain

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..schema import LOGIN_SUFFIXES, LOOP_VARIABLES, RUN_VARIABLES
from ..templates import GLOBALS
from ..wording import advice

_BUILT_IN = RUN_VARIABLES | LOOP_VARIABLES | GLOBALS


@rule("undefined-name", Severity.WARNING)
def undefined_name(workflow: Analysis) -> Iterator[Finding]:
    """A template uses a name that nothing defines."""
    reported = set()
    for use in workflow.template_uses:
        name = use.name
        if name in workflow.by_key or name in _BUILT_IN or name in workflow.by_label or workflow.output_of(name):
            continue
        if (use.part, use.steps, name) in reported or _is_secret_field(workflow, name):
            continue
        reported.add((use.part, use.steps, name))
        results = (f"{label}_output" for label in workflow.by_label)
        suggestion = workflow.nearest(
            name, chain(workflow.by_key, results, workflow.by_label, sorted(_BUILT_IN - GLOBALS))
        )
        if use.steps == ("loop_variable_reference",):
            if "{" not in use.part.text("loop_variable_reference") and not (
                suggestion or use.attributes or "_" in name
            ):
                continue  # A single word may be a description for the model.
            effect = "so a model is asked to find it on the page"
        elif use.guarded:
            effect = "so it never has a value"
        else:
            effect = "so the block fails" if use.attributes else "so it renders as empty"
        if use.attributes[:1] and name == "parameters" and use.attributes[0] in workflow.by_key:
            suggestion = str(use.attributes[0])
        hint = advice(suggestion) or "; declare it under parameters"
        yield use.finding(f"which is not defined, {effect}{hint}", suggestion)


def _is_secret_field(workflow: Analysis, name: str) -> bool:
    return any(name.removesuffix(suffix) in workflow.by_key for suffix in LOGIN_SUFFIXES)
