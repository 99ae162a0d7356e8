"""Adds up what several blocks cost."""

from collections.abc import Iterable

from workflow_copilot.v1.costs_pb2 import Cost, CostReport

FIGURES = ("seconds", "model_steps", "tokens", "dollars")


def total_of(report: CostReport, labels: Iterable[str]) -> Cost:
    """Return what these blocks, and any inside them, cost in a mean run. That is the most that replacing them saves.

    A figure leaves out the blocks for which it is not known, and is unset if it is known for none.
    """
    chosen, timed, total = set(labels), set(), Cost()
    for block in report.blocks:
        if block.label in chosen or block.loop_label in chosen:
            chosen.add(block.label)
            for field, value in block.cost.ListFields():
                if field.name != "seconds" or block.loop_label not in timed:  # A loop's time has that of its blocks.
                    setattr(total, field.name, getattr(total, field.name) + value * block.share_of_runs)
            if block.cost.HasField("seconds") or block.loop_label in timed:
                timed.add(block.label)
    return total
