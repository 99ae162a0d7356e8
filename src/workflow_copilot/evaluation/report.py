"""Adds up the results of an evaluation, as JSON data and as a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from rich import box
from rich.table import Table

from workflow_copilot.evaluation.runner import USAGE, Result
from workflow_copilot.json_input import Json

_HEADINGS = ("Passed", "Valid at\nfirst try", "Faults", "Model\ncalls", "Tokens\nin", "Of them\ncached", "Tokens\nout")


def report(results: Sequence[Result]) -> Json:
    kinds = defaultdict(list)
    for result in results:
        kinds[result.task.partition("/")[0]].append(result)
    return {
        "summary": _summary(results),
        "kinds": {kind: _summary(members) for kind, members in kinds.items()},
        "results": [asdict(result) for result in results],
    }


def _summary(results: Sequence[Result]) -> Json:
    """Return the totals and rates of these results. Tasks that hit an infrastructure fault are in neither rate."""
    outcomes = Counter(result.outcome for result in results)
    first_tries = Counter(result.first_try_valid for result in results if result.outcome != "fault")
    edited = first_tries[True] + first_tries[False]
    return {
        "tasks": len(results),
        "passed": outcomes["passed"],
        "failed": outcomes["failed"],
        "faults": outcomes["fault"],
        "pass_rate": _share(outcomes["passed"], outcomes["passed"] + outcomes["failed"]),
        "edited": edited,
        "first_try_valid": first_tries[True],
        "first_try_validity": _share(first_tries[True], edited),
        "usage": {name: sum(result.usage[name] for result in results) for name in USAGE},
    }


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def table(figures: Json) -> Table:
    """Lay out the figures that `report` returned as a table, with a row for each kind of task."""
    shown = Table("Kind", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for heading in _HEADINGS:
        shown.add_column(heading, justify="right", overflow="fold")
    for kind, summary in figures["kinds"].items():
        shown.add_row(kind, *_cells(summary))
    shown.add_section()
    shown.add_row("all", *_cells(figures["summary"]), style="bold")
    return shown


def _cells(summary: Json) -> list[str]:
    usage = summary["usage"]
    tokens_in = usage["input_tokens"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]
    counts = (summary["faults"], usage["model_calls"], tokens_in, usage["cache_read_tokens"], usage["output_tokens"])
    return [
        _ratio(summary["passed"], summary["passed"] + summary["failed"]),
        _ratio(summary["first_try_valid"], summary["edited"]),
        *(f"{count:,}" for count in counts),
    ]


def _ratio(part: int, whole: int) -> str:
    return f"{part}/{whole} {part / whole:4.0%}" if whole else "-"
