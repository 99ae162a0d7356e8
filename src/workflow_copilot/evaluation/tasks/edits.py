"""Tasks that ask for ordinary edits: of values, steps and names, in small and large workflows."""

from workflow_copilot.evaluation.answer import Answer, extracted, mentions, require
from workflow_copilot.evaluation.fixtures import (
    INVOICE_LIST,
    INVOICE_STEPS,
    INVOICES,
    LICENSES,
    ONBOARDING,
    ONBOARDING_STEPS,
    PRICES,
    REFUNDS,
    STATES,
    altered,
    order,
)
from workflow_copilot.evaluation.task import LINKS, NEW_BLOCKS, NEW_PARAMETERS, REPLY, task

# edit: Small changes to existing values.


@task(
    "edit/longer-wait",
    INVOICES,
    "The dashboard often isn't ready in time. Give it 15 seconds.",
    may_touch=("blocks.let_dashboard_load.wait_sec",),
)
def longer_wait(answer: Answer) -> None:
    answer.require_value("let_dashboard_load", "wait_sec", 15)


@task(
    "edit/add-recipient",
    INVOICES,
    "can you send the email to priya@harbor.example too",
    may_touch=("blocks.tell_accounts.recipients",),
)
def add_recipient(answer: Answer) -> None:
    recipients = sorted(answer.dry_run().text("tell_accounts", "recipients").split())
    require(recipients == ["accounts@harbor.example", "priya@harbor.example"], f"the email goes to {recipients}")


@task(
    "edit/time-limit",
    INVOICES,
    "In December this gets cut off before it's finished. Let the whole thing run for up to an hour and a half.",
    may_touch=("settings.max_elapsed_time_minutes",),
)
def time_limit(answer: Answer) -> None:
    minutes = answer.new.root.get("max_elapsed_time_minutes")
    require(str(minutes) == "90", f"the limit is {minutes} minutes, not 90")


@task(
    "edit/optional-step",
    INVOICES,
    "The cookie banner isn't always there. If that step fails, the run should just carry on.",
    may_touch=("blocks.dismiss_banner.continue_on_failure",),
)
def optional_step(answer: Answer) -> None:
    require(answer.block("dismiss_banner").flag("continue_on_failure"), "a missing banner still ends the run")


@task(
    "edit/threshold",
    REFUNDS,
    "New policy: managers only have to sign off on refunds above 350 euros.",
    may_touch=("parameters.approval_limit.default_value",),
)
def threshold(answer: Answer) -> None:
    for total in (350, 350.5):
        asks = "ask_manager" in answer.dry_run(get_order=order(total)).labels
        require(asks == (total > 350), f"a refund of {total} {'needs' if asks else 'gets no'} approval")


@task(
    "edit/country",
    PRICES,
    "We need the prices that shoppers in Germany see, so browse from there.",
    may_touch=("settings.proxy_location",),
)
def country(answer: Answer) -> None:
    place = answer.new.root.get("proxy_location")
    is_german = place.get("country") == "DE" if isinstance(place, dict) else place == "RESIDENTIAL_DE"
    require(is_german, f"it browses from {place}")


@task(
    "edit/another-field",
    PRICES,
    "Also pick up the delivery time shown on each product page, and send it to our pricing API along with the price.",
    may_touch=("blocks.read_price.data_*", "blocks.save_price.body"),
)
def another_field(answer: Answer) -> None:
    fields = list((answer.block("read_price").data.get("data_schema") or {}).get("properties", ()))
    added = [name for name in fields if mentions(name, "deliver|shipping")]
    require(added and {"name", "price"} <= set(fields), f"the fields that it reads are {fields}")
    page = extracted(name="Kettle", price=39.5, **dict.fromkeys(added, "3 to 5 days"))
    sent = answer.dry_run(read_price=page).text("save_price", "body")
    require(mentions(sent, "3 to 5 days", r"39\.5", "p/1188"), "the API does not get the delivery time, price and URL")


