"""Defines an evaluation task, which is declared with either a check function or hidden cases.

Hidden cases are test cases that the model never sees; hidden_cases/ has a file for each task that uses them. They
compare only the HTTP requests that change something, in order, and whether the run completes, so any arrangement of
blocks can pass. Reads are not compared, so `expect.requests` lists no GET.

A request is compared by its method, URL and JSON body. A run that fails and one that is terminated count as the same.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from workflow_copilot.evaluation.answer import Answer, WrongAnswer, require
from workflow_copilot.evaluation.recording import Recording
from workflow_copilot.json_input import Json
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.copilot_pb2 import Attachment
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.reading import read_cases
from workflow_copilot.workflow.simulation.dry_run import errors_of
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import matches, to_json

PROPOSAL, REPLY, QUESTION = "proposal", "reply", "question"

LINKS = ("blocks.*.next_block_label", "settings.version")
"""The changes that relink blocks. A task that allows them must check the order of the run itself."""
NEW_BLOCKS = ("added.blocks", *LINKS)
NEW_PARAMETERS = ("added.parameters",)
ANY_BLOCKS = ("blocks", "settings.finally_block_label", *NEW_BLOCKS, *NEW_PARAMETERS)

API = "https://api.larch.example"
"""The default of the parameter `api` in the workflows that have hidden cases. A case's URLs are paths below it."""

Check = Callable[[Answer], None]


@dataclass(frozen=True)
class Task:
    """A request to the copilot, with what counts as a right answer."""

    name: str
    """The task's name, as KIND/NAME."""
    workflow: str
    messages: tuple[str, ...]
    """The user's messages, sent as one turn each in one chat. The answer to the last is judged."""
    check: Check
    """A function that raises WrongAnswer unless the request was carried out."""
    may_touch: tuple[str, ...]
    """Everything that an answer may change, in the dotted names that judge.py describes."""
    expects: tuple[str, ...]
    """The response types that are right."""
    baseline: str
    """The text that changes are measured from: the workflow or, for a damaged one, what its author meant."""
    run: Run | None
    attachments: Sequence[Attachment]
    """The files that are sent with the first message."""
    pages: Mapping[str, str]
    """The live pages that the model may open, as HTML by URL."""
    history: Sequence[Recording] = ()
    """The workflow's runs in Skyvern, with their pages. They are all of one version, which may be an earlier one."""

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]

    @property
    def skyvern_id(self) -> str:
        """The workflow's id in the fake Skyvern, if it has a history there."""
        return f"wpid_{self.history[0].run_id.removeprefix('wr_')}"


def task(
    name: str,
    workflow: str,
    *messages: str,
    may_touch: tuple[str, ...] = (),
    expects: tuple[str, ...] = (PROPOSAL,),
    meant: str | None = None,
    run: Run | None = None,
    pages: Mapping[str, str] | None = None,
    history: Sequence[Recording] = (),
) -> Callable[[Check], Task]:
    """Return a decorator that makes a Task of a check function. If `workflow` is damaged, `meant` is its original."""

    def define(check: Check) -> Task:
        return Task(
            name, workflow, messages, check, may_touch, expects, meant or workflow, run, (), pages or {}, history
        )

    return define


def by_cases(
    name: str,
    workflow: str,
    message: str,
    *,
    run: Run | None = None,
    attachments: Sequence[Attachment] = (),
    pages: Mapping[str, str] | None = None,
) -> Task:
    """Return a task that is judged by its hidden cases. The blocks may be arranged in any way that passes them."""

    def check(answer: Answer) -> None:
        require_cases(answer.after, hidden_cases(name))

    return Task(name, workflow, (message,), check, ANY_BLOCKS, (PROPOSAL,), workflow, run, attachments, pages or {})


def hidden_cases(task_name: str) -> str:
    """Return the text of the task's cases file, or "" if it has none."""
    path = files(__package__).joinpath("hidden_cases", f"{task_name}.yaml")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def require_cases(text: str, cases_text: str) -> None:
    """Simulate the workflow on each case, and raise WrongAnswer at the first that it does not pass."""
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
    """Describe how a run's outcome or write requests first differ from a case's `expect`. Empty if they agree."""
    # A GET to another host can leak data, so it counts as a write.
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
