"""The workflows that tasks start from, and sample results of their blocks for dry runs."""

from importlib.resources import files
from typing import Any

from workflow_copilot.evaluation.answer import extracted, responded


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def altered(text: str, old: str, new: str) -> str:
    """A variant of a workflow. It raises rather than let a task lose its point when the workflow is changed."""
    if old not in text:
        raise ValueError(f"the workflow does not hold {old!r}")
    return text.replace(old, new)


INVOICES = _read("invoices.yaml")
"""Block YAML with comments, in list order, with a loop."""
REFUNDS = _read("refunds.yaml")
"""Linked blocks, with a conditional and a finally block."""
PRICES = _read("prices.yaml")
"""Flow YAML."""
ONBOARDING = _read("onboarding.json")
SHIPMENTS = _read("shipments.yaml")
"""It holds a literal secret, which is made up."""
SHIPMENTS_TOKEN = "q7Zp2LxV9mKd41RtY8wBn3Hc"

# These only call an API, so that a simulation can tell all that they do.
ORDERS = _read("orders.yaml")
PAYOUT = _read("payout.yaml")
STATEMENTS = _read("statements.yaml")
STOCK = _read("stock.yaml")

_STATE_NAMES = (
    "Alabama, Alaska, Arizona, Arkansas, California, Colorado, Connecticut, Delaware, Florida, Georgia, Hawaii, Idaho, "
    "Illinois, Indiana, Iowa, Kansas, Kentucky, Louisiana, Maine, Maryland, Massachusetts, Michigan, Minnesota, "
    "Mississippi, Missouri, Montana, Nebraska, Nevada, New Hampshire, New Jersey, New Mexico, New York, "
    "North Carolina, North Dakota, Ohio, Oklahoma, Oregon, Pennsylvania, Rhode Island, South Carolina, South Dakota, "
    "Tennessee, Texas, Utah, Vermont, Virginia, Washington, West Virginia, Wisconsin, Wyoming"
)
STATES = _STATE_NAMES.split(", ")


def _state_blocks(state: str) -> str:
    name = state.lower().replace(" ", "_")
    hint = " If a captcha is shown, solve it first." if state in ("Kentucky", "Nevada", "Vermont") else ""
    return _read("licenses_state.txt").format(state=state, name=name, host=name.replace("_", ""), hint=hint)


LICENSES = _read("licenses_head.txt") + "".join(map(_state_blocks, STATES))
"""Three blocks for each state: so large that the model gets an outline."""

INVOICE_STEPS = ("sign_in", "dismiss_banner", "let_dashboard_load", "open_invoices", "list_invoices", "each_invoice")
INVOICE_LIST = extracted(
    invoices=[
        {"number": "BL-7041", "total": 120.5, "status": "unpaid"},
        {"number": "BL-7042", "total": 980.0, "status": "paid"},
        {"number": "BL-7045", "total": 64.9, "status": "unpaid"},
    ]
)
REFUND_STEPS = ("sign_in", "issue_refund", "email_customer", "log_result")
"""What follows the approval."""
ONBOARDING_STEPS = (
    *("sign_in", "create_account", "wait_for_account", "add_to_team"),
    *("assign_license", "wait_for_license", "confirm_license", "notify_it"),
)


def order(total: float, status: str = "delivered") -> dict[str, Any]:
    return responded(total=total, status=status, customer={"name": "Ana Ruiz", "email": "ana@mail.example"})