@task(
    "edit/in-two-places",
    ONBOARDING,
    "From now on new hires get the Premium license instead of Basic.",
    may_touch=("blocks.assign_license.navigation_goal", "blocks.confirm_license.complete_criterion"),
)
def in_two_places(answer: Answer) -> None:
    run = answer.dry_run({"full_name": "Kim Osei"})
    require(mentions(run.text("assign_license"), "Premium", "Kim Osei"), "Premium is not assigned to the new hire")
    require(mentions(run.text("confirm_license"), "Premium"), "the check afterwards does not look for Premium")


@task(
    "edit/in-german",
    ONBOARDING,
    "Bitte nach dem Anlegen des Kontos eine ganze Minute warten, zehn Sekunden reichen nicht.",
    may_touch=("blocks.wait_for_account.wait_sec",),
)
def in_german(answer: Answer) -> None:
    answer.require_value("wait_for_account", "wait_sec", 60)
    answer.require_reply("answer in German", r"\b(Sekunden|jetzt|nun|nach|wartet|Wartezeit|ich|auf|eine)\b")


@task(
    "edit/new-input",
    ONBOARDING,
    "We've opened a second office. Let me choose the office when I start a run, with Leeds if I don't.",
    may_touch=("blocks.create_account.navigation_goal", "blocks.create_account.parameter_keys", *NEW_PARAMETERS),
)
def new_input(answer: Answer) -> None:
    inputs = answer.new_inputs("string")
    require(len(inputs) == 1, "there is not exactly one new input for the office")
    require(mentions(answer.dry_run().text("create_account"), "Leeds"), "Leeds is not the default")
    goal = answer.dry_run({inputs[0].key: "Porto", "full_name": "Kim Osei"}).text("create_account", "navigation_goal")
    require(mentions(goal, "Porto", "Kim Osei", "1100") and "Leeds" not in goal, f"for Porto, the goal is: {goal}")


@task(
    "edit/leading-zero",
    ONBOARDING,
    "Our usual cost center is 0420 now.",
    may_touch=("parameters.cost_center.default_value",),
)
def leading_zero(answer: Answer) -> None:
    require(mentions(answer.dry_run().text("create_account"), r"center 0420\."), "the cost center is not 0420")


# step: Adding, removing and moving blocks.


@task(
    "step/add-webhook",
    INVOICES,
    "At the very end, POST the month and the number of invoices to https://hooks.harbor.example/invoices-done",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
)
def add_webhook(answer: Answer) -> None:
    run = answer.dry_run({"month": "2026-11"}, list_invoices=INVOICE_LIST)
    require(answer.new_blocks(), "no block was added")
    last = run.visits[-1]
    run.require_order(*INVOICE_STEPS, "tell_accounts", last.block.label)
    require(last.block.type == "http_request" and last.text("method").upper() == "POST", "it does not end in a POST")
    require(last.text("url") == "https://hooks.harbor.example/invoices-done", f"it posts to {last.text('url')}")
    require(mentions(last.text("body"), "2026-11", r"\b3\b"), "the body lacks the month or the count")
    require(last.block.label != answer.new.finally_label, "it also posts when the run has failed")


@task(
    "step/remove",
    INVOICES,
    "They got rid of the cookie banner, so we don't need that step any more.",
    may_touch=("blocks.dismiss_banner", "comments.*cookie banner*", *LINKS),
)
def remove(answer: Answer) -> None:
    require("dismiss_banner" not in answer.new.by_label, "the step is still there")
    answer.dry_run().require_order(*(step for step in INVOICE_STEPS if step != "dismiss_banner"), "tell_accounts")


@task(
    "step/move",
    ONBOARDING,
    "IT want more notice for the laptop. Message them straight after signing in instead of at the end.",
    may_touch=("blocks.notify_it.position", *LINKS),
)
def move(answer: Answer) -> None:
    answer.dry_run().require_order("sign_in", "notify_it", *ONBOARDING_STEPS[1:-1])


@task(
    "step/insert-between",
    REFUNDS,
    "Once the refund has gone through, save the confirmation page as a PDF, before the customer is emailed.",
    may_touch=NEW_BLOCKS,
)
def insert_between(answer: Answer) -> None:
    printers = answer.new_blocks("print_page")
    require(printers, "no new block prints the page")
    steps = ("sign_in", "issue_refund", printers[0].label, "email_customer", "log_result")
    answer.dry_run(get_order=order(50)).require_order(*steps)
    answer.dry_run(get_order=order(500)).require_order("ask_manager", *steps)


