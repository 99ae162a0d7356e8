"""Tasks whose facts are only in an attached file."""

from workflow_copilot.evaluation.exhibits import attached
from workflow_copilot.evaluation.task import by_cases
from workflow_copilot.evaluation.workflows import ORDERS

TASKS = [
    by_cases(
        "attachment/api-description",
        ORDERS,
        "The ledger has moved to the API that I've attached. Book the orders there. A refund has a negative total.",
        attachments=[attached("ledger_api.yaml")],
    ),
    by_cases(
        "attachment/table",
        ORDERS,
        "Each order has a two-letter `country`. Send the ledger an `account` too, as text, going by this sheet.",
        attachments=[attached("accounts.csv")],
    ),
    by_cases(
        "attachment/picture",
        ORDERS,
        "Add a `review` field to each booking, with the word from this slide. An order's total is in euro cents.",
        attachments=[attached("review_limits.png")],
    ),
]
