"""Checks rules on real runs in the service: a run that arrives, and the stored runs when a rule is new."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from workflow_copilot.errors import ServiceError
from workflow_copilot.proof.batches import run_in_batches
from workflow_copilot.proof.rules.parsed import rules_in
from workflow_copilot.proof.rules.recorded import broken_rules, surely_kept
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, runs, workflows
from workflow_copilot.store.database import T
from workflow_copilot.telemetry import log
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import Anomaly, Run, RunStatus
from workflow_copilot.v1.cases_pb2 import BrokenRule
from workflow_copilot.workers.pool import MEMORY_BYTES
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.rules import Rule, may_have_rules

RUN_SECONDS = 20
MAX_BYTES = 8 << 20
"""How much of the stored runs is read to try a new rule."""

_Question = Callable[[Run, tuple[Rule, ...], WorkflowText, list[WorkflowText]], T]
_StoredRun = tuple[bytes, WorkflowText]
"""A serialized Run, with the text that ran or one that stands in for it."""


async def check_run(resources: Resources, organization: str, run: Run) -> list[Anomaly]:
    """Find the saved rules that a completed run breaks. A check that fails finds none, so that the run is not lost."""
    return await _ask(broken_rules, resources, organization, run) or []


async def keeps_rules(resources: Resources, organization: str, run: Run) -> bool:
    """Tell whether a completed run is shown to keep the saved rules. A check that fails shows nothing."""
    return bool(await _ask(surely_kept, resources, organization, run))


async def _ask(question: _Question[T], resources: Resources, organization: str, run: Run) -> T | None:
    """Answer a question about a run and the saved rules in a worker, or return None if that fails."""

    async def read(tx: Tx) -> tuple[workflows.SavedCases, list[str]]:
        saved = await workflows.get_cases(tx, organization, run.workflow_id)
        if (ran := await workflows.text_that_ran(tx, organization, run)) is not None:
            return saved, [ran]
        return saved, [saved.workflow_yaml, *sorted(await workflows.texts_quoted_by(tx, organization, run))]

    saved, candidates = await resources.database.read(read)
    cases, written_for, *texts = (
        resources.text(organization, text) for text in (saved.yaml, saved.workflow_yaml, *candidates)
    )
    try:
        return await resources.workers.run_capped(
            _answer, question, run, cases, written_for, texts, seconds=RUN_SECONDS, memory_bytes=MEMORY_BYTES
        )
    except ServiceError:  # The service is busy or stopping, and the run will be sent again.
        raise
    except Exception as error:
        log.warning("a run's rules could not be checked", run_id=run.run_id, error=type(error).__name__)
        return None


def _answer(
    question: _Question[T], run: Run, cases: WorkflowText, written_for: WorkflowText, texts: list[WorkflowText]
) -> T:
    return question(run, rules_in(cases), written_for, texts)


async def read_rules(resources: Resources, organization: str, cases_yaml: str) -> tuple[Rule, ...]:
    if not may_have_rules(cases_yaml):
        return ()
    return await resources.workers.run(rules_in, resources.text(organization, cases_yaml))


async def broken_by_past_runs(
    resources: Resources, organization: str, workflow_id: str, text: str, cases_yaml: str, earlier_yaml: str = ""
) -> list[BrokenRule]:
    """Try the rules of `cases_yaml`, which is written for `text`, on stored runs. Those of `earlier_yaml` are known."""
    known = {(rule.name, rule.after, rule.that) for rule in await read_rules(resources, organization, earlier_yaml)}
    given = await read_rules(resources, organization, cases_yaml)
    if not (rules := tuple(rule for rule in given if (rule.name, rule.after, rule.that) not in known)):
        return []
    settings, read = resources.settings, resources.database.read
    run_ids, _ = await read(runs.choose_for_replay, organization, workflow_id, settings.replay_runs)
    found = await read(runs.read_for_replay, organization, run_ids, MAX_BYTES)
    stored = [(run.body, resources.text(organization, run.text or text)) for run in found if run]
    job = partial(_check_each, rules, resources.text(organization, text))
    results, _ = await run_in_batches(
        resources.workers, job, stored, lambda *_: None, seconds=settings.replay_seconds, item_seconds=RUN_SECONDS
    )
    checked, broken = [run for run in results if run is not None], dict[str, BrokenRule]()
    for run in checked:
        for anomaly in run.anomalies:
            first = BrokenRule(name=anomaly.rule, run_id=run.run_id, reason=anomaly.description)
            rule = broken.setdefault(anomaly.rule, first)
            rule.run_count, rule.checked_count = rule.run_count + 1, len(checked)
    return list(broken.values())


def _check_each(
    rules: tuple[Rule, ...], written_for: WorkflowText, stored: list[_StoredRun], _deadline: float
) -> Iterator[Run | None]:
    """Yield each completed run as only its id and the rules that it breaks, and None for any other."""
    for body, text in stored:
        run, found = Run.FromString(body), None
        if run.status == RunStatus.RUN_STATUS_COMPLETED:
            with suppress(RecursionError):  # A client can record data that is nested too deeply.
                found = Run(run_id=run.run_id, anomalies=broken_rules(run, rules, written_for, [text]))
        yield found


def past_runs_line(rule: BrokenRule) -> str:
    count = f"{rule.run_count:,} of {plural(rule.checked_count, 'past run')}"
    return f"{rule.reason.removesuffix('.')}, in {count}, such as {rule.run_id}."
