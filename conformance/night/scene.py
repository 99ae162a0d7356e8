"""What the chapters of the story share: the servers, and shorthands for runs and incidents."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from conformance import skyvern_server
from conformance.night.ledger import Ledger
from conformance.night.workflow import Job, jobs
from conformance.page_replay.recording import RUN_SECONDS
from conformance.page_replay.sites import Site
from conformance.testbed import Testbed, expect, polling
from workflow_copilot.v1 import activity_pb2 as pb

RUNS_AT_ONCE = 2


@dataclass(frozen=True)
class Ran:
    job: Job
    run_id: str
    status: str


@dataclass
class Scene:
    testbed: Testbed
    site: Site
    upgraded: Site
    """The same site on Django 5.2. Runs reach it only through the address of `site`."""
    ledger: Ledger
    jobs: Iterator[Job] = field(default_factory=lambda: iter(jobs()))
    skyvern_id: str = ""
    good_runs: list[Ran] = field(default_factory=list)

    @property
    def file(self) -> Path:
        return self.testbed.folder / "book-invoices.yaml"

    async def run(self, job: Job | None = None, browser: str | None = None) -> Ran:
        """Run a job to its end, by default the next one, in Skyvern's own browser unless another is given."""
        job = job or next(self.jobs)
        request = {"workflow_id": self.skyvern_id, "parameters": job.inputs, "browser_address": browser}
        run_id = (await self.testbed.ask("/v1/run/workflows", request | {"proxy_location": "NONE"}))["run_id"]
        return Ran(job, run_id, await self.end_of(run_id))

    async def run_many(self, count: int) -> list[Ran]:
        """Run the next jobs, a few at once. Runs in one browser would close each other's pages."""
        waiting, done = [next(self.jobs) for _ in range(count)], []

        async def run_in(browser: str) -> None:
            while waiting:
                done.append(await self.run(waiting.pop(0), browser))

        with contextlib.ExitStack() as stack:
            await asyncio.gather(*(run_in(stack.enter_context(skyvern_server.chromium())) for _ in range(RUNS_AT_ONCE)))
        return done

    async def end_of(self, run_id: str) -> str:
        """Wait until the service has found a run by itself, which it does when the run ends. Returns its status."""
        async for _ in polling(RUN_SECONDS):
            stored = await self.testbed.service.activity.ListRuns(pb.ListRunsRequest(page_size=100))
            if any(run.run_id == run_id for run in stored.runs):
                break
        return str((await self.testbed.ask(f"/v1/runs/{run_id}"))["status"])

    def runs_in_skyvern(self) -> list[str]:
        return self.testbed.stored(
            "SELECT workflow_run_id FROM workflow_runs WHERE workflow_permanent_id = ? ORDER BY created_at",
            self.skyvern_id,
        )

    def booked(self, job: Job) -> dict[str, str]:
        """The amounts that the ledger has for a job's invoices."""
        return {entry["number"]: entry["amount"] for entry in self.ledger.entries if entry["number"] in job.amounts}

    def went_well(self, ran: Ran) -> bool:
        return ran.status == "completed" and self.booked(ran.job) == ran.job.amounts

    async def incidents(self) -> list[pb.Incident]:
        return list((await self.testbed.service.activity.ListIncidents(pb.ListIncidentsRequest())).incidents)

    async def incident(
        self, kind: pb.IncidentKind.ValueType, until: Callable[[pb.Incident], object] = bool
    ) -> pb.Incident:
        """Return the one incident of a kind, once `until` is true of it."""
        async for _ in polling():
            found = [incident for incident in await self.incidents() if incident.kind == kind]
            if len(found) != 1:
                await self.testbed.command("incidents", "--all")
                expect(False, f"there is one incident of the kind {pb.IncidentKind.Name(kind)}")
            if until(found[0]):
                break
        return found[0]
