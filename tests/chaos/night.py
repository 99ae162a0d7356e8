"""A Skyvern account whose runs go on, and fail, while the replicas poll it and it has faults of its own."""

import asyncio
import contextlib
import itertools
import json

import grpc

from tests.support.account import COMPLETED, TEMPLATE, TIMEOUT, Account, failing
from tests.support.skyvern import KEY, Fault, Reading
from workflow_copilot.incidents.triage import FIX_MESSAGE
from workflow_copilot.store import open_database, organizations
from workflow_copilot.testing import Step
from workflow_copilot.v1.activity_pb2 import FIX_STATE_NOT_PROPOSED

SECONDS_A_RUN = 0.2
BLOCKS = [f"block_{letter}" for letter in "abcdefgh"]
"""Each has two causes. The runs reach them one by one, so that incidents open all through the faults."""
NIGHTS_EVENTS = ["runs that ended late", "runs that were retried", "Skyvern's faults", "fixes drafted"]


class Night:
    def __init__(self, skyvern, random, ledger):
        self._skyvern, self._random, self._ledger = skyvern, random, ledger
        self._unfinished = []
        self.settings = {"env": {"SKYVERN_API_KEY": KEY}, "skyvern_url": skyvern.url, "sync_interval_seconds": 0.2}

    def answer(self, request):
        """Return the model's reply, if the request is for a drafted fix."""
        if FIX_MESSAGE[:40] in json.dumps(request["messages"][0]):
            return Step(text="No edit can fix this, as far as the runs show.", chunk_chars=8, interval=0.05)
        return None

    async def begin(self, replica, database_url):
        self._account = await Account.of(replica, self._skyvern)
        database = await open_database(database_url)
        await database.write(organizations.update, "default", sync_runs=True, draft_fixes=True, daily_fix_limit=100)
        await database.close()
        self._running = asyncio.create_task(self._keep_running())

    async def _keep_running(self):
        dice, tally = self._random, self._ledger.tally
        for number in itertools.count():
            await asyncio.sleep(SECONDS_A_RUN)
            block, reason = dice.choice(BLOCKS[: 1 + number // 25]), dice.choice([TEMPLATE, TIMEOUT, None, None])
            ending = failing(reason, block) if reason else COMPLETED
            how = dice.choice([None, None, "runs that ended late", "runs that were retried"])
            first = {None: ending, "runs that ended late": Reading("running")}.get(how, failing(retry_pending=True))
            with self._skyvern._lock:
                run_id = self._account.run(first)
            self._ledger.runs[run_id] = reason and (block, reason)
            if how:
                tally[how] += 1
                self._unfinished.append((run_id, ending))
            if self._unfinished and dice.random() < 0.4:
                self._finish(*self._unfinished.pop(dice.randrange(len(self._unfinished))))
            if dice.random() < 0.03:
                tally["Skyvern's faults"] += 1
                self._skyvern.faults.append(Fault("GET .*", dice.choice([429, 500, 502]), times=dice.randint(1, 3)))

    def _finish(self, run_id, ending):
        self._skyvern.runs[run_id].readings = [ending]

    async def end(self):
        """Lets every run end, and waits for sync and the fixes."""
        self._running.cancel()
        self._skyvern.faults.clear()
        for unfinished in self._unfinished:
            self._finish(*unfinished)
        for _ in range(120):
            with contextlib.suppress(grpc.aio.AioRpcError):  # The replica may only just be up again.
                await self._account.sync(explain=True)
                states = [i.fix_state for i in await self._account.incidents() if i.explanation.rule == "template"]
                self._ledger.tally["fixes drafted"] = states.count(FIX_STATE_NOT_PROPOSED)
                if set(states) <= {FIX_STATE_NOT_PROPOSED}:
                    return
            await asyncio.sleep(0.5)


async def audit_runs(tx, ledger, findings):
    """Check that each run is in its cause's incident, once, and that each cause in the workflow got one turn."""
    rows = await tx.all(
        "SELECT o.run_id, i.id, i.chat_id FROM run_outcomes o LEFT JOIN incidents i ON i.id = incident_id"
    )
    stored = {row["run_id"]: row["id"] for row in rows}
    findings.runs_missed_or_misplaced += [f"{run_id} was missed" for run_id in ledger.runs if run_id not in stored]
    pairs = {(cause, stored[run_id]) for run_id, cause in ledger.runs.items() if run_id in stored}
    if not len(pairs) == len({cause for cause, _ in pairs}) == len({incident for _, incident in pairs}):
        findings.runs_missed_or_misplaced.append(f"causes and incidents do not pair off: {pairs}")

    fixable = {incident for cause, incident in pairs if cause and cause[1] == TEMPLATE}
    with_chat = {row["id"] for row in rows if row["chat_id"]}
    turns = await tx.all("SELECT turns.id FROM turns JOIN chats ON chats.id = chat_id WHERE actor = 'on-call'")
    if with_chat != fixable or len(turns) != len(fixable):
        findings.fixes_lost_or_doubled.append(f"{len(turns)} turns in {len(with_chat)} of {len(fixable)} incidents")
