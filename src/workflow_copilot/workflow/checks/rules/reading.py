"""These rules find texts that cannot be parsed as a workflow, or that hold only a part of one.

Like Skyvern, the checks read JSON as YAML 1.1, in which `1e3` is text and `1.0e+3` is a number.
"""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Form
from ..rule import Rule, rule


def _raised_while_reading(name: str, doc: str) -> Rule:
    """Return a Rule that only holds documentation, for an error that the parser itself raises as a SourceError."""
    return Rule(name, Severity.ERROR, lambda _: (), doc)


yaml_syntax = _raised_while_reading(
    "yaml-syntax",
    """The text is not valid YAML or JSON.

    Nothing else can be checked until it parses.

    Example:
        - blocks: [{block_type: terminate, label: stop, reason: Sorry: sold out}]
        + blocks: [{block_type: terminate, label: stop, reason: "Sorry: sold out"}]
    """,
)
limit_exceeded = _raised_while_reading(
    "limit-exceeded",
    """The text is past a limit on its size, blocks, nesting or nodes.

    The limits bound the time and memory of a check. By default they are 1 MiB, 5,000 blocks, nesting of 64, and 500,000
    nodes after aliases are expanded. Aliases, and the parameters that conversion embeds in blocks, may each repeat at
    most 16 times the size limit.

    Example:
          x-a: &a [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
          x-b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a]
          x-c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b]
          x-d: &d [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c]
        - x-e: &e [*d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d]
          blocks: [{block_type: wait, label: rest, wait_sec: 1}]
    """,
)
multiple_documents = _raised_while_reading(
    "multiple-documents",
    """The text is a bundle of several workflows.

    Skyvern takes one workflow at a time.

    Example:
          blocks: [{block_type: wait, label: rest, wait_sec: 1}]
        - ---
        - blocks: [{block_type: wait, label: nap, wait_sec: 2}]
    """,
)
not_a_workflow = _raised_while_reading(
    "not-a-workflow",
    """The text is empty, or is not a mapping.

    Skyvern looks for a workflow's fields by name, in a mapping.

    Example:
        - [{block_type: wait, label: rest, wait_sec: 1}]
        + blocks: [{block_type: wait, label: rest, wait_sec: 1}]
    """,
)


@rule("workflow-form", Severity.ERROR)
def workflow_form(workflow: Analysis) -> Iterator[Finding]:
    """The text is only a `workflow_definition`, or is an export in Skyvern's stored form, and not a whole workflow.

    Skyvern's create API takes only a whole workflow. This rule applies only to the copilot's drafts; elsewhere a bare
    definition or an API export is judged as the workflow that it stands for.

    Example:
        - blocks: [{block_type: wait, label: rest, wait_sec: 1}]
        + title: Rest
        + workflow_definition: {parameters: [], blocks: [{block_type: wait, label: rest, wait_sec: 1}]}
    """
    if workflow.form is not Form.WORKFLOW:
        what = "an export" if workflow.form is Form.EXPORT else "a bare definition"
        message = f"the text is {what}, which Skyvern's create API does not take; safe repair makes a workflow of it"
        yield Finding(workflow.outermost, (), message)
