"""Has the row of the code block. `format.code_names` lists what its Python can use."""

from ..code_results import shape_of_result
from ..references import listed_keys
from .demands import keys_have_values
from .row import BlockType, Ending, Left, Trait

ROWS = (
    BlockType(
        "code",
        "runs Python with Playwright's `page`; no imports",
        main_fields="parameter_keys",
        notes="The fields parameters and error_code are refused. prompt and data_schema only describe the code.",
        traits=Trait.USES_THE_PAGE,
        demands=(keys_have_values(Ending(Left.NULL)),),
        result=lambda block: shape_of_result(block.text("code"), tuple(listed_keys(block))),
        result_in_words="what the code returns, or else its local variables",
        # Only a declared ErrorCode, a timeout of the page's or a download leaves an output.
        failure=Ending(Left.UNKNOWN),
        other_failure_fields=(
            *("status", "errors", "failure_category", "declared_error_code"),
            *("failure_page_state", "associated_navigation"),
        ),
    ),
)
