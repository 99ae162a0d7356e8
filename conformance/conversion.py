"""Compares our checks, repairs and conversion with real Skyvern's, on generated workflows.

    python -m conformance.conversion [--count 1000] [--seed 0] [--keep FOLDER]

Half of the workflows are sound and half are damaged. It exits with 1 on any disagreement.

Skyvern must save, and be able to build the run graphs of, every text that we call valid, before or after repair. No
sound workflow may be refused or changed. The converted definitions must be equal, but for generated ids, times, stock
texts and a code block's `steps`. Skyvern's definition of each sound workflow must come back the same through our
export.

It calls Skyvern's code without a server, so it cannot tell whether a credential id exists, or which browsers and models
a server has.
"""

import argparse
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from conformance import damage, skyvern_judge
from conformance.environments import SKYVERN_VERSION
from conformance.skyvern_judge import WORKFLOW_ID, Judge
from tests.support import sound_workflows
from workflow_copilot.workflow import Conversion, RepairMode, convert, export, read_workflow, repair

# Skyvern and this project each fill in these fields with default texts of their own.
STOCK_TEXTS = {"login": ["navigation_goal"], "human_interaction": ["instructions", "subject", "body"]}


def comparable(definition: dict[str, Any], text: str) -> Any:
    """Return a definition without what may differ: generated ids, times, default texts and steps derived from code."""
    written = read_workflow(text).by_label
    definition = json.loads(json.dumps(definition))

    def blank(parameter: Any) -> None:
        if isinstance(parameter, dict) and "parameter_type" in parameter:
            generated = [key for key in parameter if key.endswith(("_parameter_id", "created_at", "modified_at"))]
            stock = parameter["parameter_type"] == "output" or "smtp_" in parameter["key"]  # Skyvern adds these.
            parameter.update(dict.fromkeys(generated + ["description"] * stock, "*"))
            blank(parameter.get("source"))

    for parameter in definition["parameters"]:
        blank(parameter)
    for block in sound_workflows.every_block(definition["blocks"]):
        for name, value in block.items():
            if name in ("output_parameter", "loop_over", "parameters") or name.startswith("smtp_"):
                for parameter in value if isinstance(value, list) else [value]:
                    blank(parameter)
        for branch in block.get("branch_conditions", ()):
            branch["id"] = "*"
        for name in STOCK_TEXTS.get(block["block_type"], ()):
            if not written[block["label"]].text(name).strip():
                block[name] = bool(block[name])
        block.pop("steps", None)
    return definition


def differences(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from differences(ours.get(key, "(absent)"), theirs.get(key, "(absent)"), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif json.dumps(ours) != json.dumps(theirs):
        yield f"{path} is {ours!r:.100} here and {theirs!r:.100} in Skyvern"


def disagreements(judge: Judge, ours: Conversion, tally: Counter[str]) -> Iterator[str]:
    """Yield the ways in which Skyvern disagrees with our conversion of a text that we call valid."""
    assert ours.definition is not None
    tally["texts that we call valid, put to Skyvern"] += 1
    as_text, as_json = judge.verdict(ours.text), judge.verdict(ours.text, as_text=False)
    if refusal := as_json.refusal or as_text.refusal:
        yield f"we call it valid, and Skyvern refuses it: {refusal}"
        return
    assert as_json.definition is not None
    yield from differences(comparable(ours.definition, ours.text), comparable(as_json.definition, ours.text))


def judge_sound(judge: Judge, text: str, tally: Counter[str]) -> Iterator[str]:
    ours = convert(text, RepairMode.BEST_EFFORT, WORKFLOW_ID, whole=True)
    if not ours.input_valid or ours.repairs or ours.text != text:
        yield f"we refuse or change a sound workflow: {(*ours.errors, *ours.repairs, 'its text differs')[0]}"
        return
    yield from disagreements(judge, ours, tally)
    if stored := judge.verdict(text).definition:
        again = judge.verdict(exported := export(stored))
        tally["of Skyvern's definitions exported and put to it again"] += 1
        if again.definition is None:
            yield f"Skyvern refuses our export of its definition: {again.refusal}"
        else:
            pair = comparable(again.definition, exported), comparable(stored, exported)
            yield from (f"after export, {difference}" for difference in differences(*pair))


def judge_damaged(judge: Judge, text: str, tally: Counter[str]) -> Iterator[str]:
    judged = set()
    for mode in RepairMode:
        ours = convert(text, mode, WORKFLOW_ID, whole=True)
        tally[f"damaged ones valid with repair mode {mode.value}"] += ours.valid
        if ours.repairs and (again := repair(ours.text, mode, whole=True)).repairs:
            yield f"{mode.value} repair acts a second time: {again.repairs[0]}"
        if ours.valid and ours.text not in judged:
            judged.add(ours.text)
            yield from (f"with repair mode {mode.value}, {each}" for each in disagreements(judge, ours, tally))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first workflow's seed; the others count up from it")
    parser.add_argument("--keep", type=Path, help="a folder for the workflows that we disagree on")
    options = parser.parse_args()
    tally: Counter[str] = Counter()
    types, failed = set(), 0
    with skyvern_judge.start() as judge:
        for seed in range(options.seed, options.seed + options.count):
            rng = random.Random(seed)
            document = sound_workflows.workflow(rng, rng.randint(1, 12))
            types |= {
                block["block_type"] for block in sound_workflows.every_block(document["workflow_definition"]["blocks"])
            }
            tally["damaged" if seed % 2 else "sound"] += 1
            text = damage.damaged(rng, document) if seed % 2 else sound_workflows.as_text(rng, document)
            if problem := next((judge_damaged if seed % 2 else judge_sound)(judge, text, tally), None):
                failed += 1
                print(f"seed {seed}: {' '.join(problem.split())[:400]}", flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    (options.keep / f"{seed}.yaml").write_bytes(text.encode())
    print(f"{options.count:,} workflows over {len(types)} block types, beside Skyvern {SKYVERN_VERSION}:")
    for what, count in [*tally.items(), ("disagreements", failed)]:
        print(f"{count:>7,} {what}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
