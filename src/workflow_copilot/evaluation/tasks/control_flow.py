"""Tasks about loops and branches, and tasks that build a whole workflow from nothing."""

from workflow_copilot.evaluation.answer import Answer, DryRun, Visit, extracted, mentions, require, responded
from workflow_copilot.evaluation.fixtures import (
    INVOICE_LIST,
    INVOICE_STEPS,
    INVOICES,
    ONBOARDING,
    ONBOARDING_STEPS,
    PRICES,
    REFUND_STEPS,
    REFUNDS,
    order,
)
from workflow_copilot.evaluation.task import NEW_BLOCKS, NEW_PARAMETERS, task

# loop: Loops.


@task(
    "loop/empty-list",
    INVOICES,
    "In a month with no invoices the run just stops and accounts never hear from us. They should still get the email.",
    may_touch=("blocks.each_invoice.complete_if_empty", *NEW_BLOCKS),
)
def empty_list(answer: Answer) -> None:
    answer.dry_run(list_invoices=extracted(invoices=[])).require_order(*INVOICE_STEPS[:-1], "tell_accounts")
    answer.dry_run(list_invoices=INVOICE_LIST).require_order(*["download_pdf"] * 3, "tell_accounts")


@task(
    "loop/skip-failures",
    PRICES,
    "One dead product page kills the whole run. If anything goes wrong with a product, skip it and do the next one.",
    may_touch=("blocks.*.next_loop_on_failure", "blocks.save_price.continue_on_failure"),
)
def skip_failures(answer: Answer) -> None:
    loop = answer.block("each_product")
    for block in loop.walk()[1:]:
        # After the last block, carrying on is the same as skipping.
        carries_on = block.label == "save_price" and block.flag("continue_on_failure")
        skips = loop.flag("next_loop_on_failure") or block.flag("next_loop_on_failure")
        require(skips or carries_on, f"a failure of {block.label} does not lead to the next product")


@task(
    "loop/add-inside", INVOICES, "The portal throttles us. Pause 3 seconds after each download.", may_touch=NEW_BLOCKS
)
def add_inside(answer: Answer) -> None:
    pauses = answer.new_blocks("wait")
    require(len(pauses) == 1, "there is not exactly one new pause")
    answer.require_value(pauses[0].label, "wait_sec", 3)
    passes = ["download_pdf", pauses[0].label] * 3
    answer.dry_run(list_invoices=INVOICE_LIST).require_order(*INVOICE_STEPS, *passes, "tell_accounts")


@task(
    "loop/over-a-list",
    ONBOARDING,
    "People can be in several teams now. I want to pass in a list of teams, and have them added to each one in turn.",
    may_touch=("blocks.add_to_team", "parameters.team", *NEW_BLOCKS, *NEW_PARAMETERS),
)
def over_a_list(answer: Answer) -> None:
    lists = [found.key for found in answer.new.parameters if found.text("workflow_parameter_type") == "json"]
    require(lists, "no input takes a list")
    run = answer.dry_run({lists[0]: ["Design", "Payroll"], "full_name": "Kim Osei"})
    passes = [visit for visit in run.visits if visit.block.loops and mentions(visit.text(), "Kim Osei")]
    teams = [[team for team in ("Design", "Payroll") if team in visit.text()] for visit in passes]
    require(teams == [["Design"], ["Payroll"]], "the new hire is not added to each team in turn")
    run.require_order(*ONBOARDING_STEPS[:3], *(visit.block.label for visit in passes), *ONBOARDING_STEPS[4:])


@task(
    "loop/until-done",
    INVOICES,
    'The invoice table only shows 20 rows, with a "Load more" button under it. '
    "Keep pressing that until it disappears, and only then read the list.",
    may_touch=("blocks.open_invoices", *NEW_BLOCKS),
)
def until_done(answer: Answer) -> None:
    run = answer.dry_run(list_invoices=INVOICE_LIST)
    run.require_order(*INVOICE_STEPS, "tell_accounts")
    between = run.visits[run.labels.index("open_invoices") : run.labels.index("list_invoices")]
    presses = [visit for visit in between if mentions(visit.text("navigation_goal", "prompt"), "load more")]
    require(presses, "nothing presses the button before the list is read")
    in_loop = any(loop.type == "while_loop" for visit in presses for loop in visit.block.loops)
    by_agent = any(v.block.type != "action" and mentions(v.text(), "until|no longer|gone|disappear") for v in presses)
    require(in_loop or by_agent, "the button is pressed only once")


