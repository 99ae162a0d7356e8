"""Tells whether the fix in an incident's chat still stands. This runs in workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from workflow_copilot.copilot.draft_jobs import merge_checked
from workflow_copilot.incidents import places
from workflow_copilot.store.outcomes import is_later
from workflow_copilot.store.reviews import Version
from workflow_copilot.v1.activity_pb2 import FixState
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.compare.changes import undoes
from workflow_copilot.workflow.model.parts import Workflow


@dataclass(frozen=True)
class Evidence:
    """What is known of the workflow since the proposals in an incident's chat."""

    proposals: Sequence[Proposal]
    """The accepted ones, oldest first, and then any later one that is pending or rejected."""
    base: str
    """The stored version from which the last proposal was made."""
    releases: Sequence[Version]
    failures: Sequence[Version]
    label: str


def state_of_fix(latest: WorkflowText, evidence: Evidence) -> FixState.ValueType:
    """Return the state of the fix, or UNSPECIFIED if that of the last proposal says it all."""
    last, fix = evidence.proposals[-1], None
    for proposal in evidence.proposals:
        is_undo = fix is not None and fix.is_reverted_by(proposal.workflow_yaml)
        if proposal.state == ProposalState.PROPOSAL_STATE_ACCEPTED and not is_undo:
            fix = _Fix(latest, proposal, evidence.label, fix)
    # A proposal that takes the fix out is no new fix, whatever becomes of it.
    if fix and (is_undo or last.state == ProposalState.PROPOSAL_STATE_ACCEPTED):
        return fix.state(evidence)
    is_behind = last.state == ProposalState.PROPOSAL_STATE_PENDING and latest.text not in (
        last.base_yaml,
        evidence.base,
    )
    if is_behind and merge_checked(latest, evidence.base, last.workflow_yaml)[1]:
        return FixState.FIX_STATE_OUTDATED
    return FixState.FIX_STATE_UNSPECIFIED


class _Fix:
    """An accepted proposal, which may build on an earlier one."""

    def __init__(self, latest: WorkflowText, proposal: Proposal, label: str, earlier: "_Fix | None") -> None:
        self._latest, self._label, self._version = latest, label, proposal.accepted_version
        self._before, self._after = self._normal(proposal.base_yaml), self._normal(proposal.workflow_yaml)
        # These texts are what the chat's proposals changed where it failed.
        self._unfixed: list[WorkflowText] = [*(earlier._unfixed if earlier else ())]
        self._unfixed.append(latest.changed_to(proposal.base_yaml))
        after = [latest.changed_to(proposal.workflow_yaml)]
        self._unfixed = [text for text in self._unfixed if not places.are_same(after, [text], label)[0]]

    def _normal(self, text: str) -> Workflow:
        return places.normal(self._latest.changed_to(text)).workflow_or_empty

    def is_reverted_by(self, text: str) -> bool:
        """Whether a text is as it was before the fix: in all that the fix changed, or at the place of the failure."""
        return (
            undoes(self._normal(text), self._before, self._after, wholly=True)
            or places.are_same([self._latest.changed_to(text)], self._unfixed, self._label)[0]
        )

    def _is_in(self, version: Version) -> bool:
        if version.text is None or self.is_reverted_by(version.text):
            return False
        is_since = version.number.workflow_version >= self._version
        return is_since or undoes(self._normal(version.text), self._after, self._before, wholly=True)

    def state(self, evidence: Evidence) -> FixState.ValueType:
        since = list(dropwhile(lambda release: not self._is_in(release), evidence.releases))
        if any(self.is_reverted_by(text) for text in (self._latest.text, *(one.text for one in since[-1:])) if text):
            return FixState.FIX_STATE_UNDONE

        def has_it(failure: Version) -> bool:
            if self._is_in(failure):
                return True
            # An edit in Skyvern that came after the fix was published builds on it.
            is_after = bool(since) and is_later(failure.number, since[0].number)
            is_that = bool(since) and 0 < failure.number.engine_version == since[0].number.engine_version
            return (is_after or is_that) and not (failure.text and self.is_reverted_by(failure.text))

        return FixState.FIX_STATE_FAILED_AGAIN if any(map(has_it, evidence.failures)) else FixState.FIX_STATE_ACCEPTED
