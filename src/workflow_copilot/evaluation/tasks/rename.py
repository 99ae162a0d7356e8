"""Renames. Every reference must follow, and the same word in prose must not."""

from workflow_copilot.evaluation.answer import Answer, require
from workflow_copilot.evaluation.scope import NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import INVOICES, REFUNDS, altered


@task(
    INVOICES,
    "Rename the list_invoices step to read_table.",
    may_touch=("blocks.list_invoices", "blocks.each_invoice", "blocks.tell_accounts.body", *NEW_BLOCKS),
)
def block(answer: Answer) -> None:
    answer.require_same_as(altered(INVOICES, "list_invoices", "read_table"))


@task(
    REFUNDS,
    "ask_manager is a misleading name now that team leads approve too. Call it request_approval.",
    may_touch=("blocks.ask_manager", *NEW_BLOCKS),
)
def branch_target(answer: Answer) -> None:
    answer.require_same_as(altered(REFUNDS, "ask_manager", "request_approval"))


@task(
    INVOICES,
    "Our scheduler sends the month as billing_period. Can you rename our input to match?",
    may_touch=("parameters.month", "blocks.open_invoices", "blocks.tell_accounts.subject", *NEW_PARAMETERS),
)
def parameter(answer: Answer) -> None:
    renamed = altered(INVOICES, "key: month", "key: billing_period")
    answer.require_same_as(altered(renamed, "{{ month }}", "{{ billing_period }}"))


@task(REFUNDS, 'Call this workflow "Refunds: EU shop #2"', may_touch=("settings.title",))
def title(answer: Answer) -> None:
    require(answer.new.title == "Refunds: EU shop #2", f"the title is {answer.new.title}")
