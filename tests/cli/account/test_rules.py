"""`always` rules on their way from a file to the service, the gate and the runs that sync brings."""

from tests.support.invoices import INVOICES, POSITIVE, POSTED, RULES, rows_of
from tests.support.replay import API
from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.v1.activity_pb2 import IncidentKind, ListIncidentsRequest, SyncRunsRequest
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workflow import load


def add_run(skyvern, skyvern_id, amount):
    rows = rows_of([amount])
    sent = {"request_method": "POST", "request_url": f"{API}/ledger", "request_body": {"amount": amount}}
    post = entry("post", block_type="http_request", output={"status_code": 200, "body": {}} | sent)
    loop = entry("each", block_type="for_loop", children=[post], loop_values=rows)
    read = entry("read_invoices", block_type="extraction", output={"extracted_information": {"rows": rows}})
    run_id = skyvern.add_run(skyvern_id, Reading("completed", [loop, read]))
    skyvern.runs[run_id].finished_at = ago()
    return run_id


async def test_pushed_rules_guard_real_runs_and_the_next_push(command, connected, skyvern, tmp_path):
    skyvern_id, folder = skyvern.save(load(INVOICES)), tmp_path / "workflows"
    file, cases = folder / "invoices.yaml", folder / "invoices.cases.yaml"
    await command("pull", folder)
    _, negative = add_run(skyvern, skyvern_id, 20), add_run(skyvern, skyvern_id, -1)
    await connected.activity.SyncRuns(SyncRunsRequest())

    cases.write_text(POSITIVE)
    assert f"in 1 of 2 past runs, such as {negative}" in (await command("push", folder)).output
    add_run(skyvern, skyvern_id, -2)
    await connected.activity.SyncRuns(SyncRunsRequest())
    (incident,) = (await connected.activity.ListIncidents(ListIncidentsRequest())).incidents
    assert (incident.kind, incident.run_count) == (IncidentKind.INCIDENT_KIND_BROKEN_RULE, 1)

    (stored,) = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    await connected.workflows.UpdateCases(
        UpdateCasesRequest(workflow_id=stored.workflow_id, yaml=RULES, base_revision=1)
    )
    await command("pull", folder, "--accepted")
    assert cases.read_text() == POSITIVE + POSTED

    file.write_text(file.read_text().replace("current_value.amount |", "(current_value.amount * 100) |"))
    refused = await command("push", folder, status=1)
    assert 'breaks the rule "what is posted is in range" in 1 run' in refused.output
