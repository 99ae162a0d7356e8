"""Conversion beside that of the first release, which is taken from git's history.

    python -m benchmarks.release [--rounds 15] [--seed N]

Each side converts in a process of its own. They take turns on the same newly generated document, and each ratio is the
median of the rounds' ratios of CPU time. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import yaml

from benchmarks.conversion import document

ROOT = Path(__file__).parents[1]
RELEASE = "5d4bdf1"
TARGET = 1.1

_TIMER = """
import gc, json, sys, time
from workflow_copilot.workflow import convert
for line in sys.stdin:
    text = json.loads(line)
    gc.collect()
    started = time.process_time()
    assert convert(text).definition
    print(time.process_time() - started, flush=True)
"""

# Every block reads fields of a result or an item, which is where the checks on data flow have most to do.
_STAGE = """
- {block_type: http_request, label: fetch_N, next_block_label: read_N, url: "{{ api }}/N", continue_on_failure: true}
- block_type: extraction
  label: read_N
  next_block_label: each_N
  url: "{{ fetch_N_output.body.link }}"
  data_extraction_goal: List the orders of {{ fetch_N_output.body.customer.name }}.
  data_schema:
    type: object
    properties:
      orders: {type: array, items: {type: object, properties: {id: {type: string}, total: {type: number}}}}
- block_type: for_loop
  label: each_N
  next_block_label: fetch_NEXT
  loop_variable_reference: read_N_output.extracted_information.orders
  loop_blocks:
    - block_type: conditional
      label: test_N
      branch_conditions:
        - {criteria: {expression: "{{ current_value.total > N }}"}, next_block_label: send_N}
        - {is_default: true}
    - block_type: http_request
      label: send_N
      method: POST
      url: "{{ api }}/orders/{{ current_value.id | urlencode }}"
      body: {total: "{{ current_value.total | json }}", status: "{{ fetch_N_output.status_code }}"}
"""


def data_flow(rng: random.Random, blocks: int) -> str:
    first = rng.randrange(10**6)
    stages = (_STAGE.replace("NEXT", str(n + 1)).replace("N", str(n)) for n in range(first, first + blocks // 5))
    listed = yaml.load("".join(stages), yaml.CSafeLoader)
    del listed[-1]["next_block_label"]
    parameters = [{"parameter_type": "workflow", "key": "api", "workflow_parameter_type": "string"}]
    workflow = {"title": "Orders", "workflow_definition": {"parameters": parameters, "blocks": listed}}
    return yaml.dump(workflow, Dumper=yaml.CSafeDumper, sort_keys=False)


@contextmanager
def converter(source: Path) -> Iterator[Callable[[str], float]]:
    """Gives a function from a text to the CPU seconds that the code in `source` takes to convert it."""
    env = os.environ | {"PYTHONPATH": str(source), "PYTHONHASHSEED": "0"}
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", _TIMER], env=env, stdin=pipe, stdout=pipe, text=True) as process:

        def seconds(text: str) -> float:
            assert process.stdin and process.stdout
            print(json.dumps(text), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield seconds


@contextmanager
def released_source() -> Iterator[Path]:
    """A folder to import the release from."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder, "src")


def beside_release(rng: random.Random, rounds: int) -> Iterator[tuple[str, bool]]:
    with released_source() as source, converter(ROOT / "src") as today, converter(source) as released:
        for what, make in (("of every type", document), ("that pass data on", data_flow)):
            for blocks in (100, 1000):
                times = []
                for number in range(rounds + 1):
                    text = make(rng, blocks)
                    taken = {side: side(text) for side in ((today, released) if number % 2 else (released, today))}
                    times.append((taken[today], taken[released]))
                del times[0]  # It paid for imports.
                ratio = median(now / then for now, then in times)
                now, then = (median(each) * 1000 for each in zip(*times, strict=True))
                figures = f"{now:.1f} against {then:.1f} ms; target at most {TARGET}"
                yield f"{blocks:,} blocks {what}: {ratio:.2f} times the release's time ({figures})", ratio <= TARGET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print(f"Conversion beside the release's, seed {options.seed}, {options.rounds} rounds", flush=True)
    missed = False
    for line, is_met in beside_release(random.Random(options.seed), options.rounds):
        print(f"  {line}{'' if is_met else '  MISSED'}", flush=True)
        missed |= not is_met
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
