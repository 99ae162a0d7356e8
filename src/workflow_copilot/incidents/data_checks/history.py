"""Builds the baseline for one version of a workflow from the profiles of its latest runs, of any version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workflow_copilot.incidents.data_checks.versions import Intent, Successor, successors
from workflow_copilot.resources import Resources
from workflow_copilot.runs.anomalies import Baseline, Profile, profile_of
from workflow_copilot.store import Tx, run_data, runs, workflows
from workflow_copilot.store.run_data import RIGHT_RUNS, BaselineRow, PastRun
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow.text import WorkflowText

RUNS_AFTER_AN_EDIT = 3
"""In how many runs after its edit a block's data may change in ways that the edit could have meant."""
LASTING_RUNS = 10
"""A change that lasted for this many runs before anything was watching is the new normal."""
READ_VERSIONS = 8
"""How many versions' texts are compared. The runs of older ones are left out."""
RECENT_RUNS = 10
BATCH_BYTES = 2 << 20

_NO_VERSION = "0 0 "


@dataclass(frozen=True)
class Built:
    """A baseline, and the runs that it was built from."""

    row: BaselineRow
    past: list[PastRun]


def version_of(run: Run) -> str:
    """Name the version that ran. An edit that was made in the engine has only the engine's number and id."""
    return f"{run.workflow_version} {run.engine_version} {run.engine_version_id}"


def edited_after(edited: Mapping[str, int], profile: Profile) -> dict[str, int]:
    """Count a good run against the runs that each edited block has left."""
    return {label: left for label, before in edited.items() if (left := before - (label in profile.blocks))}


async def build(resources: Resources, organization: str, header: Run, profile: Profile, by_time: int) -> Built:
    """Build the baseline for a run's version, from the other runs that ended by that time."""
    past, texts = await resources.database.read(_read, organization, header, by_time)
    if not past:
        return Built(BaselineRow(b"", {}, 0), past)
    past = await _with_profiles(resources, organization, past)
    known = {version: resources.text(organization, text) if text else None for version, text in texts.items()}
    try:
        row = await resources.workers.run(_baseline_of, past, known, version_of(header), profile)
    except (CapExceeded, WorkerDied):  # The run must be stored all the same.
        log.warning("a workflow's history is too large to be read, so its data checks start afresh")
        row = BaselineRow(b"", {}, past[-1].end_time)
    return Built(row, past)


async def _read(tx: Tx, organization: str, header: Run, by_time: int) -> tuple[list[PastRun], dict[str, str | None]]:
    """Read the history, and the text of each of its latest versions. With one version, no text is needed."""
    past = await run_data.history(tx, header.workflow_id, by_time, header.run_id)
    latest: dict[str, Run] = {}
    for run in (header, *(one.header for one in reversed(past))):
        latest.setdefault(version_of(run), run)
    texts: dict[str, str | None] = dict.fromkeys(list(latest)[:READ_VERSIONS])
    for version in texts if len(texts) > 1 else ():
        texts[version] = await workflows.text_that_ran(tx, organization, latest[version])
    return past, texts


async def _with_profiles(resources: Resources, organization: str, past: list[PastRun]) -> list[PastRun]:
    """Make and store the profiles of the runs that were stored before there were any."""
    missing = [one.header.run_id for one in past if one.profile is None]
    made: dict[str, bytes] = {}
    while rest := missing[len(made) :]:
        found = await resources.database.read(runs.read_for_replay, organization, rest, BATCH_BYTES)
        try:
            profiles = await resources.workers.run(_profiles_of, [run.body if run else b"" for run in found])
        except (CapExceeded, WorkerDied):
            profiles = [b""] * len(found)
        made |= zip(rest, profiles, strict=False)
    if made:
        await resources.database.write(run_data.set_profiles, organization, made)
    return [replace(one, profile=made.get(one.header.run_id, one.profile)) for one in past]


# In workers


def _profiles_of(bodies: Sequence[bytes]) -> list[bytes]:
    return [profile_of(run, run.fell_back_block_labels).to_bytes() for run in map(Run.FromString, bodies)]


