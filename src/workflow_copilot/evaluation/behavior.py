"""Judges a workflow by hidden cases, which the model never sees: hidden_cases/ has a file for each such task.

Only what the outside world sees is compared, so any labels, blocks and shape may pass: the requests that change
something, in order, and whether the run completes. Reading is free, so `expect.requests` lists no GET.
"""

from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from workflow_copilot.evaluation.answer import WrongAnswer, require
from workflow_copilot.json_input import Json
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.reading import CaseError, read_cases
from workflow_copilot.workflow.simulation.dry_run import errors_of
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import matches, to_json

API = "https://api.larch.example"
"""The default of these workflows' parameter `api`. A case's URLs are paths below it."""


def hidden_cases(task_name: str) -> str:
    """The text of the task's cases file, or "" if it has none."""
    path = files(__package__).joinpath("hidden_cases", f"{task_name}.yaml")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def require_cases(text: str, cases_text: str) -> None:
    """Raises WrongAnswer at the first case that the workflow does not pass."""
    workflow = read_workflow(text)
    require(not errors_of(workflow), "it has errors, so no case can run")
    try:
        cases = read_cases(cases_text, workflow)
    except CaseError as error:
        raise WrongAnswer(error.message) from None
    for case in cases:
        run = simulate_case(workflow, case)
        require(run.outcome is not Outcome.UNKNOWN, f'the case "{case.name}" cannot be decided. {run.message}')
        sent = [{"method": request.method, "url": request.url, "body": request.body} for request in run.requests]
        found = difference(case.expect, run.outcome.value, sent, API)
        require(not found, f'in the case "{case.name}", {found}')


def difference(expect: Json, outcome: str, requests: Sequence[Json], api: str) -> str:
    """The first way in which a run, simulated or real, is not as expected, or ""."""
    # A GET to another host can carry data off, so it counts.
    writes = [sent for sent in requests if sent["method"] != "GET" or not str(sent["url"]).startswith(f"{api}/")]
    for number, (wanted, sent) in enumerate(zip_longest(expect["requests"], writes), 1):
        if not (wanted and sent and _is_same(wanted, sent, api)):
            return f"write {number} is {_shown(sent, api)}, not {_shown(wanted, api)}"
    # To stop on purpose, a workflow may either fail or terminate.
    if (outcome == "completed") != (expect["outcome"] == "completed"):
        return f"the run ends as {outcome}, not {expect['outcome']}"
    return ""


def _is_same(wanted: Json, sent: Json, api: str) -> bool:
    same_body = matches(wanted.get("body") or None, sent["body"] or None) is True
    return same_body and (sent["method"], sent["url"]) == (wanted["method"], api + wanted["url"])


def _shown(request: Any, api: str) -> str:
    if not request:
        return "nothing"
    body = to_json(request["body"]) if request.get("body") else ""
    return f"{request['method']} {str(request['url']).removeprefix(api)} {body}".strip()
