"""A scripted Skyvern with a large account, in a process of its own. `POST /fill` makes the account anew."""

import contextlib
import json
import random
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import httpx2

from benchmarks import account_workflows
from benchmarks.rig import child
from tests.support import skyvern as fake
from tests.support.account import COMPLETED, failing
from tests.support.histories import invoices
from tests.support.turns import WORKFLOW
from workflow_copilot.workflow import load

LOOK_BACK_SECONDS = 6 * 86_400
FAILURE = "Reached the maximum steps (10)"


@contextlib.asynccontextmanager
async def scripted_skyvern(folder: Path) -> AsyncIterator[httpx2.AsyncClient]:
    async with (
        child("benchmarks.skyvern", folder) as (_, url),
        httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as client,
    ):
        yield client


class LargeAccount(fake.FakeSkyvern):
    def __init__(self):
        super().__init__()
        self.count, self._lists, self._artifacts_by_run = 0, defaultdict(list), {}

    def answer(self, line, query, headers, body):
        self.count += len(self.requests)
        self.requests.clear()
        if line == "POST /fill":
            return 200, self._fill(**body)
        if line == "POST /more":
            return 200, self._more_runs(**body)
        if line == "POST /generate":
            return 200, self._generate(**body)
        if line == "POST /titles":
            return 200, [versions[-1]["title"] for versions in self.versions.values()]
        if line == "POST /tables":
            return 200, self._read_tables(**body)
        if line == "POST /count":  # Requests since it was last asked.
            count, self.count = self.count - 1, 0
            return 200, count
        return super().answer(line, query, headers, body)

    def _fill(self, workflows, runs, fail_every):
        """Make the account anew. Each workflow fails for one cause, and the runs are spread over six days."""
        self._tables = invoices(random.Random(1), "steady")
        self._skyvern_ids = [self.save(load(WORKFLOW)) for _ in range(workflows)]
        self._more_runs(workflows, runs, fail_every, LOOK_BACK_SECONDS)
        return self._skyvern_ids

    def _more_runs(self, workflows, runs, fail_every, seconds=0):
        """Replace the runs with new ones of the first few workflows, spread over the last so many seconds."""
        self._forget_runs()
        for number in range(runs):
            skyvern_id, fails = self._skyvern_ids[number % workflows], number // workflows % fail_every == 0
            reason = f"Order {number} is not at https://shop.example/orders/{number}"
            self._add(skyvern_id, failing(reason) if fails else COMPLETED, seconds * number / runs)

    def _generate(self, seed, workflows, runs_each):
        """Add varied workflows. Each one's latest run failed at its first block, and the earlier ones completed."""
        rng = random.Random(seed)
        documents = [account_workflows.workflow(rng, number) for number in range(workflows)]
        skyvern_ids = [self.save(document) for document in documents]
        for age in range(runs_each):
            for skyvern_id, document in zip(skyvern_ids, documents, strict=True):
                timeline = account_workflows.timeline(document)
                failed = fake.entry(timeline[-1]["block"]["label"], "failed", "navigation", failure_reason=FAILURE)
                reading = fake.Reading("completed", timeline) if age else fake.Reading("failed", [failed], FAILURE)
                self._add(skyvern_id, reading, 3600 * (age + 1))

    def _read_tables(self, runs):
        """Replace the runs with new ones of the first workflow, each of which has read a page of some 24 invoices."""
        self._forget_runs()
        for number in range(runs):
            rows = next(self._tables)
            output = {"status": "completed", "extracted_information": {"rows": rows}}
            timeline = [fake.entry("pause"), fake.entry("open", "completed", "task", output=output)]
            reading = fake.Reading("completed", timeline, fields={"output": {"open_output": output}})
            tree = [
                {"tagName": "tr", "children": [{"tagName": "td", "text": cell} for cell in row.values()]}
                for row in rows
            ]
            page = {"artifact_id": f"a_{number}", "artifact_type": "visible_elements_tree", "content": json.dumps(tree)}
            self._add(self._skyvern_ids[0], reading, 0, [page])

    def _forget_runs(self):
        for kept in (self.runs, self._lists, self._artifacts_by_run):
            kept.clear()

    def _add(self, skyvern_id, reading, seconds_ago, artifacts=()):
        run_id = self.add_run(skyvern_id, reading, artifacts=artifacts)
        run = self.runs[run_id]
        self._artifacts_by_run[run_id] = run.artifacts
        run.created_at = run.finished_at = fake.ago(seconds=seconds_ago)
        self._lists.clear()

    def _artifacts(self):
        return self._artifacts_by_run

    def _page_of_runs(self, query, skyvern_id=None):
        """List one page of runs.

        The page is cut out first, so that a request costs the same however large the account is.
        """
        page, size = int(query["page"][0]), int(query["page_size"][0])
        if not self._lists:
            for run_id, run in sorted(self.runs.items(), key=lambda item: item[1].created_at, reverse=True):
                for key in (None, run.request["workflow_id"]):
                    self._lists[key].append((run_id, run))
        small = fake.FakeSkyvern()
        small.runs = dict(self._lists[skyvern_id][(page - 1) * size : page * size])
        return small._page_of_runs(query | {"page": ["1"]}, skyvern_id)


if __name__ == "__main__":
    fake._Handler.protocol_version, fake._Handler.disable_nagle_algorithm = "HTTP/1.1", True  # Connections last.
    with LargeAccount() as account:
        print(account.url, flush=True)
        threading.Event().wait()
