"""Makes, accepts and rejects proposals. Nothing else in a chat changes a stored workflow.

A proposal's diff, risks and replay report are computed from its old and new texts, never taken from the model. So are
its hold reasons, which keep auto-accept from storing it. After a merge, all of these are computed again.
"""

from google.protobuf.json_format import ParseDict

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import cached_scripts, draft_jobs
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.errors import ServiceError
from workflow_copilot.proof import report, savings
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases
from workflow_copilot.proof.fix_evidence import has_evidence
from workflow_copilot.proof.pages.old_cases import with_old_cases_changed
from workflow_copilot.proof.prover import replay_runs
from workflow_copilot.proof.replay.trials import changed_page_code
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, case_pages, chats, proposals, runs, turns, workflows
from workflow_copilot.store.database import new_id, now_micros, timestamp
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.activity_pb2 import RunStatus
from workflow_copilot.v1.copilot_pb2 import AcceptProposalResponse, Chat
from workflow_copilot.v1.diagnostic_pb2 import Repair, Severity
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import ChatChange
from workflow_copilot.v1.proposal_pb2 import HoldReason, Proposal, ProposalState, Saving, Verification
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.page_names import pages_named_in

ACCEPTED, REJECTED = ProposalState.PROPOSAL_STATE_ACCEPTED, ProposalState.PROPOSAL_STATE_REJECTED
PENDING = ProposalState.PROPOSAL_STATE_PENDING
UNATTENDED, WORSE = HoldReason.HOLD_REASON_UNATTENDED, HoldReason.HOLD_REASON_WORSE_AFTER_MERGE

MAX_BYTES = 2_600_000
"""The largest proposal. It leaves room, in a client's default limit of 4 MiB, for a draft and some messages."""
KEPT_WHEN_TRUNCATED = 50
_COMPUTED = (
    "unified_diff",
    "changes",
    "diagnostics",
    "risks",
    "dropped_scripts",
    "replay",
    "cases_change",
    "saving",
    "hold_reasons",
    "truncated",
)


async def build(
    resources: Resources,
    turn: TurnRow,
    checkpoint: Checkpoint,
    replay: ReplayReport,
    cases: RebasedCases,
    saving: Saving | None,
) -> Proposal:
    """Make the proposal of a turn's draft. It is not stored until `offer`."""
    draft, base, test = checkpoint.draft, checkpoint.draft.base, checkpoint.draft.test
    proposal = Proposal(
        proposal_id=new_id("prop"),
        state=PENDING,
        workflow_id=base.workflow_id,
        chat_id=turn.chat_id,
        turn_id=turn.id,
        create_time=timestamp(now_micros()),
        base_version=base.version,
        base_yaml=base.yaml,
        workflow_yaml=draft.text,
        repairs=[
            Repair(rule=r.rule, message=r.message, guessed=r.guessed, line=r.line, block_label=r.block_label)
            for r in draft.repairs
        ],
        verification=Verification.VERIFICATION_CHECKED,
        run_warnings=checkpoint.request.warnings_to_wire(),
        incident_id=checkpoint.incident_id,
    )
    if test and test.failure:
        proposal.verification = Verification.VERIFICATION_TEST_FAILED
        proposal.test_run_id, proposal.test_failure = test.run_id, test.failure.error
    elif test and test.partial:
        proposal.verification = Verification.VERIFICATION_PARTIAL_TEST_PASSED
        # It may have left out the very block that failed in an earlier turn.
        proposal.test_run_id, proposal.test_failure = test.run_id, draft.inherited_test_failure
        ParseDict(test.partial, proposal.partial_test, ignore_unknown_fields=True)
    elif test:
        proposal.verification = Verification.VERIFICATION_TEST_PASSED
        proposal.test_run_id = test.run_id
    else:
        proposal.test_failure = draft.inherited_test_failure
    await _review(resources, turn.organization, proposal, replay, cases, saving)
    return proposal


async def offer(tx: Tx, organization: str, chat: Chat, proposal: Proposal, checkpoint: Checkpoint) -> None:
    """Store a new proposal, and auto-accept it if that is on and there is no hold reason. Modifies it in place."""
    unattended = checkpoint.request.unattended or checkpoint.draft.inherits_drafted_fix
    if chat.auto_accept or unattended:
        is_stale = await _is_stale(tx, organization, proposal, lock=True)
        version_cap = await workflows.version_cap_if_reached(tx, organization)
        holds = {
            UNATTENDED: unattended,
            HoldReason.HOLD_REASON_UNSAVED_CHANGES: checkpoint.draft.base.unsaved,
            HoldReason.HOLD_REASON_STALE_BASE: is_stale,
            HoldReason.HOLD_REASON_TOO_MANY_VERSIONS: version_cap is not None,
        }
        proposal.hold_reasons[:] = [*(reason for reason, applies in holds.items() if applies), *proposal.hold_reasons]
    else:
        proposal.ClearField("hold_reasons")
    await proposals.add(tx, organization, proposal, checkpoint.request.author)
    if chat.auto_accept and not proposal.hold_reasons:
        origin = Workflow(source=VersionSource.VERSION_SOURCE_AUTO_ACCEPT)
        await _store_version(tx, organization, proposal, origin, checkpoint.request.author)


