"""Reading for code that describes workflows and does not judge them."""

from .analysis import Analysis
from .checking import read_workflow
from .limits import DEEPEST, Limits
from .source import Source, SourceError

# Callers have held the text to the operator's own limits, which may be above the defaults.
_ROOMY = Limits(max_bytes=1 << 26, max_blocks=1_000_000, max_depth=DEEPEST, max_nodes=2_000_000)


def read_or_empty(text: str) -> Analysis:
    """The workflow in `text`. Text that cannot be read counts as an empty workflow, whose `root` is false."""
    try:
        return read_workflow(text, limits=_ROOMY)
    except SourceError:
        return Analysis(Source(""), {})
