from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT
from ...wording import quote
from ..rule import rule


@rule("cycle", Severity.ERROR)
def cycle(workflow: Analysis) -> Iterator[Finding]:
    """Links lead in a circle."""
    for graph in workflow.judged_graphs:
        for edge, is_retry in graph.cycles():
            way = "leads back" if edge.link in graph.written else "has no link of its own, and so goes on"
            hint = (
                "to repeat these blocks, put them in a while_loop" if is_retry else "to repeat blocks, use a while_loop"
            )
            message = (
                f"{edge.link} {way} to {quote(edge.target.label)}, which makes a cycle; {hint}, or else change the link"
            )
            yield Finding(edge.link, (NEXT,), message)
