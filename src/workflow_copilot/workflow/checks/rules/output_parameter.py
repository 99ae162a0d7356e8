from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("output-parameter", Severity.ERROR)
def output_parameter(workflow: Analysis) -> Iterator[Finding]:
    """An output parameter is declared. Skyvern makes these itself."""
    for parameter in workflow.parameters:
        if parameter.type == "output":
            message = (
                f"{parameter} is an output parameter, which Skyvern refuses; remove it, since every block gets one"
            )
            yield Finding(parameter, ("parameter_type",), message)
