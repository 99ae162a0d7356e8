from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT
from ...wording import quote
from ..rule import rule


@rule("skipped-merge", Severity.WARNING)
def skipped_merge(workflow: Analysis) -> Iterator[Finding]:
    """In a loop, a branch without a target ends the pass, and does not go on to where the branches meet."""
    for block in workflow.of_type("conditional"):
        graph = workflow.graphs[block.scope]
        merge = graph.target.get(block) if block.scope.loop and block in graph.written else None
        if merge is None or not graph.incoming[merge]:  # unreachable-block speaks of one that nothing leads to.
            continue
        for branch in block.branches or ():
            if branch not in graph.written:
                fault = f"{branch} has no target, which in a loop ends the pass, so {merge} is skipped"
                hint = f"set its {NEXT} to {quote(merge.label)}, or if that is meant, link the others to it directly"
                yield Finding(branch, (NEXT,), f"{fault}; {hint}", merge.label)
