"""Works out what a text saves by replacing model-driven blocks with code, and whether that is proven and safe.

All of it is computed from the two texts, the stored runs and their replay. None is taken from the model's words.
"""

import json
from dataclasses import dataclass

from workflow_copilot.browser.chain import unpack
from workflow_copilot.browser.submissions import submissions
from workflow_copilot.proof.prover import ROUND_BYTES, ROUND_RUNS
from workflow_copilot.proof.replay.request_keys import canonical_json
from workflow_copilot.proof.replay.trials import OldNames, changed_page_code
from workflow_copilot.resources import Resources
from workflow_copilot.runs import chains
from workflow_copilot.runs.costs.report import cost_report
from workflow_copilot.runs.costs.text import describe_cost
from workflow_copilot.runs.costs.totals import total_of
from workflow_copilot.store import organizations, runs
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.proposal_pb2 import HoldReason, Saving
from workflow_copilot.v1.replay_pb2 import ReplayReport, ReplayVerdict
from workflow_copilot.workflow.model.blocks import types_with
from workflow_copilot.workflow.model.blocks.row import Trait
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES, earlier_blocks, fallbacks
from workflow_copilot.workflow.model.references import names_used
from workflow_copilot.workflow.text import WorkflowText
from workflow_copilot.workflow.wording import either, quote

RUNS_FOR_PROOF = 3
"""One run proves little: code that clicks the first row is SAME wherever the wanted row happened to be first."""
_MAY_SUBMIT = types_with(Trait.MAY_WRITE)


@dataclass(frozen=True)
class Replacement:
    """How a text puts code in the place of model-driven blocks."""

    replaced: list[str]
    """The labels that those blocks had."""
    fallbacks: list[str]
    """The labels of the blocks that have become fallbacks."""
    may_submit: dict[str, str]
    """For each fallback of a type that may submit something, the label that it has in the stored runs."""
    dropped_inputs: list[str]
    """The inputs that the replaced blocks used, and the code does not, by the keys that they had."""


async def find_saving(
    resources: Resources, organization: str, workflow_id: str, base: str, text: str, replay: ReplayReport
) -> Saving | None:
    """Return what `text` saves over `base`, or None if it neither replaces a model-driven block nor adds a fallback."""
    texts = resources.text(organization, base), resources.text(organization, text)
    found = await resources.workers.run(find_replacement, *texts) if "code" in text else None
    if found is None:
        return None
    read, saving = resources.database.read, Saving(replaced_block_labels=found.replaced)
    owner = await read(organizations.get, organization)
    # Those that were tried on their pages come first, since they were chosen for their different inputs.
    good = sorted(
        (run for run in replay.runs if run.completed and not run.wrong_data), key=lambda run: not run.HasField("pages")
    )
    stored = await read(runs.read_for_replay, organization, [run.run_id for run in good[:ROUND_RUNS]], ROUND_BYTES)
    bodies = [run.body for run in stored if run]
    if found.replaced:
        same = {run.run_id for run in good if run.verdict == ReplayVerdict.REPLAY_VERDICT_SAME}
        saving.MergeFrom(await resources.workers.run(_proof_of, found, bodies, same))
        report = await cost_report(resources, owner, workflow_id, base)
        cost, saving.run_count = total_of(report, found.replaced), report.run_count
        saving.cost.CopyFrom(cost)
        took = f"On average over {plural(saving.run_count, 'run')}, the model's way took {describe_cost(cost)} a run."
        figures = took if cost.ListFields() else "No stored run shows what that costs."
        saving.message = f"Code does the work of {either(found.replaced, word='and')}. {figures}"
    saving.fallback_block_labels.extend(found.fallbacks)
    if found.may_submit:
        run_ids = await resources.workers.run(_runs_through, set(found.may_submit.values()), bodies)
        run_ids = await chains.sample(resources, owner, run_ids, resources.settings.page_replay_runs)
        kept = await chains.get(resources, owner, run_ids, resources.settings.page_replay_seconds)
        packed = [one.packed for one in kept if one.packed]
        saving.why_unsafe.extend(await resources.workers.run(_why_unsafe, found.may_submit, packed))
    return saving