async def accept(
    resources: Resources, caller: Caller, proposal_id: str, auto_accept: bool | None, merge: bool
) -> AcceptProposalResponse:
    """Store a proposal as the workflow's next version. Accepting it again returns the same version.

    With `merge`, a proposal that was made from an older version is merged into the latest. If the merged text breaks a
    run or a case, or has a risk, that the proposal did not, then it replaces the proposal's text and MERGE_CONFLICT is
    raised.
    """
    shown = await resources.database.read(proposals.get, caller.org, proposal_id)
    is_merged = merge and shown.state == PENDING and await resources.database.read(_is_stale, caller.org, shown)
    merged = await _reviewed_again(resources, caller, shown, merge=True) if is_merged else None
    # A repeat of a refused call is refused too, since its caller has not seen the merged text either.
    is_worse = merge and (WORSE in shown.hold_reasons or (merged is not None and _is_worse(merged, shown)))

    async def write(tx: Tx) -> AcceptProposalResponse:
        proposal = await _lock_for_decision(tx, caller, proposal_id, ACCEPTED, None if is_worse else auto_accept)
        if proposal.state == ACCEPTED:
            workflow = await workflows.get(tx, caller.org, proposal.workflow_id, proposal.accepted_version)
            return AcceptProposalResponse(workflow=workflow, proposal=proposal)
        if proposal.base_version != shown.base_version:  # Another call has merged it meanwhile.
            raise workflows.stale_version_error(shown.workflow_id, shown.base_version, proposal.base_version)
        if merged:
            proposal.CopyFrom(merged)
            proposal.hold_reasons[:] = [*merged.hold_reasons, WORSE] if is_worse else shown.hold_reasons
            await proposals.rebase(tx, proposal)
        if is_worse:
            if merged:
                chat = Chat(chat_id=shown.chat_id, workflow_id=shown.workflow_id)
                change = ChatChange.CHAT_CHANGE_PROPOSAL_MERGED
                await chats.log_change(tx, caller.org, chat, change, caller.author, shown.turn_id)
            return AcceptProposalResponse(proposal=proposal)
        note = f"Merged with version {proposal.base_version}" if proposal.base_version != shown.base_version else ""
        origin = Workflow(source=VersionSource.VERSION_SOURCE_ACCEPT, note=note)
        workflow = await _store_version(tx, caller.org, proposal, origin, caller.author)
        return AcceptProposalResponse(workflow=workflow, proposal=proposal)

    response = await resources.database.write(write)
    if not response.HasField("workflow"):
        raise _worse_after_merge(shown, response.proposal)
    return response


async def preview(resources: Resources, caller: Caller, proposal_id: str, merge: bool) -> Proposal:
    """Return the proposal as `accept` would store it, checked again on the current runs and cases. Stores nothing."""
    proposal = await resources.database.read(proposals.get, caller.org, proposal_id)
    return await _reviewed_again(resources, caller, proposal, merge=merge) if proposal.state == PENDING else proposal


async def reject(tx: Tx, caller: Caller, proposal_id: str, auto_accept: bool | None) -> None:
    if (await _lock_for_decision(tx, caller, proposal_id, REJECTED, auto_accept)).state != REJECTED:
        await proposals.decide(tx, proposal_id, REJECTED, caller.author)


async def _store_version(tx: Tx, organization: str, proposal: Proposal, origin: Workflow, author: Author) -> Workflow:
    workflow_id, change = proposal.workflow_id, proposal.cases_change
    origin.actor, origin.proposal_id = author.actor, proposal.proposal_id
    workflow = await workflows.add_version(
        tx, organization, workflow_id, proposal.base_version, proposal.workflow_yaml, origin, author
    )
    auto = origin.source == VersionSource.VERSION_SOURCE_AUTO_ACCEPT
    proposal.MergeFrom(await proposals.decide(tx, proposal.proposal_id, ACCEPTED, author, workflow.version, auto))
    if change.yaml:
        await workflows.put_cases(tx, organization, workflow_id, change.base_revision, change.yaml, author)
        await case_pages.save(tx, organization, workflow_id, pages_named_in(change.yaml), {})
    return workflow


