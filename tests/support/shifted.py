"""A workflow that reads a row by position and books it, and its runs before and after a column is added in front."""

import json
import random

from tests.support.replay import API, completed, get, post, requested, with_runs, workflow
from tests.support.runs import ran
from workflow_copilot.v1.activity_pb2 import ListIncidentsRequest

READING = "return {'number': cells[0], 'amount': cells[1]}"
FIX = "return {'number': cells[-2], 'amount': cells[-1]}"


def reading_with(code=READING):
    read = {"block_type": "code", "label": "read", "code": f'cells = "{{{{ row_output.body }}}}".split(";")\n{code}'}
    return workflow(get("row", "/row"), read, post("book", "/bookings", {"number": "{{ read_output.number }}"}))


def run_of_row(cells, run_id, second):
    run = completed(
        requested("row", "GET", f"{API}/row", answer=";".join(cells)),
        ran("read", block_type="code", output=json.dumps({"number": cells[0], "amount": cells[1]})),
        requested("book", "POST", f"{API}/bookings", {"number": cells[0]}, answer={}),
        run_id=run_id,
    )
    run.end_time.FromSeconds(1_800_000_000 + second)
    return run


async def with_shifted_run(service, text=None):
    """Store the workflow with 30 good runs and a wrong one. Returns its id, and the incident."""
    chance = random.Random(1)
    rows = [[f"INV-{1000 + number}", f"{chance.uniform(10, 900):.2f}"] for number in range(30)]
    runs = [run_of_row(cells, f"good-{number}", number) for number, cells in enumerate(rows)]
    runs.append(run_of_row(["2027-01-02", "INV-1030", "77.10"], "shifted", 30))
    workflow_id = await with_runs(service, text or reading_with(), runs)
    (incident,) = (await service.activity.ListIncidents(ListIncidentsRequest())).incidents
    return workflow_id, incident
