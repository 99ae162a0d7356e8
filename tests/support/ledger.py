"""A workflow that reads a table of invoices, whose runs a test records with right or wrong data."""

import json
import random
from datetime import date, timedelta

from tests.support.history import History
from tests.support.runs import ran, run_of
from workflow_copilot.v1 import activity_pb2 as pb

TEXT = """\
title: Read the invoices
workflow_definition:
  parameters: []
  blocks:
    - block_type: code
      label: read
      code: |
        rows = []
        for row in await page.locator("table#open tr").all():
            cells = await row.locator("td").all_inner_texts()
            rows.append({"order": cells[0], "amount": cells[1], "due": cells[2]})
        return {"rows": rows}
    - block_type: wait
      label: pause
      wait_sec: 1
"""
USUAL_RUNS = 14


def invoices(seed):
    rng = random.Random(seed)
    return [
        {
            "order": f"PO-{rng.randrange(10_000, 99_999)}",
            "amount": f"${rng.uniform(10, 900):.2f}",
            "due": str(date(2026, 1, 1) + timedelta(rng.randrange(300))),
        }
        for _ in range(rng.randint(16, 24))
    ]


def usual(rows):
    return rows


def swapped(rows):
    return [row | {"order": row["amount"], "amount": row["order"]} for row in rows]


def redated(rows, form="%m/%d/%Y"):
    return [row | {"due": date.fromisoformat(row["due"]).strftime(form)} for row in rows]


def undated(rows):
    return [row | {"due": ""} for row in rows]


def emptied(rows):
    return []


class Ledger(History):
    """Its runs are numbered in the order in which they ended."""

    count = 0

    @classmethod
    async def with_history(cls, service, runs=USUAL_RUNS, text=TEXT):
        ledger = await cls.of(service, text)
        for _ in range(runs):
            await ledger.reads()
        return ledger

    def run_of(self, change=usual, *, number=None, version=1, label="read", **fields):
        self.count += number is None
        number = self.count if number is None else number
        block = ran(label, block_type="code", output=json.dumps({"rows": change(invoices(number))}))
        run = run_of(block, run_id=f"read-{number}", status="completed", error="", **fields)
        run.workflow_id, run.workflow_version = self.workflow_id, version
        run.end_time.FromSeconds(1_750_000_000 + 3600 * number)
        return run

    async def put(self, run):
        return (await self.service.activity.RecordRun(pb.RecordRunRequest(run=run))).run

    async def reads(self, change=usual, **options):
        """Record a run whose rows have this change, and return it as it was stored."""
        return await self.put(self.run_of(change, **options))

    async def get(self, run_id, **options):
        return (await self.service.activity.GetRun(pb.GetRunRequest(run_id=run_id), **options)).run

    async def accept(self, incident_id, metadata=(), **fields):
        request = pb.UpdateIncidentRequest(incident_id=incident_id, accept_data=True, **fields)
        return (await self.service.activity.UpdateIncident(request, metadata=metadata)).incident

    async def sql(self, statement):
        return await self.service.database.write(lambda tx: tx.all(statement))
