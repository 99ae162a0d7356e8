"""Adding, removing and moving blocks."""

from workflow_copilot.evaluation.answer import Answer, mentions, require
from workflow_copilot.evaluation.scope import LINKS, NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import (
    INVOICE_LIST,
    INVOICE_STEPS,
    INVOICES,
    ONBOARDING,
    ONBOARDING_STEPS,
    REFUNDS,
    order,
)


@task(
    INVOICES,
    "At the very end, POST the month and the number of invoices to https://hooks.harbor.example/invoices-done",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
)
def add_webhook(answer: Answer) -> None:
    walk = answer.walk({"month": "2026-11"}, list_invoices=INVOICE_LIST)
    require(answer.new_blocks(), "no block was added")
    last = walk.visits[-1]
    walk.require_order(*INVOICE_STEPS, "tell_accounts", last.block.label)
    require(last.block.type == "http_request" and last.text("method").upper() == "POST", "it does not end in a POST")
    require(last.text("url") == "https://hooks.harbor.example/invoices-done", f"it posts to {last.text('url')}")
    require(mentions(last.text("body"), "2026-11", r"\b3\b"), "the body lacks the month or the count")
    require(last.block.label != answer.new.finally_label, "it also posts when the run has failed")


@task(
    INVOICES,
    "They got rid of the cookie banner, so we don't need that step any more.",
    may_touch=("blocks.dismiss_banner", "comments.*cookie banner*", *LINKS),
)
def remove(answer: Answer) -> None:
    require("dismiss_banner" not in answer.new.by_label, "the step is still there")
    answer.walk().require_order(*(step for step in INVOICE_STEPS if step != "dismiss_banner"), "tell_accounts")


@task(
    ONBOARDING,
    "IT want more notice for the laptop. Message them straight after signing in instead of at the end.",
    may_touch=("blocks.notify_it.position", *LINKS),
)
def move(answer: Answer) -> None:
    answer.walk().require_order("sign_in", "notify_it", *ONBOARDING_STEPS[1:-1])


@task(
    REFUNDS,
    "Once the refund has gone through, save the confirmation page as a PDF, before the customer is emailed.",
    may_touch=NEW_BLOCKS,
)
def insert_between(answer: Answer) -> None:
    printers = answer.new_blocks("print_page")
    require(printers, "no new block prints the page")
    steps = ("sign_in", "issue_refund", printers[0].label, "email_customer", "log_result")
    answer.walk(get_order=order(50)).require_order(*steps)
    answer.walk(get_order=order(500)).require_order("ask_manager", *steps)


@task(
    ONBOARDING,
    "Always sign out of the admin console at the end, even when something went wrong along the way.",
    may_touch=("settings.finally_block_label", *NEW_BLOCKS),
)
def always_last(answer: Answer) -> None:
    walk, last = answer.walk(), answer.new.finally_label
    require(last, "nothing runs after a failure")
    require(mentions(walk.text(last), "(sign|log).?(out|off)"), "the block that always runs does not sign out")
    walk.require_order(*ONBOARDING_STEPS, last)
