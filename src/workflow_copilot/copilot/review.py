"""Works out all that a proposal says of its text, and what in that should keep it from being accepted unseen."""

from workflow_copilot.copilot import drafts
from workflow_copilot.proof.cases import reports as case_reports
from workflow_copilot.proof.cases.saved import Fitted
from workflow_copilot.proof.replay import report
from workflow_copilot.proof.replay.trials import changed_page_code
from workflow_copilot.resources import Resources
from workflow_copilot.store import runs
from workflow_copilot.v1.activity_pb2 import RunStatus
from workflow_copilot.v1.diagnostic_pb2 import Severity
from workflow_copilot.v1.proposal_pb2 import HoldReason, Proposal, Verification
from workflow_copilot.v1.replay_pb2 import ReplayReport

MAX_BYTES = 2_600_000
"""Leaves room, in a client's default 4 MiB, for a paused turn's draft and some messages beside it."""
KEPT_WHEN_TRUNCATED = 50

_COMPUTED = ("unified_diff", "changes", "diagnostics", "risks", "replay", "cases_change", "hold_reasons", "truncated")


async def review(
    resources: Resources, organization: str, proposal: Proposal, replay: ReplayReport, cases: Fitted
) -> None:
    """Fill in the diff, findings, report and hold reasons of a proposal's two texts. Modifies `proposal` in place."""
    for name in _COMPUTED:
        proposal.ClearField(name)  # type: ignore[arg-type]
    texts = resources.text(organization, proposal.base_yaml), resources.text(organization, proposal.workflow_yaml)
    proposal.MergeFromString(await resources.workers.run(drafts.compare, *texts))
    if not report.is_empty(replay):
        proposal.replay.CopyFrom(replay)
    if cases.change.unified_diff:
        proposal.cases_change.CopyFrom(cases.change)

    page_code = await resources.workers.run(changed_page_code, *texts) if replay.stored_run_count else set()
    has_passed = proposal.verification == Verification.VERIFICATION_TEST_PASSED
    if page_code and has_passed:
        page_code -= await _blocks_that_ran(resources, organization, proposal.test_run_id)
    holds = {
        HoldReason.HOLD_REASON_OLD_ERRORS: any(d.severity == Severity.SEVERITY_ERROR for d in proposal.diagnostics),
        HoldReason.HOLD_REASON_GUESSED_REPAIR: any(repair.guessed for repair in proposal.repairs),
        HoldReason.HOLD_REASON_RISK: bool(proposal.risks),
        HoldReason.HOLD_REASON_TEST_FAILED: bool(proposal.test_failure),
        HoldReason.HOLD_REASON_BREAKS_PAST_RUNS: report.breaks_something(replay),
        HoldReason.HOLD_REASON_DOES_LESS: report.does_less(replay),
        HoldReason.HOLD_REASON_REPLAY_STOPPED: replay.stopped_early,
        HoldReason.HOLD_REASON_UNTRIED_PAGE_CODE: bool(page_code),
        HoldReason.HOLD_REASON_NO_EVIDENCE: bool(proposal.incident_id) and not (replay.fixed_count or has_passed),
    }
    proposal.hold_reasons.extend(reason for reason, applies in holds.items() if applies)
    _truncate(proposal)


def is_worse(merged: Proposal, shown: Proposal) -> bool:
    """Whether a proposal has a harm after a merge that the person who accepts it was not shown."""
    return not _harms(merged) <= _harms(shown)


def _harms(proposal: Proposal) -> set[object]:
    replay = proposal.replay
    return {
        *((run.run_id, run.verdict) for run in replay.runs if report.is_harmed(run)),
        *(case.name for case in replay.cases if case_reports.is_broken(case)),
        *((risk.kind, risk.host) for risk in proposal.risks),
        *([HoldReason.HOLD_REASON_REPLAY_STOPPED] if replay.stopped_early else []),
    }


async def _blocks_that_ran(resources: Resources, organization: str, run_id: str) -> set[str]:
    stored = await resources.database.read(runs.find, organization, run_id, whole=True)
    blocks = stored.run.blocks if stored else ()
    return {block.label for block in blocks if block.status == RunStatus.RUN_STATUS_COMPLETED}


def _truncate(proposal: Proposal) -> None:
    if proposal.ByteSize() <= MAX_BYTES:
        return
    proposal.truncated = True
    # What holds back auto-accept goes first, so that it is kept.
    proposal.diagnostics.sort(key=lambda diagnostic: diagnostic.severity != Severity.SEVERITY_ERROR)
    proposal.repairs.sort(key=lambda repair: not repair.guessed)
    for items in (proposal.diagnostics, proposal.repairs, proposal.risks):
        del items[KEPT_WHEN_TRUNCATED:]
    if proposal.HasField("replay"):
        del proposal.replay.runs[KEPT_WHEN_TRUNCATED:]
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("changes")
    if proposal.ByteSize() > MAX_BYTES:
        proposal.ClearField("unified_diff")
    if proposal.ByteSize() > MAX_BYTES and proposal.HasField("cases_change"):
        proposal.cases_change.ClearField("unified_diff")
