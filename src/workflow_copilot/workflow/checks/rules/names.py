"""These rules find labels and keys that are invalid or that clash.

When Skyvern is sent a workflow as text, it replaces odd characters in labels and keys. It keeps only names of ASCII
letters and digits with single underscores between them. Any other name is called unstable here.
"""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import RESERVED_KEYS
from ...format.spellings import stable_name, unused_name
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Parameter
from ...wording import quote
from ..rule import rule


@rule("invalid-name", Severity.ERROR)
def invalid_name(workflow: Analysis) -> Iterator[Finding]:
    """A label or key is not an identifier, or Skyvern would change it on saving in a way that breaks the workflow.

    Templates cannot use such a name, and the renaming can clash with another name or miss a reference.

    Example:
        - blocks: [{block_type: wait, label: 2nd try, wait_sec: 1}]
        + blocks: [{block_type: wait, label: second_try, wait_sec: 1}]
    """
    return (finding for *_, finding in broken_names(workflow))


def _unstable_names(workflow: Analysis) -> list[tuple[Block | Parameter, str, str]]:
    """Return (block or parameter, "label" or "key", name) for each name that Skyvern would change on saving."""
    named: list[tuple[Block | Parameter, str, str]] = [(block, "label", block.label) for block in workflow.blocks]
    named += [(parameter, "key", parameter.key) for parameter in workflow.parameters]
    return [
        (part, field, name)
        for part, field, name in named
        if stable_name(name, field) != name and (name or part.data.get(field) == "")
    ]


def broken_names(workflow: Analysis) -> Iterator[tuple[Block | Parameter, str, str, Finding]]:
    """Yield (block or parameter, "label" or "key", name, finding) for each name that `invalid-name` reports."""
    names = _unstable_names(workflow)
    if not names:
        return
    # Skyvern's renaming misses these references.
    missed = {workflow.target(branch) for block in workflow.blocks for branch in block.branches or ()}
    missed |= {use.name for use in workflow.key_uses if use.steps[0] not in ("parameter_keys", "source_parameter_key")}
    listed = {use.name for use in workflow.key_uses}
    taken = {*workflow.by_label, *workflow.by_key, *RESERVED_KEYS, *(f"{label}_output" for label in workflow.by_label)}
    taken |= {key.removesuffix("_output") for key in workflow.by_key}  # A block's result would get such a key.
    for part, field, name in names:
        renamed, fault = stable_name(name, field), ""
        if not name.isidentifier():
            fault = "must be letters, digits and underscores, and not start with a digit"
        elif renamed in taken:
            fault = f"is renamed by Skyvern to {quote(renamed)}, which is taken"
        elif name in missed or f"{name}_output" in listed:
            fault = "is renamed by Skyvern, which then misses a reference to it"
        if fault:
            suggestion = unused_name(renamed, taken)
            message = f"the {field} {quote(name)} {fault}; use {quote(suggestion)}"
            yield part, field, name, Finding(part, (field,), message, suggestion)
        taken.add(renamed)


@rule("unstable-name", Severity.WARNING)
def unstable_name(workflow: Analysis) -> Iterator[Finding]:
    """A label or key is legal, but Skyvern renames it when it is sent as text.

    The stored workflow then has another name than the one that you wrote.

    Example:
        - blocks: [{block_type: wait, label: rest_, wait_sec: 1}]
        + blocks: [{block_type: wait, label: rest, wait_sec: 1}]
    """
    names = _unstable_names(workflow)
    broken = {part for part, *_ in broken_names(workflow)} if names else set()
    for part, field, name in names:
        if part not in broken:
            renamed = stable_name(name, field)
            message = f"Skyvern renames the {field} {quote(name)} to {quote(renamed)} when the workflow is sent as text"
            yield Finding(part, (field,), f"{message}; use that name", renamed)


@rule("duplicate-label", Severity.ERROR)
def duplicate_label(workflow: Analysis) -> Iterator[Finding]:
    """Two blocks have the same label, at any depth.

    A link or a template could mean either block.

    Example:
        - blocks: [{block_type: task, label: buy}, {block_type: task, label: buy}]
        + blocks: [{block_type: task, label: buy}, {block_type: task, label: buy_more}]
    """
    for block in workflow.blocks:
        if block.label and workflow.by_label[block.label] is not block:
            message = f"the label {quote(block.label)} is used twice; a link could mean either block, so rename one"
            yield Finding(block, ("label",), message)


@rule("duplicate-parameter", Severity.ERROR)
def duplicate_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Two parameters have the same key.

    A reference could mean either parameter.

    Example:
          parameters:
            - {parameter_type: aws_secret, key: token, aws_key: shop}
        -   - {parameter_type: aws_secret, key: token, aws_key: bank}
          blocks: [{block_type: task, label: buy, parameter_keys: [token]}]
    """
    for parameter in workflow.parameters:
        if parameter.key and workflow.by_key[parameter.key] is not parameter:
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is used twice; rename or remove one parameter"
            )


@rule("reserved-key", Severity.ERROR)
def reserved_key(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's key is one of Skyvern's own names, or that of a block's result.

    Skyvern gives those names values of its own, and refuses such a parameter.

    Example:
        - parameters: [{parameter_type: workflow, key: buy_output, workflow_parameter_type: string}]
        - blocks: [{block_type: task, label: buy, parameter_keys: [buy_output]}]
        + parameters: [{parameter_type: workflow, key: product, workflow_parameter_type: string}]
        + blocks: [{block_type: task, label: buy, parameter_keys: [product]}]
    """
    for parameter in workflow.parameters:
        block = workflow.output_of(parameter.key)
        if parameter.type != "output" and (block or parameter.key in RESERVED_KEYS):
            owner = f"the result of {block}" if block else "Skyvern's own use"
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is reserved for {owner}; rename the parameter"
            )


@rule("shadowed-name", Severity.WARNING)
def shadowed_name(workflow: Analysis) -> Iterator[Finding]:
    """A label is also a parameter's key, the name of another block's result, or one of Skyvern's own names.

    Once the block has run, templates find its result in place of the other value.

    Example:
        - blocks: [{block_type: extraction, label: current_date, data_extraction_goal: Read the date}]
        + blocks: [{block_type: extraction, label: read_date, data_extraction_goal: Read the date}]
    """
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