async def _lock_for_decision(
    tx: Tx, caller: Caller, proposal_id: str, wanted: ProposalState.ValueType, auto_accept: bool | None
) -> Proposal:
    """Lock a proposal's chat, set its `auto_accept`, and return the proposal so that it can be accepted or rejected.

    Raises ServiceError unless the proposal is already in the `wanted` state, or is pending with no turn building on it.
    """
    chat = await chats.get(tx, caller.org, (await proposals.get(tx, caller.org, proposal_id)).chat_id, lock=True)
    proposal = await proposals.get(tx, caller.org, proposal_id)
    if proposal.state == PENDING:
        turn = await turns.get(tx, caller.org, chat.latest_turn_id)
        if turn.is_open and turn.base_proposal_id == proposal_id:
            raise turn_in_progress(turn, "is building on this proposal")
    elif proposal.state != wanted:
        state = proposals.state_name(proposal.state)
        reason = ErrorReason.ERROR_REASON_PROPOSAL_NOT_PENDING
        raise ServiceError(reason, f"Proposal {proposal_id!r} was {state}", proposal_id=proposal_id, state=state)
    await chats.update(tx, caller.org, chat.chat, caller.author, auto_accept=auto_accept)
    return proposal


def turn_in_progress(turn: TurnRow, clash: str) -> ServiceError:
    """Return the error for a call that must wait for a running or paused turn. `clash` says what the turn is doing."""
    remedy = "answer it with ResumeTurn" if turn.state == "paused" else "wait for it"
    message = f"Turn {turn.id!r} {clash}: {remedy}, or cancel it"
    return ServiceError(ErrorReason.ERROR_REASON_TURN_IN_PROGRESS, message, turn_id=turn.id, state=turn.state)


async def _is_stale(tx: Tx, organization: str, proposal: Proposal, *, lock: bool = False) -> bool:
    """Whether the workflow, or the cases that the proposal changes, were written after it was made."""
    if await workflows.latest_version(tx, organization, proposal.workflow_id, lock=lock) != proposal.base_version:
        return True
    revision = await workflows.cases_revision(tx, organization, proposal.workflow_id)
    return proposal.HasField("cases_change") and revision != proposal.cases_change.base_revision


async def _reviewed_again(resources: Resources, caller: Caller, shown: Proposal, *, merge: bool) -> Proposal:
    """Return a copy of a proposal with its diff, replay and holds computed anew, on the latest version and cases.

    If the workflow has a newer version, the proposal is merged into it. Without `merge`, that raises STALE_VERSION.
    """
    proposal, workflow_id = Proposal(), shown.workflow_id
    proposal.CopyFrom(shown)
    latest = await resources.database.read(workflows.get, caller.org, workflow_id)
    if latest.version != shown.base_version:
        if not merge:
            raise workflows.stale_version_error(workflow_id, shown.base_version, latest.version)
        proposal.base_version, proposal.base_yaml = latest.version, latest.yaml
        proposal.workflow_yaml = await _merged_text(resources, caller, shown, latest)
    if proposal.workflow_yaml != shown.workflow_yaml:  # The merged text is not the one that was tested.
        proposal.verification, proposal.test_run_id = Verification.VERIFICATION_CHECKED, ""
        proposal.ClearField("partial_test")
    text, base, change = proposal.workflow_yaml, proposal.base_yaml, shown.cases_change
    try:
        cases = await WorkflowCases(resources, caller.org, workflow_id).rebase(base, text, change.added_yaml)
    except CaseError as error:
        revision = await resources.database.read(workflows.cases_revision, caller.org, workflow_id)
        raise workflows.stale_cases_error(workflow_id, change.base_revision, revision, error.message) from None
    replay = await replay_runs(
        resources, caller.org, workflow_id, text, base, rebased=cases, incident_id=shown.incident_id
    )
    saving = await savings.find_saving(resources, caller.org, workflow_id, base, text, replay)
    await _review(resources, caller.org, proposal, replay, cases, saving)
    if UNATTENDED in shown.hold_reasons:
        proposal.hold_reasons.insert(0, UNATTENDED)
    return proposal


async def _merged_text(resources: Resources, caller: Caller, proposal: Proposal, latest: Workflow) -> str:
    if latest.yaml == proposal.base_yaml:  # The editor has only saved what the proposal was made from.
        return proposal.workflow_yaml
    base = await resources.database.read(workflows.get, caller.org, proposal.workflow_id, proposal.base_version)
    texts = resources.text(caller.org, latest.yaml), base.yaml, proposal.workflow_yaml
    merged, problem = await resources.workers.run(draft_jobs.merge_checked, *texts)
    if problem:
        raise workflows.stale_version_error(latest.workflow_id, base.version, latest.version, problem)
    return merged


