"""Has the row of the code block. `code.given_names` lists what its Python can use."""

import re

from ..code.results import shape_of_result
from ..references import listed_keys
from ..shapes import MAPPING, TEXT
from .demands import CRASH, ERROR_CODES, keys_have_values
from .row import BlockType, Ending, Left, Renders, Situation, Trait

_TIMED_OUT = Ending({"status": "failed", "failure_reason": TEXT, "errors": [], "failure_page_state": MAPPING})
_TIMEOUT = re.compile(r"Timeout [\d.]+ms exceeded|^line \d+ of its code fails: Timeout")
"""Playwright's words, or the simulator's for an error from a PageDriver."""


def _failure(_: Situation, reason: str) -> Ending:
    """Only a timeout of the page's leaves an output, and a declared ErrorCode, which the simulator handles itself."""
    return _TIMED_OUT if _TIMEOUT.search(reason) else Ending(Left.NOTHING)


ROWS = (
    BlockType(
        "code",
        "runs Python with Playwright's `page`; no imports",
        main_fields="parameter_keys",
        notes="The fields parameters and error_code are refused. prompt and data_schema only describe the code.",
        traits=Trait.USES_THE_PAGE,
        demands=(
            Renders(("data_schema", "error_code_mapping")),
            ERROR_CODES,
            keys_have_values(CRASH),
        ),
        result=lambda block: shape_of_result(block.text("code"), tuple(listed_keys(block))),
        result_in_words="what the code returns, or else its local variables",
        failure=_failure,
        other_failure_fields=(
            *("status", "errors", "failure_category", "declared_error_code"),
            *("failure_page_state", "associated_navigation"),
        ),
    ),
)
