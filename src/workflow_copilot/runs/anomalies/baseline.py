"""Decides whether a run stands out from a workflow's good runs, and learns from those that do not.

One run can be odd enough. A run that is only somewhat odd is doubted: it is held back until the next one shows whether
the oddity lasts. If it does, their evidence adds up. If not, it was chance, and is learned.

A run that cannot show the fault, such as an empty one, leaves a doubt standing. A doubted run is never the last good
run, and resolves no incident.
"""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field

from . import compare, faults, presence, swaps
from .columns import ABOVE, AS, BELOW, EMPTY, IS, SAME, TWICE, Column
from .compare import FEW_ROWS, MIN_RUNS, NO_ROWS, SAME_FILE, Deviation
from .faults import Symptoms
from .fields import is_item
from .forms import RIVALS
from .profile import MAX_BLOCKS, MAX_FIELDS, MAX_FIELDS_OF_A_BLOCK, MAX_INPUTS, BlockProfile, Profile
from .stored import Stored
from .usual import Usual

ALARM = 0.001
"""A run stands out if a good run is less likely than this to be as odd, in any of its fields."""
DOUBT = 0.05
"""A field is doubted if it is less likely than this to be as odd."""
MAX_HELD = 3
RUNS_BETWEEN = 4
"""How many good runs a doubt of an empty table outlasts. With 5, it would last from one slow weekend to the next."""
MAX_ALLOWED = 100
MAX_FAULTS = 8
MAX_DEVIATIONS = 20
FEW_VALUES, MAX_VALUES = 8, 24
"""An input that has had few values may decide what the data is like. No more than the maximum are remembered."""


@dataclass(slots=True)
class _Block:
    fields: dict[str, Usual] = field(default_factory=dict)
    doubts: dict[str, float] = field(default_factory=dict)
    """The chance so far of each deviation that the latest runs have all had, by its key."""
    held: list[tuple[BlockProfile, list[str], int]] = field(default_factory=list)
    """The doubted runs, each with its settings and the number of good runs before it."""
    allowed: list[str] = field(default_factory=list)
    """The keys of the deviations that are right. One that only a setting explains is followed by " if " and that."""
    faults: dict[str, Symptoms] = field(default_factory=dict)
    """The symptoms of each fault that began in this block, by its id."""


@dataclass(slots=True)
class _Verdict:
    """How one block of a run compares."""

    label: str
    settings: list[str]
    """The inputs and the earlier branches of the run, each as a name, "=" and a bucket."""
    wrong: list[Deviation] = field(default_factory=list)
    doubted: list[Deviation] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    unlike_others: set[str] = field(default_factory=set)
    """The fields that are odd only because of a setting, and so say nothing about other runs."""
    doubts: dict[str, float] = field(default_factory=dict)


