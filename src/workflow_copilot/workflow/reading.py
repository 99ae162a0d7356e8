"""Reading for code that describes workflows and does not judge them."""

from .limits import DEEPEST, Limits
from .model import Workflow
from .source import Source, SourceError

# Callers have held the text to the operator's own limits, which may be above the defaults.
_ROOMY = Limits(max_bytes=1 << 26, max_depth=DEEPEST, max_nodes=2_000_000)


def read_or_empty(text: str) -> Workflow:
    """The workflow in `text`. Text that cannot be read counts as an empty workflow, whose `root` is false."""
    try:
        source = Source(text, _ROOMY)
    except SourceError:
        source = Source("")
    return Workflow(source, source.root if isinstance(source.root, dict) else {})
