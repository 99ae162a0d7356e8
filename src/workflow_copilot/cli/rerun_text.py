"""Formats the answer to RerunIncident for a terminal. Any of its texts may quote a web page, so each is one line."""

from collections import Counter
from collections.abc import Iterator, Sequence

from workflow_copilot.text import one_line, plural
from workflow_copilot.v1 import activity_pb2 as pb

LINE_CHARS = 700

_STATES = {
    pb.RERUN_STATE_READY: "would be started",
    pb.RERUN_STATE_STARTED: "started",
    pb.RERUN_STATE_STARTED_BEFORE: "started before",
    pb.RERUN_STATE_HELD: "held",
    pb.RERUN_STATE_REFUSED: "refused by Skyvern",
    pb.RERUN_STATE_UNCONFIRMED: "not confirmed",
    pb.RERUN_STATE_NOT_REACHED: "not reached",
}
_RESULTS = {
    pb.RERUN_RESULT_RUNNING: "which has not been seen to end",
    pb.RERUN_RESULT_COMPLETED: "which completed",
    pb.RERUN_RESULT_WRONG_DATA: "which completed with wrong data",
    pb.RERUN_RESULT_FAILED: "which failed",
    pb.RERUN_RESULT_UNKNOWN: "whose outcome is not known",
}


def heading(response: pb.RerunIncidentResponse) -> Iterator[str]:
    version = response.published_version
    ours = f" (version {version.workflow_version} here)" if version.workflow_version else ""
    yield f"The published version is {version.engine_version} in Skyvern{ours}."
    yield from (f"Warning: {one_line(warning.description, LINE_CHARS)}" for warning in response.warnings)


def describe(rerun: pb.Rerun) -> Iterator[str]:
    state = _STATES.get(rerun.state, "in an unknown state")
    if rerun.holds and rerun.state in (pb.RERUN_STATE_READY, pb.RERUN_STATE_STARTED):
        state += " anyway"
    if rerun.new_run_id:
        state += f" as {rerun.new_run_id}"
    if rerun.state == pb.RERUN_STATE_STARTED_BEFORE and rerun.result in _RESULTS:
        state += f", {_RESULTS[rerun.result]}"
    yield f"{one_line(rerun.run_id, LINE_CHARS)}  {one_line(state, LINE_CHARS)}"
    effects = [effect for effect in rerun.effects if not _is_told_by_a_hold(effect, rerun)]
    details = [
        ("Inputs:", "" if rerun.inputs_json == "{}" else rerun.inputs_json),
        ("Rerun of:", ", ".join(rerun.earlier_run_ids)),
        *(("May have:" if effect.uncertain else "Had done:", _effect(effect)) for effect in effects),
        *(("Held:" if rerun.held else "Despite:", hold.description) for hold in rerun.holds),
        ("Problem:", rerun.problem),
        ("More:", f"see --dry-run --run {rerun.run_id}" if rerun.shortened else ""),
    ]
    yield from (f"  {title:10}{one_line(text, LINE_CHARS)}" for title, text in details if text)


def _is_told_by_a_hold(effect: pb.RunEffect, rerun: pb.Rerun) -> bool:
    holds = (hold for hold in rerun.holds if hold.block_label == effect.block_label)
    return effect.repeated and any(effect.description in hold.description for hold in holds)


def _effect(effect: pb.RunEffect) -> str:
    times = f", {effect.count:,} times in all" if effect.count > 1 else ""
    where = ", ".join(filter(None, [f"block {effect.block_label}" if effect.block_label else "", effect.run_id]))
    return f"{effect.description}{times}" + (f" ({where})" if where else "")


def summary(reruns: Sequence[pb.Rerun], is_dry_run: bool) -> Iterator[str]:
    if not reruns:
        yield "The incident has no runs to start."
        return
    counts = Counter(rerun.state for rerun in reruns)
    states = ", ".join(f"{counts[state]:,} {words}" for state, words in _STATES.items() if counts[state])
    yield f"{plural(len(reruns), 'run')}: {states}.{' Nothing was started.' if is_dry_run else ''}"
    if any(rerun.held and not any(hold.final for hold in rerun.holds) for rerun in reruns):
        yield "To start a held run, add --anyway RUN. If a block does no harm when repeated, add --safe-block LABEL."
    if counts[pb.RERUN_STATE_REFUSED] or counts[pb.RERUN_STATE_NOT_REACHED]:
        yield "Run the command again to go on. No run is started twice."
    if counts[pb.RERUN_STATE_STARTED]:
        yield "`workflow-copilot incidents --sync` shows how the new runs went."


def counts_in_words(counts: pb.RerunCounts) -> str:
    """Say how an incident's new runs went, or return "" if it has none."""
    parts = {
        "completed": counts.completed,
        "completed with wrong data": counts.wrong_data,
        "failed": counts.failed,
        "not yet seen to end": counts.running,
        "not known": counts.unknown,
    }
    said = ", ".join(f"{count:,} {words}" for words, count in parts.items() if count)
    return said and f"{plural(sum(parts.values()), 'run')}: {said}"
