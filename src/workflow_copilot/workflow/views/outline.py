"""Shows parts of a workflow that is too large to show whole. The views quote the text, so pass the masked one."""

import json
import re
from collections.abc import Sequence
from itertools import islice

from ..document.layout import Layout
from ..document.source import BOM, Lines
from ..document.tree import Seq, span_of
from ..model.parts import Block, Parameter, Workflow
from ..text import WorkflowText
from ..wording import advice, escaped, nearest, quote

# The first of these fields that a block has sums it up.
_SUMMARY_FIELDS = (
    "navigation_goal", "data_extraction_goal", "prompt", "url", "file_url", "query", "subject", "reason",
    "loop_variable_reference", "loop_over_parameter_key", "complete_criterion", "wait_sec", "code",
)  # fmt: skip
_UNREADABLE = "The text cannot be read as a workflow, so it has no blocks to show. Searching it still works."


def outline(text: WorkflowText, max_chars: int) -> str:
    """List the settings, parameters and blocks in at most `max_chars`, with as much about each block as fits."""
    workflow = text.workflow_or_empty
    if not workflow.root:
        return f"{_UNREADABLE} It begins:\n{text.text}"[:max_chars]
    settings = {**({} if workflow.is_bare else workflow.root), **workflow.definition.data}
    lines = [
        f"{_name(key)}: {_brief(value, 120)}"
        for key, value in settings.items()
        if key not in ("workflow_definition", "parameters", "blocks") and value is not None
    ]
    head = _fit_lines(lines, max_chars // 6, "settings")
    head.append(f"Parameters ({len(workflow.parameters):,}):")
    head += _fit_lines(
        [f"  {_parameter(parameter)}" for parameter in workflow.parameters], max_chars // 4, "parameters"
    )
    head.append(f"Blocks ({len(workflow.blocks):,}), indented inside loops:")
    room = max_chars - _size(head)
    return "\n".join(head + _fit_lines(_block_lines(workflow, room), room, "blocks"))[:max_chars]


def _block_lines(workflow: Workflow, room: int) -> list[str]:
    """Return a line for each block, with its links and then its summary if those fit in `room` characters."""
    named = [(block, "  " * (len(block.loops) + 1) + _name(block.label)) for block in workflow.blocks]
    linked = [f"{name} ({block.type}){_links(workflow, block)}" for block, name in named]
    if _size(linked) > room:
        return [f"{name} ({block.type})" if block.body or block.branches else name for block, name in named]
    summed_up = [line + _summary(block) for line, block in zip(linked, workflow.blocks, strict=True)]
    return summed_up if _size(summed_up) <= room else linked


def block_source(text: WorkflowText, labels: Sequence[str]) -> str:
    """Return the source text of each block with one of these labels, under a line that says where it is."""
    workflow = text.workflow_or_empty
    if not workflow.root:
        return _UNREADABLE
    layout, sections = Layout(workflow.source), []
    for label in dict.fromkeys(labels):
        blocks = [block for block in workflow.blocks if block.label == label]
        if not blocks:
            sections.append(f"There is no block {quote(label)}{advice(nearest(label, workflow.by_label)) or '.'}")
        sections += [_section(workflow, layout, block) for block in blocks]
    return "\n\n".join(sections)


def search(searched: WorkflowText, query: str, max_hits: int) -> str:
    """List the lines that hold `query` in any letter case, each with its number and its block."""
    if not query.strip():
        return "The query is empty."
    workflow = searched.workflow_or_empty
    text = searched.text.removeprefix(BOM)
    lines = Lines(searched.text)
    extents = [(span, block) for block in workflow.blocks if (span := span_of(_list_of(block), block.steps[-1]))]
    # What follows a match is taken with it, so that a line counts once unless it is as long as JSON's can be.
    matches = re.finditer(rf"{re.escape(query[:1000])}[^\r\n]{{0,160}}", text, re.IGNORECASE)
    hits = []
    for match in islice(matches, max_hits):
        line, column = lines.position(match.start())
        around = [block for span, block in extents if span.start <= match.start() < span.end]
        excerpt = text[match.start() - min(column - 1, 80) : match.end()].strip()
        hits.append(f"line {line}{f' in {around[-1]}' if around else ''}: {escaped(excerpt)}")
    if more := sum(1 for _ in matches):
        hits.append(f"... and {more:,} more. Narrow the query to see them.")
    return "\n".join(hits) or f"No line holds {quote(query)}."


def _list_of(block: Block) -> Seq:
    items: Seq = block.scope.owner.data[block.scope.key]
    return items


def _section(workflow: Workflow, layout: Layout, block: Block) -> str:
    index = block.steps[-1]
    assert isinstance(index, int)
    entry = layout.entries(_list_of(block))[index]
    margin = layout.text[layout.line_start(entry.start) : entry.start]
    first, last = (workflow.source.lines.position(offset)[0] for offset in (entry.start, entry.end))
    inside = f", inside {block.scope.loop}" if block.scope.loop else ""
    source = ("" if margin.strip() else margin) + layout.text[entry.start : entry.end]
    return f"# {block}, lines {first} to {last}{inside}\n{source}"


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _fit_lines(lines: list[str], room: int, what: str) -> list[str]:
    """Return all the lines if they fit in `room` characters, or else the first and last few and a count of the rest."""
    if _size(lines) <= room:
        return lines
    room -= 70
    count = 0
    while 2 * count + 2 <= len(lines) and (room := room - len(lines[count]) - len(lines[-count - 1]) - 2) >= 0:
        count += 1
    gap = f"  ... {len(lines) - 2 * count:,} more {what}; search to find them ..."
    return [*lines[:count], gap, *lines[len(lines) - count :]]


def _name(name: object) -> str:
    return name if isinstance(name, str) and name.isidentifier() and len(name) <= 200 else quote(name)


def _brief(value: object, most: int) -> str:
    text = " ".join(value[: most * 4].split()) if isinstance(value, str) else json.dumps(value, default=str)
    return escaped(text if len(text) <= most else text[: most - 3] + "...")


def _parameter(parameter: Parameter) -> str:
    kind = parameter.text("workflow_parameter_type") or parameter.type
    default = parameter.data.get("default_value")
    return f"{_name(parameter.key)} ({_brief(kind, 40)}){'' if default is None else f' = {_brief(default, 60)}'}"


def _links(workflow: Workflow, block: Block) -> str:
    branches = " | ".join(_name(workflow.target(branch) or "none") for branch in block.branches or ())
    following = workflow.target(block)
    return (f" branches: {branches}" if branches else "") + (f" -> {_name(following)}" if following else "")


def _summary(block: Block) -> str:
    summary = next(filter(None, map(block.data.get, _SUMMARY_FIELDS)), None)
    return f": {_brief(summary, 70)}" if summary else ""