# branch: Conditions. They are judged by where a dry run goes, not by how they are written.

_NEW_PATHS = ("blocks.needs_approval.branch_conditions", *NEW_BLOCKS, *NEW_PARAMETERS)


@task(
    "branch/filter-items",
    INVOICES,
    "Only download the invoices that are still unpaid. The email can stay as it is.",
    may_touch=("blocks.each_invoice.loop_variable_reference", "blocks.each_invoice.complete_if_empty", *NEW_BLOCKS),
)
def filter_items(answer: Answer) -> None:
    run = answer.dry_run(list_invoices=INVOICE_LIST)
    files = run.text("download_pdf", "download_suffix").split()
    require(files == ["brightline-BL-7041", "brightline-BL-7045"], f"with BL-7042 paid, it downloads {files}")
    run.require_order("list_invoices", "download_pdf", "download_pdf", "tell_accounts")


@task(
    "branch/stop-early",
    REFUNDS,
    'We refunded someone twice last week. The shop API gives a status of "refunded" for those orders. '
    "In that case stop straight away, without bothering the manager.",
    may_touch=_NEW_PATHS,
)
def stop_early(answer: Answer) -> None:
    for total in (50, 500):
        run = answer.dry_run(get_order=order(total, "refunded"))
        ran = run.of("ask_manager", "sign_in", "issue_refund", "email_customer")
        require(not ran and not run.failed, f"an order of {total} that was refunded does not stop the run cleanly")
    run = answer.dry_run(get_order=order(50))
    run.require_order("get_order", *REFUND_STEPS)
    require(not run.of("ask_manager"), "a small refund now needs approval")
    answer.dry_run(get_order=order(500)).require_order("get_order", "ask_manager", *REFUND_STEPS)


@task(
    "branch/another-tier",
    REFUNDS,
    "Refunds over 1000 euros should be approved by finance@fernhill.example instead of the manager.",
    may_touch=("blocks.ask_manager.recipients", *_NEW_PATHS),
)
def another_tier(answer: Answer) -> None:
    manager, finance = ["manager@fernhill.example"], ["finance@fernhill.example"]
    for total, wanted in ((50, []), (500, manager), (1000, manager), (1000.5, finance)):
        run = answer.dry_run(get_order=order(total))
        approvals = run.of_type("human_interaction")
        asked = [visit.text("recipients").strip() for visit in approvals]
        require(asked == wanted, f"for a refund of {total} it asks {asked}, not {wanted}")
        run.require_order("get_order", *(visit.block.label for visit in approvals), *REFUND_STEPS)


@task(
    "branch/on-a-switch",
    ONBOARDING,
    "Contractors don't get a license. Give me a yes/no switch for whether the person is a contractor, off by default, "
    "and skip everything to do with the license when it's on. IT should be told either way.",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
)
def on_a_switch(answer: Answer) -> None:
    switches = answer.new_inputs("boolean")
    require(len(switches) == 1, "there is not exactly one new yes/no input")
    answer.dry_run().require_order(*ONBOARDING_STEPS)
    run = answer.dry_run({switches[0].key: True})
    run.require_order(*ONBOARDING_STEPS[:4], "notify_it")
    require(not run.of(*ONBOARDING_STEPS[4:-1]), "a contractor still gets some of the license's steps")


# build: New workflows. The model may choose the labels and most block types.

_ANYTHING = ("*",)
_IN_BROWSER = ("navigation", "action", "task", "task_v2")


def _first_visit_to(run: DryRun, address: str) -> Visit:
    found = [visit for visit in run.visits if address in visit.text("url")]
    require(found, f"it never goes to {address}")
    return found[0]