def _worse_after_merge(shown: Proposal, merged: Proposal) -> ServiceError:
    found = merged.risks[0].message if merged.risks else f"Its replay: {merged.replay.summary}"
    return ServiceError(
        ErrorReason.ERROR_REASON_MERGE_CONFLICT,
        f"Merged with version {merged.base_version}, the proposal is worse than it showed, so it was not accepted. It "
        f"now holds the merged text: read it, and accept it without merge if that is meant. {found}",
        workflow_id=merged.workflow_id,
        base_version=shown.base_version,
        latest_version=merged.base_version,
        proposal_id=merged.proposal_id,
    )


async def _review(
    resources: Resources,
    organization: str,
    proposal: Proposal,
    replay: ReplayReport,
    cases: RebasedCases,
    saving: Saving | None,
) -> None:
    """Compute a proposal's diff, diagnostics, risks and hold reasons, and attach the other results, all in place."""
    for name in _COMPUTED:
        proposal.ClearField(name)  # type: ignore[arg-type]
    texts = resources.text(organization, proposal.base_yaml), resources.text(organization, proposal.workflow_yaml)
    proposal.MergeFromString(await resources.workers.run(draft_jobs.compare, *texts))
    base, draft = proposal.base_yaml, proposal.workflow_yaml
    if dropped := await cached_scripts.find_dropped(resources, organization, proposal.workflow_id, base, draft):
        proposal.dropped_scripts.CopyFrom(dropped)
    if not report.is_empty(replay):
        proposal.replay.CopyFrom(replay)
    saved = WorkflowCases(resources, organization, proposal.workflow_id)
    if (change := await with_old_cases_changed(saved, draft, cases, replay.cases)).unified_diff:
        proposal.cases_change.CopyFrom(change)
    if saving:
        proposal.saving.CopyFrom(saving)

    page_code = await resources.workers.run(changed_page_code, *texts) if replay.stored_run_count else set()
    has_passed = proposal.verification == Verification.VERIFICATION_TEST_PASSED
    if page_code and has_passed:
        page_code -= await _blocks_that_ran(resources, organization, proposal.test_run_id)
    page_code -= {*proposal.partial_test.ran_block_labels, *report.tried_on_pages(replay)}
    lacks_evidence = bool(proposal.incident_id) and not await has_evidence(resources, organization, proposal, replay)
    holds = {
        HoldReason.HOLD_REASON_OLD_ERRORS: any(d.severity == Severity.SEVERITY_ERROR for d in proposal.diagnostics),
        HoldReason.HOLD_REASON_GUESSED_REPAIR: any(repair.guessed for repair in proposal.repairs),
        HoldReason.HOLD_REASON_RISK: bool(proposal.risks),
        HoldReason.HOLD_REASON_TEST_FAILED: bool(proposal.test_failure),
        **dict.fromkeys(report.hold_reasons(replay), True),
        HoldReason.HOLD_REASON_UNTRIED_PAGE_CODE: bool(page_code),
        HoldReason.HOLD_REASON_NO_EVIDENCE: lacks_evidence,
        **dict.fromkeys(savings.hold_reasons(proposal.saving), True),
    }
    proposal.hold_reasons.extend(reason for reason, applies in holds.items() if applies)
    _truncate(proposal)


def _is_worse(merged: Proposal, shown: Proposal) -> bool:
    """Whether the merged proposal breaks a run or a case, or has a risk, that the one shown to the user did not."""
    return not _harms(merged) <= _harms(shown)


def _harms(proposal: Proposal) -> set[object]:
    return {*report.harms(proposal.replay), *((risk.kind, risk.host) for risk in proposal.risks)}


async def _blocks_that_ran(resources: Resources, organization: str, run_id: str) -> set[str]:
    stored = await resources.database.read(runs.find, organization, run_id, whole=True)
    blocks = stored.run.blocks if stored else ()
    return {block.label for block in blocks if block.status == RunStatus.RUN_STATUS_COMPLETED}


def _truncate(proposal: Proposal) -> None:
    """Cut a proposal down to MAX_BYTES: first its lists, then its changes and diffs. Modifies `proposal` in place."""
    if proposal.ByteSize() <= MAX_BYTES:
        return
    proposal.truncated = True
    # The items that hold back auto-accept are sorted first, so that they are kept.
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