@dataclass
class Baseline(Stored):
    """What a workflow's good runs looked like. It is bounded in size, and holds no value of a run."""

    runs: int = 0
    blocks: dict[str, _Block] = field(default_factory=dict)
    settings: dict[str, dict[int, int]] = field(default_factory=dict)
    """How many runs each input, and each conditional, has had in each bucket."""

    @property
    def doubts(self) -> bool:
        """Whether a run is being held back."""
        return any(block.held for block in self.blocks.values())

    def doubted_runs(self) -> dict[str, list[int]]:
        """Say for each block which runs are being held back, as how many good runs ago. The latest is 1."""
        return {label: [self.runs - before for *_, before in block.held] for label, block in self.blocks.items()}

    def observe(self, profile: Profile) -> list[Deviation]:
        """Judge the next run, and learn from it unless it stands out. Returns what is wrong, the first block first."""
        verdicts = self._judge(profile)
        deviations = self._report(verdicts, remember=True)
        for verdict in verdicts:
            block, run = self._block(verdict.label), profile.blocks[verdict.label]
            if block.doubts and not (deviations or verdict.doubts) and self._doubts_stand(block, run):
                self._learn(block, run, verdict.settings, verdict.unlike_others)
                continue
            lasts = not block.doubts.keys().isdisjoint(verdict.doubts)
            block.doubts = verdict.doubts
            if deviations:
                block.held = [] if lasts else block.held
                continue
            while block.held and (not lasts or len(block.held) >= MAX_HELD):
                self._learn(block, *block.held.pop(0)[:2])
            block.allowed = [*block.allowed, *verdict.excused][-MAX_ALLOWED:]
            if verdict.doubts:
                block.held.append((run, verdict.settings, self.runs))
            else:
                self._learn(block, run, verdict.settings, verdict.unlike_others)
        if not deviations:
            self._count(profile)
        return deviations

    def compare(self, profile: Profile) -> list[Deviation]:
        """Judge a run by itself, and change nothing."""
        return self._report(self._judge(profile, alone=True), remember=False)

    def learn(self, profile: Profile) -> None:
        """Learn from a run without judging it."""
        for label, settings in _settings(profile).items():
            self._learn(self._block(label), profile.blocks[label], settings)
        self._count(profile)

    def accept(self, profile: Profile) -> None:
        """Learn from a run that a person says is right, and never again object to what was odd about it."""
        for verdict in self._judge(profile):
            block = self._block(verdict.label)
            odd = [*verdict.wrong, *verdict.doubted]
            keys = [key for one in odd for key in _keys_to_allow(one)]
            block.allowed = list(dict.fromkeys([*block.allowed, *keys]))[-MAX_ALLOWED:]
            block.doubts, block.held = {}, []
            _loosen(block.fields, odd)
            self._learn(block, profile.blocks[verdict.label], verdict.settings, is_new_layout=bool(odd))
        self._count(profile)

    def _doubts_stand(self, block: _Block, run: BlockProfile) -> bool:
        """Tell whether a block is still doubted after a run in which nothing is odd."""
        is_recent = any(self.runs - before <= RUNS_BETWEEN for *_, before in block.held)
        had_no_rows = any(key.endswith(f" {NO_ROWS}") for key in block.doubts)
        return (is_recent and had_no_rows) or not _could_repeat_doubts(block, run)

    def _judge(self, profile: Profile, *, alone: bool = False) -> list[_Verdict]:
        verdicts = [_Verdict(label, settings) for label, settings in _settings(profile).items()]
        # The chance of a false alarm is shared among the fields that have values.
        tests = max(sum(bool(one.looks) for block in profile.blocks.values() for one in block.columns.values()), 2)
        for verdict in verdicts:
            if block := self.blocks.get(verdict.label):
                for deviation in _deviations(block, profile.blocks[verdict.label], verdict.settings):
                    if deviation.chance < DOUBT and not self._is_allowed(block, deviation, verdict):
                        self._weigh(deviation, verdict, None if alone else block.doubts.get(deviation.key), tests)
        return verdicts

    def _weigh(self, deviation: Deviation, verdict: _Verdict, before: float | None, tests: int) -> None:
        is_of_a_block = deviation.kind in (compare.TOO_FEW_ROWS, compare.IGNORED_FAILURE)
        chance = deviation.chance * (2 if is_of_a_block else tests) + deviation.floor
        if before is not None:
            # Runs that follow each other are alike, so a later one counts for less than its own chance.
            chance = 0 if deviation.is_new else min(chance, before * min(3 * deviation.chance + 0.01, 1))
        elif deviation.trait == FEW_ROWS and self._new_settings(verdict):
            chance = max(chance, ALARM)
        verdict.doubts[deviation.key] = chance
        (verdict.wrong if chance < ALARM else verdict.doubted).append(deviation)

    def _is_allowed(self, block: _Block, deviation: Deviation, verdict: _Verdict) -> bool:
        """Tell whether a person has accepted a deviation, or the run's inputs or branches explain it."""
        if _keys_to_allow(deviation)[0] in block.allowed:
            return True
        if not compare.may_follow_inputs(deviation, block.fields[deviation.field_id]):
            return False
        prefix = f"{deviation.key} if "
        known = {one.removeprefix(prefix) for one in block.allowed if one.startswith(prefix)}
        if known.isdisjoint(verdict.settings):
            deciding = {setting.rpartition("=")[0] for setting in known}
            new = [one for one, name, values in self._new_settings(verdict) if values < FEW_VALUES or name in deciding]
            if not new or deviation.key in block.doubts:
                return False
            verdict.excused += [prefix + setting for setting in new]
        verdict.unlike_others.add(deviation.field_id)
        return True

    def _new_settings(self, verdict: _Verdict) -> list[tuple[str, str, int]]:
        """List the settings that hardly any good run had, each with its name and how many values that has had."""
        parts = [(setting, *setting.rsplit("=", 1)) for setting in verdict.settings]
        seen = [(setting, name, int(bucket), self.settings.get(name, {})) for setting, name, bucket in parts]
        return [(setting, name, len(runs)) for setting, name, bucket, runs in seen if runs.get(bucket, 0) < 2]

    def _report(self, verdicts: list[_Verdict], *, remember: bool) -> list[Deviation]:
        if not any(verdict.wrong for verdict in verdicts):
            return []
        deviations: list[Deviation] = []
        for verdict in verdicts:
            # Beside a fault, what is merely unheard of is part of it, and may show where it began.
            odd = [*verdict.wrong, *(one for one in verdict.doubted if one.is_new or one.chance < ALARM)]
            for one in odd:
                one.name = self.blocks[verdict.label].fields[one.field_id].name
            for one in faults.most_telling(odd):
                block = self.blocks[verdict.label]
                usual = block.fields[one.field_id]
                one.block_label, one.usual_example = verdict.label, usual.example
                one.usual_form = usual.commonest(f"{AS}{usual.family} ") or IS + usual.family
                if not deviations:
                    symptoms = faults.symptoms_of(odd)
                    one.fault = faults.identify(verdict.label, symptoms, block.faults)
                    if remember and one.fault not in block.faults:
                        block.faults = dict([*block.faults.items(), (one.fault, symptoms)][-MAX_FAULTS:])
                deviations.append(one)
        return deviations[:MAX_DEVIATIONS]

    def _block(self, label: str) -> _Block:
        """Return a block's history. The blocks that ran longest ago make room for it."""
        block = self.blocks[label] = self.blocks.pop(label) if label in self.blocks else _Block()
        if len(self.blocks) > 2 * MAX_BLOCKS:
            del self.blocks[next(iter(self.blocks))]
        return block

    def _learn(
        self,
        block: _Block,
        run: BlockProfile,
        settings: list[str],
        leave_out: Collection[str] = (),
        *,
        is_new_layout: bool = False,
    ) -> None:
        if run.after_fallback:
            return
        fields = block.fields
        telling = [one for one in settings if len(self.settings.get(one.rpartition("=")[0], ())) < MAX_VALUES]
        for name, column in reversed(_with_missing(block, run).items()):  # A field comes before its parent.
            if name not in fields:
                if not self._has_room(block):
                    continue
                fields[name] = Usual()
                if not is_new_layout and not is_item(name) and (parent := fields.get(column.parent)):
                    fields[name].add_absences(parent)
            usual = fields[name]
            if name not in leave_out:
                usual.learn(column)
            if (rows := compare.rows_of(column, usual)) is not None:
                usual.learn_rows(rows, telling)
            if _is_same_file(column, usual, settings):
                usual.traits[SAME_FILE] = [1, 1, 1]
            usual.file = f"{column.file} {' '.join(settings)}" if column.file else ""

    def _has_room(self, block: _Block) -> bool:
        """Tell whether a block can take another field, once those that have hardly ever had a value are dropped."""
        total = sum(len(one.fields) for one in self.blocks.values())
        if len(block.fields) < 2 * MAX_FIELDS_OF_A_BLOCK and total < 2 * MAX_FIELDS:
            return True
        rare = next((name for name, usual in block.fields.items() if usual.share(EMPTY) > 0.9), None)
        return rare is not None and bool(block.fields.pop(rare))

    def _count(self, profile: Profile) -> None:
        self.runs += 1
        branches = {label: one.branch for label, one in profile.blocks.items() if one.branch is not None}
        for name, bucket in (profile.inputs | branches).items():
            runs = self.settings[name] = self.settings.pop(name, {})
            if bucket in runs or len(runs) < MAX_VALUES:
                runs[bucket] = runs.get(bucket, 0) + 1
            if len(self.settings) > MAX_INPUTS + MAX_BLOCKS:
                del self.settings[next(iter(self.settings))]


