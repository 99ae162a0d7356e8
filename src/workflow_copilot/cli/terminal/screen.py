"""Prints a chat. Replies and diffs go to standard output, and everything else to standard error.

Text is never parsed as markup, and its control characters are escaped.
"""

import io
import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from workflow_copilot.proof.report import details, element_lines, hold_reasons
from workflow_copilot.text import one_line, plural, printable
from workflow_copilot.v1.diagnostic_pb2 import Diagnostic, Severity
from workflow_copilot.v1.proposal_pb2 import HoldReason, PartialTest, Proposal, Saving, Verification
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.turn_pb2 import PauseReason, Usage, UserActionRequired
from workflow_copilot.workflow.compare.lines import unified_diff

LISTED = 20
LINE_CHARS = 2000
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_HOLDS = {
    HoldReason.HOLD_REASON_UNATTENDED: "it includes a fix that was drafted automatically for an incident",
    HoldReason.HOLD_REASON_UNSAVED_CHANGES: "it includes unsaved changes",
    HoldReason.HOLD_REASON_OLD_ERRORS: "the workflow still has errors",
    HoldReason.HOLD_REASON_GUESSED_REPAIR: "a repair is a guess",
    HoldReason.HOLD_REASON_RISK: "it would send a secret somewhere new",
    HoldReason.HOLD_REASON_STALE_BASE: "the service's copy of the workflow changed meanwhile",
    HoldReason.HOLD_REASON_TEST_FAILED: "a test run failed",
    HoldReason.HOLD_REASON_BREAKS_PAST_RUNS: "it would break what worked before",
    HoldReason.HOLD_REASON_TOO_MANY_VERSIONS: "the organization has reached its limit on versions",
    HoldReason.HOLD_REASON_DOES_LESS: "a past good run would now skip a write or hide a failure",
    HoldReason.HOLD_REASON_REPLAY_STOPPED: "its replay stopped early",
    HoldReason.HOLD_REASON_UNTRIED_PAGE_CODE: "neither recorded pages nor a test has tried its changed browser code",
    HoldReason.HOLD_REASON_DIFFERS_ON_PAGES: "on recorded pages, its code does not do what the run did",
    HoldReason.HOLD_REASON_NO_EVIDENCE: "no run of the incident is fixed, and no test has shown the fix",
    HoldReason.HOLD_REASON_WORSE_AFTER_MERGE: "a merge made it worse",
    HoldReason.HOLD_REASON_UNPROVEN_REPLACEMENT: "too few runs show that its code does what the model did",
    HoldReason.HOLD_REASON_UNSAFE_FALLBACK: "its fallback could submit something twice",
}


