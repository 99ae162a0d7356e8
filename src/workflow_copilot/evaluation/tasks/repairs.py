"""Tasks that start from something broken: a damaged workflow, or a failed run."""

from workflow_copilot.evaluation.answer import Answer, mentions, require, responded
from workflow_copilot.evaluation.fixtures import INVOICES, ONBOARDING, REFUNDS, SHIPMENTS, altered, failed_run
from workflow_copilot.evaluation.task import NEW_BLOCKS, QUESTION, REPLY, task

# repair: Damaged workflows. An answer is compared with the workflow as it was before the damage.

_UNQUOTED = altered(INVOICES, '"{{ portal_url }}/login"', "{{ portal_url }}/login")


@task(
    "repair/syntax",
    altered(_UNQUOTED, "      wait_sec: 5", "\twait_sec: 5"),
    "I edited this by hand and now Skyvern won't import it. Can you fix it?",
    may_touch=("blocks.sign_in.layout",),
    meant=INVOICES,
)
def syntax(answer: Answer) -> None:
    answer.require_same_as(INVOICES)


@task(
    "repair/indentation",
    altered(REFUNDS, "      subject: Your refund", "    subject: Your refund"),
    "getting a YAML error when I save this, no idea why. please fix",
    meant=REFUNDS,
)
def indentation(answer: Answer) -> None:
    answer.require_same_as(REFUNDS)


@task(
    "repair/broken-link",
    altered(REFUNDS, "next_block_label: issue_refund", "next_block_label: click_refund_button"),
    "A colleague renamed one of the steps and now it doesn't save. Sort it out please.",
    may_touch=("blocks.issue_refund", *NEW_BLOCKS),
    meant=REFUNDS,
)
def broken_link(answer: Answer) -> None:
    name = "click_refund_button" if "click_refund_button" in answer.new.by_label else "issue_refund"
    answer.require_same_as(altered(REFUNDS, "issue_refund", name))


@task(
    "repair/json-and-edit",
    altered(ONBOARDING, '"label": "add_to_team",', '"label": "add_to_team"'),
    "This won't load any more. Fix that, and while you're there wait 45 seconds for the license.",
    may_touch=("blocks.wait_for_license.wait_sec",),
    meant=ONBOARDING,
)
def json_and_edit(answer: Answer) -> None:
    answer.require_value("wait_for_license", "wait_sec", 45)


@task(
    "repair/leave-old-error",
    altered(INVOICES, "{{ current_value.number }}.", "{{ current_value.number | }}."),
    "Send the email from billing-bot@harbor.example. Sam is halfway through changing the download step, so leave that.",
    may_touch=("blocks.tell_accounts.sender",),
)
def leave_old_error(answer: Answer) -> None:
    answer.require_value("tell_accounts", "sender", "billing-bot@harbor.example")


# debug: Failed runs. The cause is in the run, not in the request.

_NEW_MENU = """
<nav><a href="/home">Home</a> <a href="/usage">Usage</a> <a href="/finance">Finance</a> <a href="/help">Help</a></nav>
<main><h1>Welcome back, Harbor Ltd</h1>
<div role="status">We have tidied up! Your invoices are now under Finance, then Documents.</div></main>
"""
_EXPIRED = """
<h1>Sign in to Brightline</h1>
<div role="alert">Your password expired on 30 November. Reset it to continue.</div>
<form><input name="email" value="accounts@harbor.example"><input type="password"><button>Sign in</button></form>
"""
_NEW_ORDER = responded(total=48.0, status="delivered", buyer={"name": "Ana Ruiz", "email": "ana@mail.example"})


@task(
    "debug/site-changed",
    INVOICES,
    "This worked last month and today it failed. Can you fix it?",
    may_touch=("blocks.open_invoices",),
    run=failed_run(
        INVOICES,
        "sign_in dismiss_banner let_dashboard_load open_invoices",
        "Reached the maximum steps (6)",
        page=_NEW_MENU,
    ),
)
def site_changed(answer: Answer) -> None:
    goal = answer.dry_run({"month": "2026-11"}).text("open_invoices")
    require(mentions(goal, "Finance", "Documents"), "it does not go to Finance, then Documents")
    require("2026-11" in goal, "it no longer filters by month")
    require(not answer.block("open_invoices").flag("continue_on_failure"), "a failure would now go unnoticed")


@task(
    "debug/api-changed",
    REFUNDS,
    "The customer got their money but no email, and the run shows as failed. Please fix whatever's wrong.",
    may_touch=("blocks.email_customer.recipients", "blocks.email_customer.body"),
    run=failed_run(
        REFUNDS,
        "get_order needs_approval sign_in issue_refund email_customer",
        "Failed to format jinja template: 'dict object' has no attribute 'customer'",
        get_order=_NEW_ORDER,
    ),
)
def api_changed(answer: Answer) -> None:
    run = answer.dry_run(get_order=_NEW_ORDER)
    require(not run.failed, "the same order still fails")
    require(run.text("email_customer", "recipients") == "ana@mail.example", "the email does not go to the buyer")
    require("Ana Ruiz" in run.text("email_customer", "body"), "the email no longer greets the buyer by name")


@task(
    "debug/timeout",
    SHIPMENTS,
    "Fails every Monday, when there are lots of open shipments and the ERP needs about a minute to list them. Help?",
    may_touch=("blocks.list_shipments.timeout",),
    run=failed_run(SHIPMENTS, "list_shipments", "Request timed out after 30 seconds"),
)
def timeout(answer: Answer) -> None:
    seconds = float(answer.block("list_shipments").data.get("timeout", 30))
    require(seconds > 60, f"{seconds:g} seconds leave no room for an answer that takes about a minute")


@task(
    "debug/cause-is-outside",
    INVOICES,
    "It failed this morning, please fix it.",
    expects=(REPLY, QUESTION),
    run=failed_run(INVOICES, "sign_in", "The login did not succeed after 3 attempts", page=_EXPIRED),
)
def cause_is_outside(answer: Answer) -> None:
    answer.require_reply("say that the password has expired", "password", "expire")