def _settings(profile: Profile) -> dict[str, list[str]]:
    settings, by_label = [f"{name}={bucket}" for name, bucket in profile.inputs.items()], {}
    for label, block in profile.blocks.items():
        by_label[label] = settings
        if block.branch is not None and len(settings) < 2 * MAX_INPUTS:
            settings = [*settings, f"{label}={block.branch}"]
    return by_label


def _with_missing(block: _Block, run: BlockProfile) -> dict[str, Column]:
    """Add an empty column for each known field that the run's records lack, and the whole output's if that is known."""
    columns = dict(run.columns)
    for name, usual in block.fields.items():
        if name not in columns and not is_item(name) and (parent := run.columns.get(usual.parent)) and parent.records:
            columns[name] = Column(usual.parent, count=parent.records, traits={EMPTY: parent.records})
    if presence.ANY_DATA in block.fields:
        columns |= presence.summed_up(run.columns)
    return columns


def _could_repeat_doubts(block: _Block, run: BlockProfile) -> bool:
    """Tell whether a run shows if a doubt lasts. An empty list says nothing of its columns, nor one row of repeats."""
    columns, doubts = _with_missing(block, run), (key.split(" ", 1) for key in block.doubts)
    return any(name in columns and (trait not in (SAME, TWICE) or columns[name].filled > 1) for name, trait in doubts)


