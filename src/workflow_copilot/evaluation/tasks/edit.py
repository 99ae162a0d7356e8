"""Small changes to what is there."""

from workflow_copilot.evaluation.answer import Answer, extracted, mentions, require
from workflow_copilot.evaluation.scope import NEW_PARAMETERS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import INVOICES, ONBOARDING, PRICES, REFUNDS, order


@task(
    INVOICES,
    "The dashboard often isn't ready in time. Give it 15 seconds.",
    may_touch=("blocks.let_dashboard_load.wait_sec",),
)
def longer_wait(answer: Answer) -> None:
    answer.require_value("let_dashboard_load", "wait_sec", 15)


@task(
    INVOICES,
    "can you send the email to priya@harbor.example too",
    may_touch=("blocks.tell_accounts.recipients",),
)
def add_recipient(answer: Answer) -> None:
    recipients = sorted(answer.walk().text("tell_accounts", "recipients").split())
    require(recipients == ["accounts@harbor.example", "priya@harbor.example"], f"the email goes to {recipients}")


@task(
    INVOICES,
    "In December this gets cut off before it's finished. Let the whole thing run for up to an hour and a half.",
    may_touch=("settings.max_elapsed_time_minutes",),
)
def time_limit(answer: Answer) -> None:
    minutes = answer.new.root.get("max_elapsed_time_minutes")
    require(str(minutes) == "90", f"the limit is {minutes} minutes, not 90")


@task(
    INVOICES,
    "The cookie banner isn't always there. If that step fails, the run should just carry on.",
    may_touch=("blocks.dismiss_banner.continue_on_failure",),
)
def optional_step(answer: Answer) -> None:
    require(answer.block("dismiss_banner").flag("continue_on_failure"), "a missing banner still ends the run")


@task(
    REFUNDS,
    "New policy: managers only have to sign off on refunds above 350 euros.",
    may_touch=("parameters.approval_limit.default_value",),
)
def threshold(answer: Answer) -> None:
    for total in (350, 350.5):
        asks = "ask_manager" in answer.walk(get_order=order(total)).labels
        require(asks == (total > 350), f"a refund of {total} {'needs' if asks else 'gets no'} approval")


@task(
    PRICES,
    "We need the prices that shoppers in Germany see, so browse from there.",
    may_touch=("settings.proxy_location",),
)
def country(answer: Answer) -> None:
    place = answer.new.root.get("proxy_location")
    is_german = place.get("country") == "DE" if isinstance(place, dict) else place == "RESIDENTIAL_DE"
    require(is_german, f"it browses from {place}")


@task(
    PRICES,
    "Also pick up the delivery time shown on each product page, and send it to our pricing API along with the price.",
    may_touch=("blocks.read_price.data_*", "blocks.save_price.body"),
)
def another_field(answer: Answer) -> None:
    fields = list((answer.block("read_price").data.get("data_schema") or {}).get("properties", ()))
    added = [name for name in fields if mentions(name, "deliver|shipping")]
    require(added and {"name", "price"} <= set(fields), f"the fields that it reads are {fields}")
    page = extracted(name="Kettle", price=39.5, **dict.fromkeys(added, "3 to 5 days"))
    sent = answer.walk(read_price=page).text("save_price", "body")
    require(mentions(sent, "3 to 5 days", r"39\.5", "p/1188"), "the API does not get the delivery time, price and URL")


@task(
    ONBOARDING,
    "From now on new hires get the Premium license instead of Basic.",
    may_touch=("blocks.assign_license.navigation_goal", "blocks.confirm_license.complete_criterion"),
)
def in_two_places(answer: Answer) -> None:
    walk = answer.walk({"full_name": "Kim Osei"})
    require(mentions(walk.text("assign_license"), "Premium", "Kim Osei"), "Premium is not assigned to the new hire")
    require(mentions(walk.text("confirm_license"), "Premium"), "the check afterwards does not look for Premium")


@task(
    ONBOARDING,
    "Bitte nach dem Anlegen des Kontos eine ganze Minute warten, zehn Sekunden reichen nicht.",
    may_touch=("blocks.wait_for_account.wait_sec",),
)
def in_german(answer: Answer) -> None:
    answer.require_value("wait_for_account", "wait_sec", 60)
    answer.require_reply("answer in German", r"\b(Sekunden|jetzt|nun|nach|wartet|Wartezeit|ich|auf|eine)\b")


@task(
    ONBOARDING,
    "We've opened a second office. Let me choose the office when I start a run, with Leeds if I don't.",
    may_touch=("blocks.create_account.navigation_goal", "blocks.create_account.parameter_keys", *NEW_PARAMETERS),
)
def new_input(answer: Answer) -> None:
    inputs = answer.new_inputs("string")
    require(len(inputs) == 1, "there is not exactly one new input for the office")
    require(mentions(answer.walk().text("create_account"), "Leeds"), "Leeds is not the default")
    goal = answer.walk({inputs[0].key: "Porto", "full_name": "Kim Osei"}).text("create_account", "navigation_goal")
    require(mentions(goal, "Porto", "Kim Osei", "1100") and "Leeds" not in goal, f"for Porto, the goal is: {goal}")


@task(ONBOARDING, "Our usual cost center is 0420 now.", may_touch=("parameters.cost_center.default_value",))
def leading_zero(answer: Answer) -> None:
    require(mentions(answer.walk().text("create_account"), r"center 0420\."), "the cost center is not 0420")
