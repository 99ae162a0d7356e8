"""Describes how Skyvern 1.0.56 finds the list that a for_loop goes over, for the checks and the simulator alike.

`loop_variable_reference` takes precedence over `loop_over_parameter_key`. A value that is not a list is one item.
"""

from .parts import Block, Workflow
from .paths import is_plain
from .shapes import EXTRACTED
from .templates import syntax_error

REFERENCE = "loop_variable_reference"
_FALLBACKS = (f".{EXTRACTED}", f".{EXTRACTED}.results", ".results")


def reference_expression(reference: str) -> str:
    """Return a loop's reference without the spaces and braces that Skyvern strips from its ends."""
    return reference.strip(" {}")


def reference_templates(reference: str) -> list[str]:
    """Return the templates that Skyvern renders in turn, ignoring errors, until one gives JSON other than null.

    The filter is appended with no brackets, so in `a or b` it applies only to `b`, and `a` is rendered as Python writes
    it. The later templates are made before the braces are stripped, so they help only a reference without braces.
    """
    return [f"{{{{ {reference_expression(reference + ending)} | tojson }}}}" for ending in ("", *_FALLBACKS)]


def asks_model(reference: str) -> bool:
    """Return whether Skyvern has an LLM find the list on the open page if this reference does not resolve.

    If not, a reference that gives null is a list of one item, and one that fails to render fails the loop.
    """
    return f"{EXTRACTED}." not in reference


def is_a_description(reference: str) -> bool:
    """Return whether a reference is plain words and no Jinja expression, so that only a model can find the list."""
    if not reference or "{" in reference or is_plain(reference):
        return False
    return bool(syntax_error(reference_templates(reference)[0]))


def source_key(workflow: Workflow, loop: Block) -> str:
    """Return the key of the parameter or `<label>_output` that a loop goes over, or "".

    On each pass, a context parameter with this source is filled from the item, if a block in the loop lists it.
    """
    name = reference_expression(loop.text(REFERENCE))
    if workflow.is_key(name):
        return name
    return loop.text("loop_over_parameter_key")
