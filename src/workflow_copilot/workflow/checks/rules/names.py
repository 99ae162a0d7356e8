"""The rules on names."""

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


@rule("unstable-name", Severity.WARNING)
def unstable_name(workflow: Analysis) -> Iterator[Finding]:
    """A legal label or key that Skyvern renames when it is sent as text."""
    names = unstable_names(workflow)
    broken = {part for part, *_ in broken_names(workflow)} if names else set()
    for part, field, name in names:
        if part not in broken:
            renamed = stable_name(name, field)
            yield Finding(
                part,
                (field,),
                f"Skyvern renames the {field} {quote(name)} to {quote(renamed)} when it is sent as text",
                renamed,
            )


@rule("duplicate-label", Severity.ERROR)
def duplicate_label(workflow: Analysis) -> Iterator[Finding]:
    """Two blocks have the same label, at any depth."""
    for block in workflow.blocks:
        if block.label and workflow.by_label[block.label] is not block:
            message = f"the label {quote(block.label)} is used twice; a link could mean either block, so rename one"
            yield Finding(block, ("label",), message)


@rule("duplicate-parameter", Severity.ERROR)
def duplicate_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Two parameters have the same key."""
    for parameter in workflow.parameters:
        if parameter.key and workflow.by_key[parameter.key] is not parameter:
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is used twice; rename or remove one parameter"
            )


@rule("reserved-key", Severity.ERROR)
def reserved_key(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's key is one of Skyvern's own names, or that of a block's result."""
    for parameter in workflow.parameters:
        block = workflow.output_of(parameter.key)
        if parameter.type != "output" and (block or parameter.key in RESERVED_KEYS):
            owner = f"the result of {block}" if block else "Skyvern's own use"
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is reserved for {owner}; rename the parameter"
            )


@rule("shadowed-name", Severity.WARNING)
def shadowed_name(workflow: Analysis) -> Iterator[Finding]:
    """A label is also a parameter's key or one of Skyvern's own names, so the block's result takes its place."""
    for block in workflow.blocks:
        if block.label in workflow.by_key:
            fault = "overwrites the parameter of the same name once it has run"
        elif block.label in RESERVED_KEYS:
            fault = "has a name that Skyvern reserves, and its result can hide Skyvern's value"
        elif other := workflow.output_of(block.label):
            fault = f"has the name of the result of {other}"
        else:
            continue
        yield Finding(block, ("label",), f"{block} {fault}; rename the block")
