"""The data of a run whose code failed, and whose fallback read the table."""

import json

import pytest

from tests.support.ledger import TEXT, USUAL_RUNS, Ledger, emptied, invoices, redated, swapped, undated, usual
from tests.support.runs import ran
from workflow_copilot.v1.activity_pb2 import INCIDENT_KIND_FELL_BACK, INCIDENT_KIND_WRONG_DATA


def annotated(rows):
    """Add what only the code gives, and a field that is often empty."""
    return [row | {"link": f"/{row['order']}", "note": "" if at % 3 else "late"} for at, row in enumerate(rows)]


def as_numbers(rows):
    return [row | {"amount": float(row["amount"][1:])} for row in rows]


def with_placeholders(rows):
    return [row | {"note": row["note"] or "N/A"} for row in annotated(rows)]


async def reads(ledger, change, *, by_model=False):
    run = ledger.run_of(change)
    join, code = run.blocks.pop(), ran("fast", "failed", block_type="code", failure_reason="TimeoutError")
    run.blocks.append(code if by_model else ran("fast", block_type="code", output=join.output))
    run.blocks.append(ran("worked", block_type="conditional", output=json.dumps({"branch_index": int(by_model)})))
    if by_model:
        run.blocks.append(ran("slow", block_type="extraction", output=join.output))
    rows = json.dumps(change(invoices(ledger.count)))
    run.blocks.extend([join, ran("each", block_type="for_loop", loop_values_json=rows)])
    return await ledger.put(run)


@pytest.fixture
async def ledger(service):
    ledger = await Ledger.of(service, TEXT)
    for _ in range(USUAL_RUNS):
        await reads(ledger, annotated)
    return ledger


@pytest.mark.parametrize("fault", [emptied, swapped, undated])
async def test_wrong_data_ranks_above_the_fallback_that_read_it(ledger, fault):
    for _ in range(2):
        await reads(ledger, fault, by_model=True)
    incident = await ledger.incident()
    assert (incident.kind, incident.failed_block_label, incident.run_count) == (INCIDENT_KIND_WRONG_DATA, "read", 2)


async def test_a_models_way_of_writing_is_no_fault_and_is_not_learned(ledger):
    for change in (usual, redated, as_numbers, with_placeholders):
        for _ in range(3):
            await reads(ledger, change, by_model=True)
    incident = await ledger.incident()
    assert (incident.kind, incident.run_count) == (INCIDENT_KIND_FELL_BACK, 12)
    run = await reads(ledger, lambda rows: redated(annotated(rows)))
    assert {one.block_label for one in run.anomalies} == {"fast", "read"}