class Screen:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character.
        self.out = Console(soft_wrap=True)
        self.err = Console(soft_wrap=True, stderr=True)

    def note(self, text: str, style: str = "dim") -> None:
        """Print a status message to standard error. Line breaks in `text` become spaces, so it cannot fake another."""
        line = Text(printable(text).replace("\n", " "), style)
        # A line with a word too long to wrap, such as a path, is left whole so that it can be copied.
        wrap = self.err.is_terminal and max(map(len, line.plain.split(" "))) < self.err.width
        self.err.print(line, soft_wrap=not wrap)

    def error(self, text: str) -> None:
        self.note(f"Error: {text}", "red")

    def gap(self) -> None:
        """Print an empty line, but only to a terminal."""
        if self.out.is_terminal:
            self.out.line()

    def reply(self, text: str) -> None:
        if self.out.is_terminal:
            self.out.print(Text("\n").join(self.reply_lines(text)))
        else:
            self.out.print(Text(printable(text.replace("\r\n", "\n"))))

    def reply_lines(self, text: str) -> list[Text]:
        """Wrap the model's reply, with a bar before each line so that it cannot be mistaken for our own output."""
        lines = Text(printable(text.replace("\r\n", "\n"))).wrap(self.out, max(self.out.width - 3, 10))
        bar = "| " if self.out.options.ascii_only else "│ "
        return [Text.assemble((bar, "dim cyan"), line.plain.rstrip()) for line in lines]

    def options(self, options: Iterable[str]) -> None:
        for number, option in enumerate(options, 1):
            self.out.print(Text.assemble((f"  {number}. ", "bold cyan"), one_line(option, LINE_CHARS)))

    def usage(self, usage: Usage) -> None:
        if usage.model_calls:
            tokens = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens + usage.output_tokens
            self.note(f"{plural(usage.model_calls, 'model call')}, {plural(tokens, 'token')}")

    def proposal(self, proposal: Proposal, name: str, reply: str) -> None:
        """Print a proposal for the file `name`: its diffs and findings, except safe repairs that `reply` mentions."""
        self.gap()
        # A huge diff is left out of the proposal.
        self._diff(name, proposal.unified_diff or unified_diff(proposal.base_yaml, proposal.workflow_yaml))
        change = proposal.cases_change
        self._diff(f"the cases of {name}", change.unified_diff or unified_diff("", change.added_yaml))
        self.gap()
        unmentioned = [repair for repair in proposal.repairs if repair.guessed or repair.message not in reply]
        repairs = sorted(unmentioned, key=lambda repair: not repair.guessed)
        self._list([(f"{'Guessed' if r.guessed else 'Repaired'}: {r.message}", r.guessed) for r in repairs])
        self._diagnostics(proposal.diagnostics, "Old error")
        for risk in proposal.risks:
            self.note(f"Risk: {risk.message}", "bold red")
        if proposal.HasField("dropped_scripts"):
            self.note(proposal.dropped_scripts.message, "yellow")
        if proposal.verification == Verification.VERIFICATION_TEST_PASSED:
            self.note(f"This proposal passed a test run ({proposal.test_run_id}).", "green")
        elif proposal.verification == Verification.VERIFICATION_PARTIAL_TEST_PASSED:
            self._partial_test(proposal.partial_test, proposal.test_run_id)
        if proposal.verification == Verification.VERIFICATION_TEST_FAILED:
            self.note(f"This proposal failed its test ({proposal.test_run_id}). {proposal.test_failure}", "bold red")
        elif proposal.test_failure:
            self.note(f"This proposal builds on one that failed its test. {proposal.test_failure}", "yellow")
        if proposal.HasField("replay"):
            self._replay(proposal.replay)
        if proposal.HasField("saving"):
            self._saving(proposal.saving)
        if proposal.hold_reasons:
            reasons = "; ".join(_why_held(proposal, reason) for reason in proposal.hold_reasons)
            self.note(f"Not accepted automatically: {reasons}.", "yellow")

    def _diff(self, name: str, diff: str) -> None:
        if diff:
            self.out.print(Text("\n").join(_diff_lines(diff, name)))

    def _partial_test(self, test: PartialTest, run_id: str) -> None:
        self.note(f"This proposal passed a partial test ({run_id}). {test.message}", "green")
        writes = test.held_writes
        self._list([(f"  {one.block_label} would send {sample}", False) for one in writes for sample in one.samples])

    def _saving(self, saving: Saving) -> None:
        if saving.message:
            self.note(f"Saving: {saving.message}", "bold")
        self._list([(line, True) for line in filter(None, [saving.why_unproven, *saving.why_unsafe])])

    def _replay(self, report: ReplayReport) -> None:
        self.note(f"Replay: {report.summary}.", "bold red" if hold_reasons(report) else "bold")
        for line in details(report) + element_lines(report):
            self.note(f"  {line}")

    def pause(self, pause: UserActionRequired) -> None:
        if pause.reason == PauseReason.PAUSE_REASON_FAILED_ATTEMPTS:
            block = f' on the block "{pause.block_label}"' if pause.block_label else ""
            self.note(f"Paused after {plural(pause.retry_count, 'failed attempt')}{block}.", "bold yellow")
        else:
            self.note("Paused: a budget is spent.", "bold yellow")
        if not any(found.message == pause.last_error for found in pause.diagnostics):
            self.note(pause.last_error, "yellow")
        self._diagnostics(pause.diagnostics, "Error")
        self.usage(pause.usage)

    def _diagnostics(self, diagnostics: Iterable[Diagnostic], error_title: str) -> None:
        for severity, title in ((Severity.SEVERITY_ERROR, error_title), (Severity.SEVERITY_WARNING, "Warning")):
            lines = [f"{title} on line {d.line}: {d.message} [{d.rule}]" for d in diagnostics if d.severity == severity]
            self._list([(line, title == error_title) for line in lines])

    def _list(self, lines: list[tuple[str, bool]]) -> None:
        """Print at most LISTED notes from (line, is serious) pairs, and then how many were left out."""
        for line, serious in lines[:LISTED]:
            self.note(line, "yellow" if serious else "dim")
        if len(lines) > LISTED:
            self.note(f"... and {len(lines) - LISTED:,} more")


def _why_held(proposal: Proposal, reason: HoldReason.ValueType) -> str:
    if reason == HoldReason.HOLD_REASON_NO_EVIDENCE and not proposal.incident_id:
        # Nobody looked for evidence, so its replay may well show a run of the incident as fixed.
        return "it is not marked as this incident's fix, so a person must judge its replay"
    return _HOLDS.get(reason, "the service asks for a review")


def _diff_lines(diff: str, name: str) -> Iterator[Text]:
    for mark in ("---", "+++"):
        yield Text(f"{mark} {one_line(name, LINE_CHARS)}", "bold")
    for line in diff.removesuffix("\n").split("\n")[2:]:
        yield Text(printable(line.removesuffix("\r")), _DIFF_STYLES.get(line[:1], ""))
