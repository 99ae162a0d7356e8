"""Conditions. They are judged by where a dry run goes, not by how they are written."""

from workflow_copilot.evaluation.answer import Answer, require
from workflow_copilot.evaluation.scope import NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import (
    INVOICE_LIST,
    INVOICES,
    ONBOARDING,
    ONBOARDING_STEPS,
    REFUND_STEPS,
    REFUNDS,
    order,
)

_NEW_PATHS = ("blocks.needs_approval.branch_conditions", *NEW_BLOCKS, *NEW_PARAMETERS)


@task(
    INVOICES,
    "Only download the invoices that are still unpaid. The email can stay as it is.",
    may_touch=("blocks.each_invoice.loop_variable_reference", "blocks.each_invoice.complete_if_empty", *NEW_BLOCKS),
)
def filter_items(answer: Answer) -> None:
    walk = answer.walk(list_invoices=INVOICE_LIST)
    files = walk.text("download_pdf", "download_suffix").split()
    require(files == ["brightline-BL-7041", "brightline-BL-7045"], f"with BL-7042 paid, it downloads {files}")
    walk.require_order("list_invoices", "download_pdf", "download_pdf", "tell_accounts")


@task(
    REFUNDS,
    'We refunded someone twice last week. The shop API gives a status of "refunded" for those orders. '
    "In that case stop straight away, without bothering the manager.",
    may_touch=_NEW_PATHS,
)
def stop_early(answer: Answer) -> None:
    for total in (50, 500):
        walk = answer.walk(get_order=order(total, "refunded"))
        ran = walk.of("ask_manager", "sign_in", "issue_refund", "email_customer")
        require(not ran and not walk.failed, f"an order of {total} that was refunded does not stop the run cleanly")
    walk = answer.walk(get_order=order(50))
    walk.require_order("get_order", *REFUND_STEPS)
    require(not walk.of("ask_manager"), "a small refund now needs approval")
    answer.walk(get_order=order(500)).require_order("get_order", "ask_manager", *REFUND_STEPS)


@task(
    REFUNDS,
    "Refunds over 1000 euros should be approved by finance@fernhill.example instead of the manager.",
    may_touch=("blocks.ask_manager.recipients", *_NEW_PATHS),
)
def another_tier(answer: Answer) -> None:
    manager, finance = ["manager@fernhill.example"], ["finance@fernhill.example"]
    for total, wanted in ((50, []), (500, manager), (1000, manager), (1000.5, finance)):
        walk = answer.walk(get_order=order(total))
        approvals = walk.of_type("human_interaction")
        asked = [visit.text("recipients").strip() for visit in approvals]
        require(asked == wanted, f"for a refund of {total} it asks {asked}, not {wanted}")
        walk.require_order("get_order", *(visit.block.label for visit in approvals), *REFUND_STEPS)


@task(
    ONBOARDING,
    "Contractors don't get a license. Give me a yes/no switch for whether the person is a contractor, off by default, "
    "and skip everything to do with the license when it's on. IT should be told either way.",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
)
def on_a_switch(answer: Answer) -> None:
    switches = answer.new_inputs("boolean")
    require(len(switches) == 1, "there is not exactly one new yes/no input")
    answer.walk().require_order(*ONBOARDING_STEPS)
    walk = answer.walk({switches[0].key: True})
    walk.require_order(*ONBOARDING_STEPS[:4], "notify_it")
    require(not walk.of(*ONBOARDING_STEPS[4:-1]), "a contractor still gets some of the license's steps")