def _deviations(block: _Block, run: BlockProfile, settings: list[str]) -> list[Deviation]:
    found: list[Deviation] = []
    for name, column in _with_missing(block, run).items():
        if (usual := block.fields.get(name)) and usual.runs >= MIN_RUNS:
            if name == presence.ANY_DATA:
                found += presence.deviations_of(column, usual)
                continue
            found += compare.deviations_of(name, column, usual, settings)
            if _is_same_file(column, usual, settings) and SAME_FILE not in usual.traits:
                found.append(Deviation(compare.REPEATED_VALUE, name, SAME_FILE, 0, 0.005 / usual.runs, True))
    swaps.corroborate(found, block.fields)
    strong = (one for one in found if not one.is_weak or one.key in block.doubts)
    if run.after_fallback:
        strong = (
            one
            for one in strong
            if not compare.is_a_models_way(one, block.fields[one.field_id], is_missing=one.field_id not in run.columns)
        )
    return [*strong, *swaps.swapped(run.columns, block.fields, found)]


def _loosen(fields: dict[str, Usual], accepted: list[Deviation]) -> None:
    """Make room for what accepted changes imply, of which one run need not show all."""
    moves = {(one.field_id, one.other_id) for one in accepted if one.other_id}
    moves |= {(one.other_id, one.field_id) for one in accepted if one.trait.startswith(compare.SWAPPED)}
    for name, source in [(name, deepcopy(fields[other])) for name, other in sorted(moves) if other in fields]:
        if name in fields:
            fields[name].absorb(source)
    changed = {name for name, _ in moves} | {one.field_id for one in accepted if one.kind == compare.OTHER_FORMAT}
    for name, usual in fields.items():
        for trait in list(usual.traits):
            is_order = trait[0] in (BELOW, ABOVE) and (name in changed or trait[1:] in changed)
            if is_order or (name in changed and trait in RIVALS):
                del usual.traits[trait]


def _is_same_file(column: Column, usual: Usual, settings: list[str]) -> bool:
    """Tell whether a run's only file is that of the run before, though its inputs are others."""
    file, _, earlier = usual.file.partition(" ")
    return bool(file) and column.file == file and earlier != " ".join(settings)


def _keys_to_allow(deviation: Deviation) -> list[str]:
    """List the keys under which a deviation is allowed, its own first. Some empty values do not allow all to be."""
    if deviation.trait == EMPTY and deviation.count == deviation.among >= 8:
        return [f"{deviation.key} throughout", deviation.key]
    if deviation.trait in (SAME, TWICE):
        return [f"{deviation.field_id} {SAME}"]
    return [deviation.key]