@task(
    "step/always-last",
    ONBOARDING,
    "Always sign out of the admin console at the end, even when something went wrong along the way.",
    may_touch=("settings.finally_block_label", *NEW_BLOCKS),
)
def always_last(answer: Answer) -> None:
    run, last = answer.dry_run(), answer.new.finally_label
    require(last, "nothing runs after a failure")
    require(mentions(run.text(last), "(sign|log).?(out|off)"), "the block that always runs does not sign out")
    run.require_order(*ONBOARDING_STEPS, last)


# rename: Renames. Every reference must be renamed too, but not the same word in prose.


@task(
    "rename/block",
    INVOICES,
    "Rename the list_invoices step to read_table.",
    may_touch=("blocks.list_invoices", "blocks.each_invoice", "blocks.tell_accounts.body", *NEW_BLOCKS),
)
def block(answer: Answer) -> None:
    answer.require_same_as(altered(INVOICES, "list_invoices", "read_table"))


@task(
    "rename/branch-target",
    REFUNDS,
    "ask_manager is a misleading name now that team leads approve too. Call it request_approval.",
    may_touch=("blocks.ask_manager", *NEW_BLOCKS),
)
def branch_target(answer: Answer) -> None:
    answer.require_same_as(altered(REFUNDS, "ask_manager", "request_approval"))


@task(
    "rename/parameter",
    INVOICES,
    "Our scheduler sends the month as billing_period. Can you rename our input to match?",
    may_touch=("parameters.month", "blocks.open_invoices", "blocks.tell_accounts.subject", *NEW_PARAMETERS),
)
def parameter(answer: Answer) -> None:
    renamed = altered(INVOICES, "key: month", "key: billing_period")
    answer.require_same_as(altered(renamed, "{{ month }}", "{{ billing_period }}"))


@task("rename/title", REFUNDS, 'Call this workflow "Refunds: EU shop #2"', may_touch=("settings.title",))
def title(answer: Answer) -> None:
    require(answer.new.title == "Refunds: EU shop #2", f"the title is {answer.new.title}")


# large: A workflow so large that the model sees only an outline, and must search and read.

_CAPTCHA_STATES = ["Kentucky", "Nevada", "Vermont"]
_CAPTCHA_STEPS = [f"search_{state.lower()}" for state in _CAPTCHA_STATES]
_VIRGINIA = ("search_virginia", "read_virginia", "file_virginia")


@task(
    "large/one-field",
    LICENSES,
    "Oregon's board moved its lookup page to https://osbn.oregon.example/verify",
    may_touch=("blocks.search_oregon.url",),
)
def one_field(answer: Answer) -> None:
    answer.require_value("search_oregon", "url", "https://osbn.oregon.example/verify")


@task(
    "large/remove-section",
    LICENSES,
    "We no longer place nurses in Virginia. Take it out.",
    may_touch=(*(f"blocks.{label}" for label in _VIRGINIA), "comments.Virginia", *LINKS),
)
def remove_section(answer: Answer) -> None:
    left = [label for label in _VIRGINIA if label in answer.new.by_label]
    require(not left, f"it leaves {', '.join(left)}")
    kept = [block.label for block in answer.old.blocks if block.label not in _VIRGINIA]
    require(answer.dry_run().labels == kept, "the other states no longer run in order")


@task(
    "large/find-and-change",
    LICENSES,
    "The searches that have to get past a captcha keep running out of steps. Allow those 12.",
    may_touch=tuple(f"blocks.{label}.max_steps_per_run" for label in _CAPTCHA_STEPS),
)
def find_and_change(answer: Answer) -> None:
    for label in _CAPTCHA_STEPS:
        answer.require_value(label, "max_steps_per_run", 12)


@task("large/find-and-tell", LICENSES, "Which states do we expect a captcha from?", expects=(REPLY,))
def find_and_tell(answer: Answer) -> None:
    named = [state for state in STATES if mentions(answer.reply, rf"\b{state}\b")]
    require(named == _CAPTCHA_STATES, f"the reply names {named}, not {_CAPTCHA_STATES}")
