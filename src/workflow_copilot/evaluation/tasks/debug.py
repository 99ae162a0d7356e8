"""Failed runs. The cause is in the run, not in the request."""

from workflow_copilot.evaluation.answer import Answer, mentions, require, responded
from workflow_copilot.evaluation.sample_runs import failed_run
from workflow_copilot.evaluation.task import QUESTION, REPLY, task
from workflow_copilot.evaluation.workflows import INVOICES, REFUNDS, SHIPMENTS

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
    goal = answer.walk({"month": "2026-11"}).text("open_invoices")
    require(mentions(goal, "Finance", "Documents"), "it does not go to Finance, then Documents")
    require("2026-11" in goal, "it no longer filters by month")
    require(not answer.block("open_invoices").flag("continue_on_failure"), "a failure would now go unnoticed")


@task(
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
    walk = answer.walk(get_order=_NEW_ORDER)
    require(not walk.failed, "the same order still fails")
    require(walk.text("email_customer", "recipients") == "ana@mail.example", "the email does not go to the buyer")
    require("Ana Ruiz" in walk.text("email_customer", "body"), "the email no longer greets the buyer by name")


@task(
    SHIPMENTS,
    "Fails every Monday, when there are lots of open shipments and the ERP needs about a minute to list them. Help?",
    may_touch=("blocks.list_shipments.timeout",),
    run=failed_run(SHIPMENTS, "list_shipments", "Request timed out after 30 seconds"),
)
def timeout(answer: Answer) -> None:
    seconds = float(answer.block("list_shipments").data.get("timeout", 30))
    require(seconds > 60, f"{seconds:g} seconds leave no room for an answer that takes about a minute")


@task(
    INVOICES,
    "It failed this morning, please fix it.",
    expects=(REPLY, QUESTION),
    run=failed_run(INVOICES, "sign_in", "The login did not succeed after 3 attempts", page=_EXPIRED),
)
def cause_is_outside(answer: Answer) -> None:
    answer.require_reply("say that the password has expired", "password", "expire")
