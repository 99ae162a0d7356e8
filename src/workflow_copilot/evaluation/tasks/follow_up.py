"""Two turns in one chat, with nothing accepted between them."""

from workflow_copilot.evaluation.answer import Answer, require
from workflow_copilot.evaluation.scope import NEW_BLOCKS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import INVOICES, ONBOARDING, PRICES


@task(
    INVOICES,
    "Wait 12 seconds for the dashboard.",
    "Good. And send the email to ledger@harbor.example instead.",
    may_touch=("blocks.let_dashboard_load.wait_sec", "blocks.tell_accounts.recipients"),
)
def build_on(answer: Answer) -> None:
    answer.require_value("let_dashboard_load", "wait_sec", 12)
    answer.require_value("tell_accounts", "recipients", ["ledger@harbor.example"])


@task(
    PRICES,
    "Add a 2 second pause after each product page opens.",
    "Hmm, make that 8.",
    may_touch=NEW_BLOCKS,
)
def correct(answer: Answer) -> None:
    pauses = answer.new_blocks("wait")
    require(len(pauses) == 1, f"there are {len(pauses)} pauses, not one")
    answer.require_value(pauses[0].label, "wait_sec", 8)
    answer.walk().require_order(*["open_product", pauses[0].label, "read_price", "save_price"] * 2)


@task(
    ONBOARDING,
    "One of the waits is too short, it should be 40 seconds.",
    "I mean the one after the license. Actually, make it 50.",
    may_touch=("blocks.wait_for_license.wait_sec",),
)
def clarify(answer: Answer) -> None:
    answer.require_value("wait_for_license", "wait_sec", 50)
