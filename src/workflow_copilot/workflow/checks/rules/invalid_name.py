from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import RESERVED_KEYS
from ...format.spellings import stable_name
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Parameter
from ...wording import quote
from ..rule import rule


@rule("invalid-name", Severity.ERROR)
def invalid_name(workflow: Analysis) -> Iterator[Finding]:
    """A label or key that is not an identifier, or that Skyvern's renaming would break."""
    for part, field, name, fault in broken_names(workflow):
        suggestion = stable_name(name, field)
        yield Finding(part, (field,), f"the {field} {quote(name)} {fault}; use {quote(suggestion)}", suggestion)


def unstable_names(workflow: Analysis) -> list[tuple[Block | Parameter, str, str]]:
    """The labels and keys that Skyvern changes when it is sent text."""
    named: list[tuple[Block | Parameter, str, str]] = [(block, "label", block.label) for block in workflow.blocks]
    named += [(parameter, "key", parameter.key) for parameter in workflow.parameters]
    return [
        (part, field, name)
        for part, field, name in named
        if stable_name(name, field) != name and (name or part.data.get(field) == "")
    ]


def broken_names(workflow: Analysis) -> Iterator[tuple[Block | Parameter, str, str, str]]:
    names = unstable_names(workflow)
    if not names:
        return
    # Skyvern's renaming misses these references.
    missed = {workflow.target(branch) for block in workflow.blocks for branch in block.branches or ()}
    missed |= {use.name for use in workflow.key_uses if use.steps[0] not in ("parameter_keys", "source_parameter_key")}
    listed = {use.name for use in workflow.key_uses}
    taken = {*workflow.by_label, *workflow.by_key, *RESERVED_KEYS, *(f"{label}_output" for label in workflow.by_label)}
    for part, field, name in names:
        renamed = stable_name(name, field)
        if not name.isidentifier():
            yield part, field, name, "must be letters, digits and underscores, and not start with a digit"
        elif renamed in taken or f"{renamed}_output" in workflow.by_key:
            yield part, field, name, "is renamed by Skyvern to a name that is taken"
        elif name in missed or f"{name}_output" in listed:
            yield part, field, name, "is renamed by Skyvern, which then misses a reference to it"
        taken.add(renamed)
