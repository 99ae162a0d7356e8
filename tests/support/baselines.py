"""A baseline of the detector of anomalies, which a test feeds with made-up tables of orders."""

import random
from collections.abc import Callable
from datetime import date, timedelta

from tests.support.histories import Row, completed, task
from workflow_copilot.runs.anomalies import Baseline, Deviation, profile_of
from workflow_copilot.v1.activity_pb2 import Run

PEOPLE = ["Ann Ng", "Bo Patel", "Eve Rossi", "Li Young", "Mia Quist", "Hiro Tanaka", "Kwame Smith", "Inès Weiß"]
PLACES = ["New York", "San Jose", "Cape Town", "Las Vegas", "El Paso", "Hong Kong", "São Paulo"]


class Workflow:
    """A workflow's baseline, stored between runs as the service does it, and a source of right rows."""

    def __init__(self) -> None:
        self.rng, self.stored, self.number = random.Random(1), b"", 1000

    def rows(self, count: int | None = None) -> list[Row]:
        return [self.row() for _ in range(self.rng.randint(15, 25) if count is None else count)]

    def row(self) -> Row:
        rng, self.number = self.rng, self.number + 1
        issued = date(2024, 1, 1) + timedelta(rng.randrange(300))
        return {
            "number": f"ORD-{self.number}",
            "customer": rng.choice(PEOPLE),
            "city": rng.choice(PLACES),
            "quantity": rng.randint(1, 9),
            "price": round(rng.uniform(5, 900), 2),
            "total": f"{rng.uniform(50, 3000):,.2f}",
            "issued": f"{issued:%m/%d/%Y}",
            "due": f"{issued + timedelta(30):%m/%d/%Y}",
        }

    def observe(self, run: Run | list[Row], fell_back: tuple[str, ...] = ()) -> list[Deviation]:
        baseline = Baseline.from_bytes(self.stored)
        deviations = baseline.observe(profile_of(run if isinstance(run, Run) else table(run), fell_back))
        self.stored = baseline.to_bytes()
        return deviations

    def accept(self, rows: list[Row]) -> None:
        baseline = Baseline.from_bytes(self.stored)
        baseline.accept(profile_of(table(rows)))
        self.stored = baseline.to_bytes()

    def is_quiet_on(self, runs: int, make: Callable[[int], Run | list[Row]] | None = None) -> None:
        for at in range(runs):
            assert self.observe(make(at) if make else self.rows()) == [], f"run {at}"


def table(rows: list[Row], **inputs: object) -> Run:
    return completed([task("read", {"rows": rows})], **inputs)
