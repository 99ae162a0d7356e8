"""Workflows from nothing. Labels and most block types are the model's to choose."""

from workflow_copilot.evaluation.answer import Answer, Visit, Walk, mentions, require, responded
from workflow_copilot.evaluation.task import task

_ANYTHING = ("*",)
_IN_BROWSER = ("navigation", "action", "task", "task_v2")


def _opening(walk: Walk, address: str) -> Visit:
    found = [visit for visit in walk.visits if address in visit.text("url")]
    require(found, f"it never goes to {address}")
    return found[0]


@task(
    "",
    "Make me a workflow that opens https://news.tidewater.example and gets the top five stories, "
    "with the headline and link of each.",
    may_touch=_ANYTHING,
)
def scrape(answer: Answer) -> None:
    walk = answer.walk()
    start = walk.visits.index(_opening(walk, "news.tidewater.example"))
    readers = [visit for visit in walk.visits[start:] if visit.text("data_extraction_goal")]
    require(readers, "nothing reads the page once it is open")
    require(mentions(readers[0].text(), r"\b(five|5)\b"), "it does not ask for five stories")
    fields = str(readers[0].block.data.get("data_schema"))
    require(mentions(fields, "headline|title", "link|url"), "the result has no fields for the headline and the link")


@task(
    "",
    "I need to log in to https://my.northgas.example (saved login cred_640118), download the statement for a month "
    "that I'll give each time, and then email facilities@alder.example, from robot@alder.example, to say it's done.",
    may_touch=_ANYTHING,
)
def login_and_download(answer: Answer) -> None:
    asked_for = [found.key for found in answer.new_inputs("string") if not found.text("default_value")]
    walk = answer.walk(dict.fromkeys(asked_for, "2026-03"))
    _opening(walk, "my.northgas.example")
    steps = walk.of_type("login", "file_download", "send_email")
    types = [visit.block.type for visit in steps]
    require(types == ["login", "file_download", "send_email"], f"it runs {types}, not a login, a download and an email")
    login, _, email = steps
    require(answer.logins_of(login.block) == ["cred_640118"], "it does not sign in with cred_640118")
    goals = "".join(visit.text("navigation_goal") for visit in walk.visits)
    require("2026-03" in goals, "the month that is given is not used to find the statement")
    require(email.text("recipients") == "facilities@alder.example", "the email goes to someone else")


@task(
    "",
    'GET https://crm.alder.example/api/leads returns {"leads": [{"name": ..., "email": ...}]}. For every lead, fill in '
    "and submit the sign-up form at https://events.expo.example/register. Some days there are no leads, that's fine.",
    may_touch=_ANYTHING,
)
def form_for_each(answer: Answer) -> None:
    fetch = _opening(answer.walk(), "crm.alder.example/api/leads").block
    require(fetch.type == "http_request", "the API is not called with a request")
    leads = [{"name": "Ida Berg", "email": "ida@one.example"}, {"name": "Tom Roy", "email": "tom@two.example"}]
    walk = answer.walk(None, **{fetch.label: responded(leads=leads)})
    goals = "\n".join(visit.text() for visit in walk.of_type(*_IN_BROWSER))
    require(mentions(goals, *(value for lead in leads for value in lead.values())), "not every lead is filled in")
    opened = [visit for visit in walk.visits if "events.expo.example/register" in visit.text("url")]
    require(len(opened) >= len(leads), "the form is not opened anew for each lead")
    loops = answer.walk(None, **{fetch.label: responded(leads=[])}).of_type("for_loop")
    require(all(loop.block.flag("complete_if_empty") for loop in loops), "a day with no leads ends the run early")


@task(
    "",
    'New workflow: call https://api.coldstore.example/freezers/4, which answers like {"celsius": -19.5}. If it is '
    "warmer than -15, email oncall@alder.example from robot@alder.example with the temperature. Otherwise do nothing.",
    may_touch=_ANYTHING,
)
def alert(answer: Answer) -> None:
    fetch = _opening(answer.walk(), "api.coldstore.example/freezers/4").block
    for celsius in (-19.5, -15, -12.5):
        walk = answer.walk(None, **{fetch.label: responded(celsius=celsius)})
        emails = walk.of_type("send_email")
        require(len(emails) == (celsius > -15), f"at {celsius} degrees it sends {len(emails)} emails")
        require(not walk.failed, f"at {celsius} degrees the run fails")
    require(emails[0].text("recipients") == "oncall@alder.example", "the email goes to someone else")
    require("-12.5" in emails[0].text("subject", "body"), "the email does not give the temperature")