def _baseline_of(
    past: Sequence[PastRun], texts: Mapping[str, WorkflowText | None], version: str, profile: Profile
) -> BaselineRow:
    """Replay the history for `version`, of which `profile` is a run. Each block brings only what still applies."""
    history = [(one, Profile.from_bytes(one.profile or b"")) for one in past if version_of(one.header) in texts]
    fates = {other: _fates(history, texts, other, version, profile) for other in texts}

    # An edit of a block whose data was wrong is taken for a fix, which must bring back what was usual.
    earlier = [one.header for one, _ in history if version_of(one.header) != version]
    wrong = (fates[version_of(run)].get(one.block_label) for run in earlier[-RECENT_RUNS:] for one in run.anomalies)
    being_fixed = {fate.label for fate in wrong if fate}
    kept = {
        other: {
            old: new
            for old, (new, intent) in blocks.items()
            if intent < Intent.REDEFINED or (intent is Intent.REDEFINED and new in being_fixed)
        }
        for other, blocks in fates.items()
    }
    reworded = {
        other: {new for new, intent in blocks.values() if intent is Intent.REWORDED} - being_fixed
        for other, blocks in fates.items()
    }

    def what_applies(run: PastRun, its_profile: Profile) -> Profile:
        other = version_of(run.header)
        return its_profile.renamed(kept[other]).summed_up(reworded[other])

    last_good = next((run for run in reversed(earlier) if not run.anomalies), None)
    since = fates[version_of(last_good)].values() if last_good else ()
    edited = {label: RUNS_AFTER_AN_EDIT for label, intent in since if intent and label not in being_fixed}
    for one, its_profile in history:
        if version_of(one.header) == version and not one.header.anomalies:
            edited = edited_after(edited, its_profile)
    baseline = _replay([(one, what_applies(one, its_profile)) for one, its_profile in history])
    return BaselineRow(baseline.to_bytes(), edited, past[-1].end_time)


def _fates(
    history: Sequence[tuple[PastRun, Profile]],
    texts: Mapping[str, WorkflowText | None],
    other: str,
    version: str,
    profile: Profile,
) -> dict[str, Successor]:
    """Say what `version` has made of each block of the version `other`."""
    before, now = _fields_seen(history, other), _fields_seen(history, version)
    now = {label: set(block.columns) for label, block in profile.blocks.items()} | now

    def is_reshaped(old_label: str, new_label: str) -> bool:
        had, has = before.get(old_label, set()), now.get(new_label, set())
        return bool(had - has and has - had)

    if other == version or _NO_VERSION in (other, version):  # Nothing says that there was an edit.
        return {label: Successor(label, Intent.SAME) for label in before}
    # A block with no text to go by may have been edited. If it has lost fields and gained others, it was redefined.
    fates = {
        label: Successor(label, Intent.REDEFINED if is_reshaped(label, label) else Intent.EDITED) for label in before
    }
    old, new = texts[other], texts[version]
    if not (old and new and old.parses and new.parses):
        return fates
    unwritten = {label: fate for label, fate in fates.items() if label not in old.workflow_or_empty.by_label}
    earlier = (one.header for one, _ in history if version_of(one.header) != version)
    wrong = {anomaly.block_label for run in earlier for anomaly in run.anomalies if not anomaly.rule}
    return unwritten | successors(old.workflow_or_empty, new.workflow_or_empty, is_reshaped, wrong)


def _fields_seen(history: Sequence[tuple[PastRun, Profile]], version: str) -> dict[str, set[str]]:
    fields: dict[str, set[str]] = {}
    for one, profile in history:
        if version_of(one.header) == version and not one.header.anomalies:
            for label, block in profile.blocks.items():
                fields.setdefault(label, set()).update(block.columns)
    return fields


def _replay(history: Sequence[tuple[PastRun, Profile]]) -> Baseline:
    baseline = Baseline()
    accepted_early: list[Profile] = []
    unreported: list[Profile] = []
    for run, profile in history:
        if run.standing.accepted:
            if baseline.runs < RIGHT_RUNS // 2:  # Against so few runs, what was odd about it may not show.
                accepted_early.append(profile)
            baseline.accept(profile)
        elif run.header.anomalies:
            trial = Baseline.from_bytes(baseline.to_bytes())
            if trial.observe(profile) or trial.doubts:  # It has taught only that there is a fault, which may go on.
                baseline = trial
        else:
            unreported = [*unreported, profile] if baseline.observe(profile) else []
            if len(unreported) == LASTING_RUNS:
                while unreported:
                    baseline.accept(unreported.pop(0))
    for profile in accepted_early:
        if baseline.compare(profile):
            baseline.accept(profile)
    return baseline
