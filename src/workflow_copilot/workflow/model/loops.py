"""How Skyvern 1.0.56 finds the list that a for_loop goes over. The checks and the simulator both read it here.

`loop_variable_reference` wins over `loop_over_parameter_key`. A value that is not a list is one item.
"""

from .parts import Block, Workflow
from .results import EXTRACTED

REFERENCE = "loop_variable_reference"
_FALLBACKS = (f".{EXTRACTED}", f".{EXTRACTED}.results", ".results")


def reference_expression(reference: str) -> str:
    """What is left of a reference once Skyvern has cut the spaces and braces off its ends."""
    return reference.strip(" {}")


def reference_templates(reference: str) -> list[str]:
    """The templates that Skyvern renders in turn, until one gives JSON other than null. Errors are passed over.

    The filter is appended with no brackets, so in `a or b` it takes only `b`, and `a` is rendered as Python writes it.
    The later templates are made before the braces are cut off, so they help only a reference without braces.
    """
    return [f"{{{{ {reference_expression(reference + ending)} | tojson }}}}" for ending in ("", *_FALLBACKS)]


def asks_model(reference: str) -> bool:
    """Whether a reference that does not resolve is given to a model, as words for what to find on the open page.

    If not, the first template decides: null is one item, and an error fails the loop.
    """
    return f"{EXTRACTED}." not in reference


def source_key(workflow: Workflow, loop: Block) -> str:
    """The parameter or `<label>_output` that a loop is tied to, or "".

    On each pass, a context parameter with this source is filled from the item, if a block in the loop lists it.
    """
    name = reference_expression(loop.text(REFERENCE))
    if name in workflow.by_key or workflow.output_of(name):
        return name
    return loop.text("loop_over_parameter_key")