@task(
    "build/scrape",
    "",
    "Make me a workflow that opens https://news.tidewater.example and gets the top five stories, "
    "with the headline and link of each.",
    may_touch=_ANYTHING,
)
def scrape(answer: Answer) -> None:
    run = answer.dry_run()
    start = run.visits.index(_first_visit_to(run, "news.tidewater.example"))
    readers = [visit for visit in run.visits[start:] if visit.text("data_extraction_goal")]
    require(readers, "nothing reads the page once it is open")
    require(mentions(readers[0].text(), r"\b(five|5)\b"), "it does not ask for five stories")
    fields = str(readers[0].block.data.get("data_schema"))
    require(mentions(fields, "headline|title", "link|url"), "the result has no fields for the headline and the link")


@task(
    "build/login-and-download",
    "",
    "I need to log in to https://my.northgas.example (saved login cred_640118), download the statement for a month "
    "that I'll give each time, and then email facilities@alder.example, from robot@alder.example, to say it's done.",
    may_touch=_ANYTHING,
)
def login_and_download(answer: Answer) -> None:
    asked_for = [found.key for found in answer.new_inputs("string") if not found.text("default_value")]
    run = answer.dry_run(dict.fromkeys(asked_for, "2026-03"))
    _first_visit_to(run, "my.northgas.example")
    steps = run.of_type("login", "file_download", "send_email")
    types = [visit.block.type for visit in steps]
    require(types == ["login", "file_download", "send_email"], f"it runs {types}, not a login, a download and an email")
    login, _, email = steps
    require(answer.logins_of(login.block) == ["cred_640118"], "it does not sign in with cred_640118")
    goals = "".join(visit.text("navigation_goal") for visit in run.visits)
    require("2026-03" in goals, "the month that is given is not used to find the statement")
    require(email.text("recipients") == "facilities@alder.example", "the email goes to someone else")


@task(
    "build/form-for-each",
    "",
    'GET https://crm.alder.example/api/leads returns {"leads": [{"name": ..., "email": ...}]}. For every lead, fill in '
    "and submit the sign-up form at https://events.expo.example/register. Some days there are no leads, that's fine.",
    may_touch=_ANYTHING,
)
def form_for_each(answer: Answer) -> None:
    fetch = _first_visit_to(answer.dry_run(), "crm.alder.example/api/leads").block
    require(fetch.type == "http_request", "the API is not called with a request")
    leads = [{"name": "Ida Berg", "email": "ida@one.example"}, {"name": "Tom Roy", "email": "tom@two.example"}]
    run = answer.dry_run(None, **{fetch.label: responded(leads=leads)})
    goals = "\n".join(visit.text() for visit in run.of_type(*_IN_BROWSER))
    require(mentions(goals, *(value for lead in leads for value in lead.values())), "not every lead is filled in")
    opened = [visit for visit in run.visits if "events.expo.example/register" in visit.text("url")]
    require(len(opened) >= len(leads), "the form is not opened anew for each lead")
    loops = answer.dry_run(None, **{fetch.label: responded(leads=[])}).of_type("for_loop")
    require(all(loop.block.flag("complete_if_empty") for loop in loops), "a day with no leads ends the run early")


@task(
    "build/alert",
    "",
    'New workflow: call https://api.coldstore.example/freezers/4, which answers like {"celsius": -19.5}. If it is '
    "warmer than -15, email oncall@alder.example from robot@alder.example with the temperature. Otherwise do nothing.",
    may_touch=_ANYTHING,
)
def alert(answer: Answer) -> None:
    fetch = _first_visit_to(answer.dry_run(), "api.coldstore.example/freezers/4").block
    for celsius in (-19.5, -15, -12.5):
        run = answer.dry_run(None, **{fetch.label: responded(celsius=celsius)})
        emails = run.of_type("send_email")
        require(len(emails) == (celsius > -15), f"at {celsius} degrees it sends {len(emails)} emails")
        require(not run.failed, f"at {celsius} degrees the run fails")
    require(emails[0].text("recipients") == "oncall@alder.example", "the email goes to someone else")
    require("-12.5" in emails[0].text("subject", "body"), "the email does not give the temperature")
