"""Runs turns and sync on three replicas while things break, then counts what was lost. All of it stays on loopback.

The seed fixes the order of the faults and what each user does. How they interleave is up to the machine.

Twelve users share the replicas and one PostgreSQL. Every 30 turns a replica is killed, drained or frozen, or the
database crashes. A longer run spreads 50 such faults evenly, and `--turns 100` has one of each kind. Throughout,
clients vanish and 20% of model calls fail, while users steer, retry, answer pauses, cancel, accept and reject.
Meanwhile the replicas poll a scripted Skyvern, whose runs end late, are retried and fail, and they draft fixes.

It fails unless every kind of fault happened and audit.py finds none of these: a message, a steering message, a run, a
fix or an accepted change that was lost or doubled; a gap or a repeat in a stream or in the event log; an event that was
seen and not stored; a turn that never stopped; a change that nobody accepted; a reply that differs from its stream; a
proposal that the log tells wrongly; a run in the wrong incident; an unexpected error.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import random
import signal
import sys
import time

from tests.chaos.audit import audit
from tests.chaos.faults import FAULTS, LEASE_SECONDS
from tests.chaos.model import Model
from tests.chaos.night import NIGHTS_EVENTS, Night
from tests.chaos.users import Ledger, User, follow_log, until_followers_catch_up
from tests.support import postgres as postgres_support
from tests.support.service import Process, is_cleared
from tests.support.skyvern import FakeSkyvern
from workflow_copilot.testing import ScriptedModel

REPLICAS = 3
USERS = 12
TURNS_PER_FAULT = 30
MOST_FAULTS = 50  # Each costs a restart or a lease, so a long run spreads them out.
MODEL_FAULT_RATE = 0.2
MIN_TURNS = 100
MUST_HAPPEN = [
    *FAULTS,
    "turns taken over",
    "clients dropped",
    "streams attached again",
    "followers attached again",
    "model calls faulted at random",
    "errors retried",
    "pauses answered",
    "turns steered",
    "turns cancelled",
    "turns completed",
    "proposals accepted",
    "proposals rejected",
    "proposals made in the second half",
    *NIGHTS_EVENTS,
]


async def load_and_break(replicas, postgres, ledger, turns, seed):
    """Run turns in batches, with a fault in the midst of each, so that it always meets work under way."""
    numbers, dice, began = asyncio.Queue(), random.Random(seed), time.monotonic()
    size = max(min(TURNS_PER_FAULT, turns // len(FAULTS)), turns // MOST_FAULTS)
    names = itertools.chain.from_iterable(dice.sample(list(FAULTS), len(FAULTS)) for _ in itertools.count())

    async def work(user):
        while (number := await numbers.get()) is not None:
            await user.take_turn(number)

    async def until_waiting(at_most):
        while numbers.qsize() > at_most:
            await asyncio.sleep(0.01)

    async with asyncio.TaskGroup() as users:
        for _ in range(USERS):
            users.create_task(work(User([replica.address for replica in replicas], ledger, seed)))
        for first, name in zip(range(0, turns, size), names, strict=False):
            batch = range(first, min(first + size, turns))
            for number in batch:
                numbers.put_nowait(number)
            await until_waiting(len(batch) // 3)
            await FAULTS[name](dice.choice(replicas), postgres)
            ledger.tally[name] += 1
            await until_waiting(0)
            print(f"{time.monotonic() - began:5.0f} s {batch.stop:6,} turns begun; {name}: {ledger.tally[name]}")
        for _ in range(USERS):
            numbers.put_nowait(None)


async def run(postgres, turns, seed):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    ledger, url = Ledger(), await postgres.new_database()
    script = Model(random.Random(seed), ledger, MODEL_FAULT_RATE)
    async with contextlib.AsyncExitStack() as stack:
        night = Night(stack.enter_context(FakeSkyvern()), random.Random(seed), ledger)
        model = ScriptedModel(lambda request: night.answer(request) or script(request), record=False)
        await stack.enter_async_context(model)
        settings = {"lease_seconds": LEASE_SECONDS, "model_backoff_seconds": 0.05, **night.settings}
        replicas = [await stack.enter_async_context(Process(url, model.url, **settings)) for _ in range(REPLICAS)]
        addresses = [replica.address for replica in replicas]
        followers = [asyncio.create_task(follow_log(addresses[n:] + addresses[:n], ledger)) for n in range(REPLICAS)]
        try:
            async with asyncio.timeout(seconds := 300 + turns):
                await night.begin(replicas[0], url)
                await load_and_break(replicas, postgres, ledger, turns, seed)
                await night.end()
                await until_followers_catch_up(addresses[0], ledger)
        except TimeoutError:
            ledger.surprises.append(f"the run did not end within {seconds} seconds")
            if not (postgres.folder / "data/postmaster.pid").exists():
                postgres.start()
        for follower in followers:
            follower.cancel()
        ledger.tally["proposals made in the second half"] = sum(
            sent.events[-1].completed.HasField("proposal") for sent in ledger.sent[turns // 2 :] if sent.events
        )
        for replica in replicas:
            lines = replica.log_path.read_text().splitlines()
            ledger.tally["turns taken over"] += sum('"took over a turn"' in line for line in lines)
            ledger.surprises += [f"a replica logged {line}" for line in lines if "Traceback" in line]
        return ledger, await audit(url, ledger)


def report(ledger, findings):
    """Print the tally and the findings, and return the exit code."""
    print(f"\n{len(ledger.sent):7,} messages sent\n{ledger.tally['model calls']:7,} model calls")
    print(f"{len(ledger.runs):7,} runs in Skyvern")
    for name in MUST_HAPPEN:
        print(f"{ledger.tally[name]:7,} {name}" + ("" if ledger.tally[name] else " (it never happened)"))
    print()
    for name, found in vars(findings).items():
        print(f"{len(found):7,} {name.replace('_', ' ')}", *found[:10], sep="\n          ")
    passed = not findings.nonzero() and all(ledger.tally[name] for name in MUST_HAPPEN)
    print("\nPassed." if passed else "\nFAILED.")
    return 0 if passed else 1


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--turns", type=int, default=1000, help=f"at least {MIN_TURNS}, so that every fault strikes")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.turns < MIN_TURNS:
        parser.error(f"--turns must be at least {MIN_TURNS}, so that every fault strikes")
    if not postgres_support.binaries():
        parser.error("no PostgreSQL server is installed (initdb was not found)")
    for name in filter(is_cleared, list(os.environ)):
        del os.environ[name]
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{arguments.turns:,} turns from {USERS} users on {REPLICAS} replicas, with seed {arguments.seed}")
    with postgres_support.Postgres() as postgres:
        return report(*asyncio.run(run(postgres, arguments.turns, arguments.seed)))


if __name__ == "__main__":
    sys.exit(main())
