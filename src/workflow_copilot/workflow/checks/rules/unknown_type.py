from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import BLOCK_TYPES, PARAMETER_TYPES
from ...format.spellings import fitting_types, meant_choice
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Parameter
from ...wording import advice, nearest, quote
from ..rule import rule


@rule("unknown-type", Severity.ERROR)
def unknown_type(workflow: Analysis) -> Iterator[Finding]:
    """A block_type or parameter_type is absent, or is not one of Skyvern's."""
    parts: list[Block | Parameter] = [*workflow.parameters, *workflow.of_type("")]
    for part in parts:
        field, shapes = ("block_type", BLOCK_TYPES) if isinstance(part, Block) else ("parameter_type", PARAMETER_TYPES)
        written = part.data.get(field)
        choices = [name for name in shapes if name != "output"]
        if field not in part.data:
            fitting = fitting_types(part.data, shapes)
            suggestion = fitting[0] if len(fitting) == 1 else ""
            yield Finding(
                part, (field,), f"{part} has no {field}{advice(suggestion, fitting or choices, 40)}", suggestion
            )
        elif isinstance(written, str) and not part.type:
            suggestion = meant_choice(field, written, choices) or nearest(written, choices)
            message = f"{part} has the unknown {field} {quote(written)}{advice(suggestion, choices, 40)}"
            yield Finding(part, (field,), message, suggestion)
