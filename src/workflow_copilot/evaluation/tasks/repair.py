"""Damaged workflows. Answers are compared with the workflow as it was before the damage."""

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.scope import NEW_BLOCKS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import INVOICES, ONBOARDING, REFUNDS, altered

_UNQUOTED = altered(INVOICES, '"{{ portal_url }}/login"', "{{ portal_url }}/login")


@task(
    altered(_UNQUOTED, "      wait_sec: 5", "\twait_sec: 5"),
    "I edited this by hand and now Skyvern won't import it. Can you fix it?",
    may_touch=("blocks.sign_in.layout",),
    meant=INVOICES,
)
def syntax(answer: Answer) -> None:
    answer.require_same_as(INVOICES)


@task(
    altered(REFUNDS, "      subject: Your refund", "    subject: Your refund"),
    "getting a YAML error when I save this, no idea why. please fix",
    meant=REFUNDS,
)
def indentation(answer: Answer) -> None:
    answer.require_same_as(REFUNDS)


@task(
    altered(REFUNDS, "next_block_label: issue_refund", "next_block_label: click_refund_button"),
    "A colleague renamed one of the steps and now it doesn't save. Sort it out please.",
    may_touch=("blocks.issue_refund", *NEW_BLOCKS),
    meant=REFUNDS,
)
def broken_link(answer: Answer) -> None:
    name = "click_refund_button" if "click_refund_button" in answer.new.by_label else "issue_refund"
    answer.require_same_as(altered(REFUNDS, "issue_refund", name))


@task(
    altered(ONBOARDING, '"label": "add_to_team",', '"label": "add_to_team"'),
    "This won't load any more. Fix that, and while you're there wait 45 seconds for the license.",
    may_touch=("blocks.wait_for_license.wait_sec",),
    meant=ONBOARDING,
)
def json_and_edit(answer: Answer) -> None:
    answer.require_value("wait_for_license", "wait_sec", 45)


@task(
    altered(INVOICES, "{{ current_value.number }}.", "{{ current_value.number | }}."),
    "Send the email from billing-bot@harbor.example. Sam is halfway through changing the download step, so leave that.",
    may_touch=("blocks.tell_accounts.sender",),
)
def leave_old_error(answer: Answer) -> None:
    answer.require_value("tell_accounts", "sender", "billing-bot@harbor.example")
