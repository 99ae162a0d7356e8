from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT
from ...wording import quote
from ..rule import rule


@rule("cross-loop-link", Severity.ERROR)
def cross_loop_link(workflow: Analysis) -> Iterator[Finding]:
    """A link leaves a loop's body, or enters one."""
    for graph in workflow.graphs.values():
        for _, link, label in graph.dangling:
            if target := workflow.by_label.get(label):
                loop = graph.scope.loop
                if loop and loop not in target.loops:
                    fault = (
                        f"outside its loop {quote(loop.label)}, and a link may not leave a loop; "
                        "remove the link to go on to the next pass, or move the block into the loop"
                    )
                else:
                    fault = "inside a loop, and a link may not enter one; link to the loop, or move the block out of it"
                yield Finding(link, (NEXT,), f"{link} continues to {quote(label)}, which is {fault}")
