"""Words a report of costs, for the command and for the model."""

from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.costs_pb2 import BlockCost, Cost, CostReport

_HEADINGS = ("Block", "Type", "Runs", "Seconds", "Steps", "Tokens")


def describe_report(report: CostReport) -> list[str]:
    """Return the lines of a table with a row for each block, and the notes after it."""
    if not report.run_count:
        return list(report.notes)
    runs = plural(report.run_count, "run")
    if report.stored_run_count > report.run_count:
        runs = f"{report.run_count} of {report.stored_run_count:,} stored runs"
    failed = f", of which {report.failed_run_count} did not complete" if report.failed_run_count else ""
    depths = {"": -1}
    rows: list[tuple[str, ...]] = [(*_HEADINGS, "")]
    for block in report.blocks:
        depth = depths[block.label] = depths.get(block.loop_label, -1) + 1
        name = "  " * depth + one_line(block.label, 60)
        rows.append((name, one_line(block.block_type, 30), str(block.run_count), *_cells(block.cost), _remarks(block)))
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS))]
    table = [
        "  ".join(
            [*(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>>>", widths, strict=False)), row[-1]]
        )
        for row in rows
    ]
    return [
        f"Means for a run that comes to each block, over {runs}{failed}.",
        "",
        *map(str.rstrip, table),
        "",
        f"A mean run: {describe_cost(report.total)}.",
        *report.notes,
    ]


def describe_cost(cost: Cost) -> str:
    """Word the figures that are known, as in "27 seconds, 6 model steps, 19,831 tokens"."""
    figures = zip(_cells(cost), ("second", "model step", "token"), strict=True)
    parts = [f"{figure} {unit}{'' if figure == '1' else 's'}" for figure, unit in figures if figure != "-"]
    if cost.HasField("dollars"):
        parts.append(f"${cost.dollars:,.2f}" if cost.dollars >= 0.1 else f"${cost.dollars:.4f}")
    return ", ".join(parts) or "not known"


def _cells(cost: Cost) -> list[str]:
    known = {field.name: value for field, value in cost.ListFields()}
    return [_rounded(known[name]) if name in known else "-" for name in ("seconds", "model_steps", "tokens")]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}".removesuffix(".0")


def _remarks(block: BlockCost) -> str:
    passes = block.execution_count / block.run_count if block.execution_count > block.run_count else 0
    failures = f"failed {block.failed_count:,} of {block.execution_count:,} times" if block.failed_count else ""
    return "; ".join(filter(None, [block.note, f"{_rounded(passes)} passes a run" if passes else "", failures]))
