"""Parses a text into the object model of a workflow. It tolerates invalid fields, which the rules report."""

from ..document.source import Source, SourceError
from ..document.tree import editable_copy
from ..limits import DEFAULT_LIMITS, DEPTH_CEILING, Limits
from ..model.analysis import Analysis
from ..model.loops import REFERENCE, reference_expression
from ..model.parts import Form, Workflow
from ..stored_form.from_stored import form_of, unconvert

# For `read_or_empty`, whose callers have already applied the operator's limits, which may be above the defaults.
_HIGHEST_LIMITS = Limits(max_bytes=1 << 26, max_blocks=1_000_000, max_depth=DEPTH_CEILING, max_nodes=2_000_000)


def read_workflow(text: str, *, limits: Limits = DEFAULT_LIMITS) -> Analysis:
    """Parse a text as a workflow. Raise SourceError if it is not YAML, is not one mapping, or is past a limit."""
    return analyse(Source(text, limits))


def analyse(source: Source) -> Analysis:
    """Build the workflow's model from parsed YAML, or raise SourceError.

    An export, which is in the form that Skyvern stores, is first converted back to the form that authors write.
    """
    root = source.root
    if root is None:
        raise source.error("not-a-workflow", "the text is empty; a workflow has a title and a workflow_definition")
    if (
        isinstance(root, list)
        and root
        and all(isinstance(item, dict) and "workflow_definition" in item for item in root)
    ):
        message = f"the text is a bundle, a list of {len(root)}, and Skyvern takes one workflow; send each by itself"
        raise source.error("multiple-documents", message, source.span.start)
    if not isinstance(root, dict):
        found = "a list" if isinstance(root, list) else "a single value"
        message = f"the text is {found}, not a workflow; a workflow is a mapping with a title and a workflow_definition"
        raise source.error("not-a-workflow", message, source.span.start)
    form = form_of(root)
    if form is Form.EXPORT:
        root = editable_copy(root)
        unconvert(Workflow(source, root))
    workflow = Analysis(source, root, form=form)
    _check_size(workflow)
    return workflow


def _check_size(workflow: Analysis) -> None:
    source, limits = workflow.source, workflow.source.limits
    if len(workflow.blocks) > limits.max_blocks:
        message = (
            f"the workflow has {len(workflow.blocks):,} blocks, over the limit of {limits.max_blocks:,} (max_blocks)"
        )
        raise source.error("limit-exceeded", message, getattr(workflow.blocks[limits.max_blocks].data, "start", 0))
    # Conversion embeds a parameter in everything that names it, which can nest and repeat as aliases do.
    depth: dict[str, int] = {}
    size = {parameter.key: len(repr(parameter.data)) for parameter in workflow.parameters}
    for parameter in workflow.parameters:
        if parameter.type == "context":
            parent = parameter.text("source_parameter_key")
            depth[parameter.key] = depth.get(parent, 0) + 1
            size[parameter.key] += size.get(parent, 0)
            if depth[parameter.key] > limits.max_depth:
                message = f"context parameters are nested deeper than the limit of {limits.max_depth} (max_depth)"
                raise source.error("limit-exceeded", message, getattr(parameter.data, "start", 0))
    named = [use.name for use in workflow.key_uses]
    named += [reference_expression(block.text(REFERENCE)) for block in workflow.of_type("for_loop")]
    if sum(size.get(name, 0) for name in named) > limits.max_expanded_bytes:
        most = f"{limits.max_expanded_bytes:,} bytes (16 times max_bytes)"
        message = f"conversion copies each parameter into the blocks that use it, and the copies would exceed {most}"
        raise source.error("limit-exceeded", message)


def read_or_empty(text: str) -> Analysis:
    """Return the workflow in `text`, or, if it cannot be read, an empty workflow whose `root` is `{}`."""
    try:
        return read_workflow(text, limits=_HIGHEST_LIMITS)
    except SourceError:
        return Analysis(Source(""), {})