def hold_reasons(saving: Saving) -> list[HoldReason.ValueType]:
    holds = {
        HoldReason.HOLD_REASON_UNPROVEN_REPLACEMENT: saving.why_unproven,
        HoldReason.HOLD_REASON_UNSAFE_FALLBACK: saving.why_unsafe,
    }
    return [reason for reason, applies in holds.items() if applies]


def doubts(saving: Saving) -> list[str]:
    """List the sentences that say why a saving holds its proposal."""
    return list(filter(None, [saving.why_unproven, *saving.why_unsafe]))


def find_replacement(base: WorkflowText, text: WorkflowText) -> Replacement | None:
    """Find the model-driven blocks that `text` replaces with code or makes fallbacks, or None if there are none."""
    old, new = base.workflow_or_empty, text.workflow_or_empty
    code, behind = changed_page_code(base, text), fallbacks(new)
    if not (code or behind):
        return None
    names, were_behind = OldNames(old, new), fallbacks(old)
    earlier = earlier_blocks(old, new, names.labels)
    in_front = {*were_behind, *(before for block, before in earlier.items() if block not in behind)}
    replaced = [block for block in old.blocks if code and block.type in MODEL_DRIVEN_TYPES and block not in in_front]
    added = [block for block in behind if earlier.get(block) not in were_behind]
    if not (replaced or added):
        return None
    used = {name for block in replaced for name in names_used(old.source, block)}
    used -= {names.key(name) for label in code for name in names_used(new.source, new.by_label[label])}
    return Replacement(
        [block.label for block in replaced],
        [block.label for block in added],
        {block.label: earlier.get(block, block).label for block in added if block.type in _MAY_SUBMIT},
        [parameter.key for parameter in old.parameters if parameter.type == "workflow" and parameter.key in used],
    )


def _proof_of(found: Replacement, bodies: list[bytes], same: set[str]) -> Saving:
    """Count the good runs that are SAME, and their inputs, for the replaced block that has the least proof."""
    good = [Run.FromString(body) for body in bodies]
    inputs = {run.run_id: json.loads(run.inputs_json or "{}") for run in good}
    labels = {run.run_id: {block.label for block in run.blocks} for run in good}
    counted = []
    for label in found.replaced:
        through = [run_id for run_id in labels if label in labels[run_id]]
        proven = [inputs[run_id] for run_id in through if run_id in same]
        different = len(set(map(canonical_json, proven)))
        # A workflow that has only ever had one input can still be proven, by runs on different days.
        wanted = min(RUNS_FOR_PROOF, len({canonical_json(inputs[run_id]) for run_id in through}))
        fixed = [key for key in found.dropped_inputs if len({canonical_json(one.get(key)) for one in proven}) == 1]
        why = ""
        if len(proven) < RUNS_FOR_PROOF or different < wanted:
            have = f"{plural(len(proven), 'run')} through {quote(label)}, with {plural(different, 'set')} of inputs"
            why = f"The code is SAME on {have}. It takes {RUNS_FOR_PROOF} runs, with different inputs."
        elif fixed:
            why = f"The code does not use {either(fixed)}, as the old blocks did, and no run had another value for it."
        counted.append(Saving(same_run_count=len(proven), different_input_count=different, why_unproven=why))
    return min(counted, key=lambda proof: (not proof.why_unproven, proof.same_run_count))


def _runs_through(labels: set[str], bodies: list[bytes]) -> list[str]:
    return [run.run_id for run in map(Run.FromString, bodies) if any(block.label in labels for block in run.blocks)]


def _why_unsafe(old_labels: dict[str, str], packed: list[bytes]) -> list[str]:
    recorded = list(map(unpack, packed))
    seen = {page.block for chain in recorded for page in chain.pages}
    done = {one.block: one.what for chain in recorded for one in submissions(chain)}
    sentences = []
    for label, old_label in old_labels.items():
        if old_label in done:
            sentences.append(f"The fallback {quote(label)} may submit something twice: in a run, it {done[old_label]}.")
        elif old_label not in seen:
            sentences.append(f"No recorded pages show that the fallback {quote(label)} is safe to repeat.")
    return sentences
