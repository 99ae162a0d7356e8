import re
from collections.abc import Iterator
from itertools import chain

from ...diagnostics import Severity
from ...format.schema import LOGIN_SUFFIXES, LOOP_VARIABLES, RUN_VARIABLES
from ...format.spellings import typos_of
from ...model.analysis import Analysis, Finding, Timing
from ...model.parts import Block, mappings_in
from ...wording import advice, nearest
from ..rule import rule

# Many names have these in common, so they are no sign of a misspelling.
_COMMON_WORDS = re.compile(r"^(?:current|workflow)_?|_output$", re.IGNORECASE)
_DATE_WORDS = frozenset(["date", "today", "now", "time", "timestamp", "datetime"])
_LOOP_WORDS = {"item": "current_value", "row": "current_value", "index": "current_index", "loop": "current_index"}


@rule("undefined-name", Severity.WARNING)
def undefined_name(workflow: Analysis) -> Iterator[Finding]:
    """A template uses a name that nothing defines."""
    # missing-field speaks of parameters that are written at the top level.
    misplaced = {str(item.get("key")) for _, item in mappings_in(workflow.root.get("parameters"))}
    reported = set()
    for use in workflow.template_uses:
        name = use.name
        if workflow.defines(name):
            continue
        if name in misplaced or (use.part, use.steps, name) in reported or _is_secret_field(workflow, name):
            continue
        reported.add((use.part, use.steps, name))
        suggestion = _meant(workflow, name, use.part.block)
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


def _meant(workflow: Analysis, name: str, block: Block | None) -> str:
    """Only a name that would have a value there."""
    loop = block if block and block.type == "while_loop" else block and block.scope.loop
    of_loop = [] if not loop else ["current_index"] if loop.type == "while_loop" else sorted(LOOP_VARIABLES)
    results = (f"{label}_output" for label in workflow.by_label)
    found = workflow.nearest(name, chain(workflow.by_key, results, workflow.by_label, sorted(RUN_VARIABLES), of_loop))
    stem = _COMMON_WORDS.sub("", name)
    maker = None if found in workflow.by_key else workflow.output_of(found) or workflow.by_label.get(found)
    is_too_early = maker and block and workflow.timing(maker, block) is Timing.NEVER
    if found and not is_too_early and _is_alike(name, found):
        return found
    if stem in _DATE_WORDS:
        return "current_date"
    return _LOOP_WORDS[stem] if _LOOP_WORDS.get(stem) in of_loop else ""


def _is_alike(name: str, found: str) -> bool:
    stem, other = _COMMON_WORDS.sub("", name).lower(), _COMMON_WORDS.sub("", found).lower()
    if len(stem) == len(name) or len(other) == len(found):
        return True
    return other.startswith(stem) or bool(typos_of(stem, [other]) or (len(stem) > 4 and nearest(stem, [other])))


def _is_secret_field(workflow: Analysis, name: str) -> bool:
    return any(name.removesuffix(suffix) in workflow.by_key for suffix in LOGIN_SUFFIXES)
