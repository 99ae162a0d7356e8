"""Writes a real run as a test case, without its secrets. It renders users' templates, so call it in a worker."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from workflow_copilot.proof.replay.record import (
    TRUNCATED,
    CannotReplay,
    Execution,
    executions_of,
    outcome_of,
    parameters_of,
    run_variables,
)
from workflow_copilot.proof.replay.responses import BaselineWorld
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.secrets.redact import REDACTED, SKYVERNS_MASK, Redactor
from workflow_copilot.workflow.simulation.cases.case import read_route
from workflow_copilot.workflow.simulation.cases.editing import cases_text
from workflow_copilot.workflow.simulation.cases.fingerprints import Fingerprints
from workflow_copilot.workflow.simulation.cases.reading import ENDINGS, is_a_failure
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import Unknown, map_leaves
from workflow_copilot.workflow.simulation.variables import GIVEN_BROWSER
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Response, Result, Status
from workflow_copilot.workflow.wording import either

REASON_CHARS = 300

_AS_IN_THE_RUN = "as in the run"
_MASK = re.compile(f"{REDACTED}|{SKYVERNS_MASK.pattern}")
_COMPUTED = LOOP_TYPES | {"conditional", "code", "wait", "terminate"}
_READS_HEADERS = re.compile(r"""[._"']headers\b(?!["']?\s*:)""")


def as_case(run: Run, text: WorkflowText, name: str, *, as_it_ran: bool, that_ran: WorkflowText | None = None) -> str:
    """Write a cases file with one case, which is `case_data`. Raises CannotReplay."""
    return cases_text([case_data(run, text, name, as_it_ran=as_it_ran, that_ran=that_ran)])


def case_data(
    run: Run,
    text: WorkflowText,
    name: str,
    *,
    as_it_ran: bool,
    that_ran: WorkflowText | None = None,
    secrets: Iterable[str] = (),
) -> dict[str, Any]:
    """Write a case with the run's inputs and responses, without these `secrets` or its own. Raises CannotReplay.

    The case expects the recorded path and requests if the run completed, or if `as_it_ran`. Otherwise it expects the
    run to complete, and so fails until the workflow is fixed. Its results that a fix may alter then apply only
    `until_changed`, counting from the text `that_ran` if that is known, since `text` may have the fix already.
    """
    outcome = outcome_of(run)
    awaits_fix = not as_it_ran and outcome not in (Outcome.COMPLETED, Outcome.CANCELLED)
    writer = _CaseWriter(run, text, (that_ran or text) if awaits_fix else None, secrets)
    expect = {"outcome": "completed"} if awaits_fix else writer.as_it_ran(outcome)
    case = {"name": name, "description": f"From the run {run.run_id}, which {outcome.value}."}
    # The record has only the last attempt, so a case that ends as it did must not be run again.
    once = {"retries": False} if not awaits_fix and _is_retried(text, outcome) else {}
    parts = case | writer.inputs() | once | writer.answers() | {"expect": expect}
    return {key: value for key, value in parts.items() if value or key in once}


def _is_retried(text: WorkflowText, outcome: Outcome) -> bool:
    policy = text.workflow.definition.data.get("retry_policy") or {}
    return any(rule["status"] == outcome.value for rule in policy.get("retry_on", ()))


class _CaseWriter:
    def __init__(self, run: Run, text: WorkflowText, to_be_fixed: WorkflowText | None, secrets: Iterable[str]) -> None:
        self._fingerprint = to_be_fixed and cache(partial(_fingerprint, text, to_be_fixed))
        self._run, self._text, self._workflow = run, text.text, text.workflow
        self._redactor = RunRedactor.of_whole_run(run, Redactor(text.secrets.redactor.values.union(secrets)))
        self._executions = executions_of(run, self._workflow)
        self._parameters = parameters_of(run, self._workflow)
        if missing := {one.label for one in self._executions} - self._workflow.by_label.keys():
            raise CannotReplay(f"The workflow has no block {either(sorted(missing))}; use the text that ran.")
        self._world = world = BaselineWorld(self._workflow, self._executions)
        values = run_variables(run) | self._parameters
        simulation = world.follow(lambda browser: simulate(self._workflow, world, browser | values, retries=False))
        # A block that fails before it acts takes no mock, so one written for it would go to the next pass.
        self._failed_unasked = {
            number
            for number, (step, execution) in enumerate(zip(simulation.steps, self._executions, strict=False))
            if (step.label, step.status) == (execution.label, execution.status)
            and step.status is not Status.COMPLETED
            and number not in world.keys.by_step
        }

    def inputs(self) -> dict[str, Any]:
        variables = run_variables(self._run)
        today = variables.pop("current_date", "")
        given = json.loads(self._run.inputs_json or "{}")
        parameters = {key: value for key, value in self._parameters.items() if given.get(key) is not None}
        needed = {name: value for name, value in variables.items() if name in self._text or name in GIVEN_BROWSER}
        parameters |= {name: value for name, value in needed.items() if name not in self._workflow.by_key}
        return {
            "parameters": self._redact(parameters) | dict.fromkeys(self._world.browser, _AS_IN_THE_RUN),
            "today": today,
        }

    def answers(self) -> dict[str, Any]:
        """Write the case's mocks, `http` and `blocks`. A request is mocked by URL if possible, to survive a rename."""
        executions = [one for number, one in enumerate(self._executions) if number not in self._failed_unasked]
        routes = [self._route(execution) for execution in executions]
        by_label = {one.label for one, route in zip(executions, routes, strict=True) if not route}
        http, blocks = defaultdict(list), defaultdict(list)
        for execution, route in zip(executions, routes, strict=True):
            if execution.label not in by_label:
                answer = self._answer(execution.response())
                http[route].append(self._until_changed(execution.label, answer) if is_a_failure(answer) else answer)
            elif self._workflow.by_label[execution.label].type not in _COMPUTED:
                blocks[execution.label].append(self._result(execution.result(execution.output)))
        # Branches, loops and code need a recorded result only where the simulator cannot compute them.
        for exchange in self._world.exchanges:
            if self._workflow.by_label[exchange.label].type in _COMPUTED and isinstance(exchange.answer, Result):
                blocks[exchange.label].append(self._result(exchange.answer))
        results = {label: [self._until_changed(label, one) for one in listed] for label, listed in blocks.items()}
        return {"http": _shortened(http), "blocks": _shortened(results)}

    def _until_changed(self, label: str, mock: dict[str, Any]) -> dict[str, Any]:
        return mock | {"until_changed": self._fingerprint(label, is_a_failure(mock))} if self._fingerprint else mock

    def as_it_ran(self, outcome: Outcome) -> dict[str, Any]:
        expect: dict[str, Any] = {"outcome": outcome.value, "path": [one.label for one in self._executions]}
        senders = [one for one in self._executions if self._workflow.by_label[one.label].type == "http_request"]
        requests = [self._request(execution) for execution in senders]
        if requests and all(requests):  # Of one that failed with no answer, the record does not say if it was sent.
            expect["requests"] = requests
        return expect

    def _request(self, execution: Execution) -> dict[str, Any]:
        """Return the parts of an execution's request that hold no secret."""
        sent = _sent(execution)
        if sent.get("method") == "GET":
            sent.pop("body", None)
        without_secret = {key: value for key, value in sent.items() if self._redact(value) == value}
        return {
            key: value for key, value in without_secret.items() if value is not None and not _MASK.search(str(value))
        }

    def _route(self, execution: Execution) -> str:
        """Return a request's key under `http`, such as "GET /orders", or "" if it has none or it holds a secret."""
        sent = _sent(execution) if self._workflow.by_label[execution.label].type == "http_request" else {}
        if not isinstance(sent.get("url"), str) or "method" not in sent:
            return ""
        try:
            url = urlsplit(self._redactor.text(sent["url"]))
            query = [pair for pair in parse_qsl(url.query, keep_blank_values=True) if not _MASK.search("=".join(pair))]
            route = f"{sent['method']} {url.path or '/'}" + (f"?{urlencode(sorted(query))}" if query else "")
            read_route(route)
        except ValueError:
            return ""
        return "" if _MASK.search(route) or not url.netloc else route

    def _answer(self, answer: Response | Result) -> dict[str, Any]:
        if isinstance(answer, Result):
            return {"fails": self._reason(answer)}
        parts = {"status": answer.status, "body": answer.body}
        parts |= {"headers": answer.headers} if _READS_HEADERS.search(self._text) else {}
        return {key: self._redact(value) for key, value in parts.items() if _is_known(value)}

    def _result(self, result: Result) -> dict[str, Any]:
        parts = {"output": self._redact(result.output)} if _is_known(result.output) else {}
        if result.status is not Status.COMPLETED:
            parts[next(key for key, status in ENDINGS.items() if status is result.status)] = self._reason(result)
        return parts

    def _reason(self, result: Result) -> str:
        return self._redactor.show(result.reason, REASON_CHARS) or _AS_IN_THE_RUN

    def _redact(self, value: Any) -> Any:
        return self._redactor.data(map_leaves(value, _without_unknown))


def _fingerprint(text: WorkflowText, that_ran: WorkflowText, label: str, has_failed: bool) -> str:
    """Return a block's fingerprint in the text that ran. A file that differs only by its placeholders stands for it."""

    def in_text(one: WorkflowText) -> str:
        workflow = one.workflow_or_empty
        block = workflow.by_label.get(label)
        return Fingerprints(workflow).of(block, has_failed=has_failed) if block else ""

    return in_text(text if in_text(that_ran.masked) in ("", in_text(text.masked)) else that_ran)


def _sent(execution: Execution) -> dict[str, Any]:
    output = execution.output if isinstance(execution.output, dict) else {}
    sent = {key: output[f"request_{key}"] for key in ("method", "url", "body") if f"request_{key}" in output}
    sent |= {"method": str(sent["method"]).upper()} if "method" in sent else {}
    return {key: map_leaves(value, _without_unknown) for key, value in sent.items()}


def _without_unknown(leaf: Any) -> Any:
    if isinstance(leaf, Unknown) and not leaf.is_secret:
        raise CannotReplay(f"It cannot be written down whole: {TRUNCATED}.")
    return REDACTED if isinstance(leaf, Unknown) else leaf


def _is_known(value: Any) -> bool:
    return value is not NO_OUTPUT and not isinstance(value, Unknown)


def _shortened(answers: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Drop the repeats at the end of each list of mocks, since the last repeats anyway, and unwrap a list of one."""
    for listed in answers.values():
        while len(listed) > 1 and listed[-1] == listed[-2]:
            listed.pop()
    return {key: listed if len(listed) > 1 else listed[0] for key, listed in answers.items()}
