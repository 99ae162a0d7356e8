"""ConversionService, over gRPC."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.calls import eventually, refused
from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.v1 import conversion_pb2 as pb
from workflow_copilot.v1 import edit_pb2
from workflow_copilot.v1.change_pb2 import ChangeKind
from workflow_copilot.v1.diagnostic_pb2 import Severity
from workflow_copilot.workflow import load
from workflow_copilot.workflow.editing import OPERATIONS
from workflow_copilot.workflow.simulation import dry_run

TEXT = workflow(
    block("fetch", "http_request", url="https://example.com/{{ id }}", parameter_keys=["id"], next_block_label="pause"),
    block("pause"),
    parameters=[parameter("id", 2**60 + 1, "integer")],
)
MISTYPED = TEXT.replace("next_block_label: pause", "next_block_label: puase")


@pytest.fixture
def conversion(service):
    return service.conversion


def many(count):
    return workflow(*(block(f"b{n}", "goto_url", url="https://example.com") for n in range(count)))


async def test_convert_repairs_by_default(conversion):
    answer = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=MISTYPED, workflow_id="w_1"))
    assert (answer.valid, answer.input_valid, answer.yaml) == (True, False, TEXT)
    assert [(repair.rule, repair.guessed, repair.block_label) for repair in answer.repairs] == [
        ("unknown-target", False, "fetch")
    ]
    embedded = json.loads(answer.definition_json)["blocks"][0]["parameters"][0]
    assert (embedded["default_value"], embedded["workflow_id"]) == (2**60 + 1, "w_1")


async def test_a_faulty_workflow_is_an_ok_answer(conversion):
    answer = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=MISTYPED, repair_mode=pb.REPAIR_MODE_NONE))
    [found] = answer.diagnostics
    assert (answer.valid, answer.definition_json, answer.yaml) == (False, "", MISTYPED)
    assert (found.severity, found.rule, found.suggestion) == (Severity.SEVERITY_ERROR, "unknown-target", "pause")
    assert MISTYPED.splitlines()[found.line - 1][found.column - 1 : found.end_column - 1] == "puase"


async def test_the_block_graph(conversion):
    text = workflow(
        fork("f", "{{ 1 }}", "each", None, next_block_label="z"), loop("each", "x", block("in")), block("z")
    )
    nodes = (await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=text))).blocks
    assert [(node.label, node.parent_label, list(node.child_labels)) for node in nodes] == [
        ("f", "", []),
        ("each", "", ["in"]),
        ("in", "each", []),
        ("z", "", []),
    ]
    assert [(edge.kind, edge.target_label) for edge in nodes[0].edges] == [
        (pb.EDGE_KIND_BRANCH, "each"),
        (pb.EDGE_KIND_DEFAULT, "z"),
        (pb.EDGE_KIND_MERGE, "z"),
    ]


async def test_parts_can_be_left_out(conversion):
    answer = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=TEXT, omit=["definition_json", "yaml", "blocks"]))
    assert answer == pb.ConvertYamlResponse(valid=True, input_valid=True)
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=TEXT, omit=["definition"]))
    assert '"definition_json"' in refusal.message


async def test_the_largest_workflow_fits_a_default_client_and_holds_up_no_one(service, conversion):
    worker = service.resources.workers._all[0]._pid  # The first job goes to this one.
    os.kill(worker, signal.SIGSTOP)
    large = conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=many(5000)))
    try:
        await eventually(lambda: service.resources.workers._queue._running)
        assert (await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=TEXT))).valid
        assert not large.done()
    finally:
        os.kill(worker, signal.SIGCONT)
    answer = await large
    assert (answer.valid, len(answer.blocks), list(answer.truncated_fields)) == (True, 5000, ["definition_json"])


async def test_diagnostics_are_cut_short_to_fit(conversion):
    text = workflow(*(block(f"b{n}", wait_sec=0) for n in range(50)))
    answer = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=text, omit=["yaml"], max_response_bytes=2000))
    assert answer.ByteSize() <= 2000
    assert 0 < len(answer.diagnostics) < 50
    assert list(answer.truncated_fields) == ["diagnostics", "blocks"]


async def test_each_rpc_names_the_limit(start):
    conversion, text = (await start(max_blocks=3)).conversion, many(4)
    converted = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=text))
    compared = await conversion.DiffYaml(pb.DiffYamlRequest(after_yaml=text))
    walked = await conversion.DryRun(pb.DryRunRequest(yaml=text))
    exported = await conversion.ExportYaml(pb.ExportYamlRequest(definition_json=json.dumps(load(text))))
    for found in (converted.diagnostics[0], compared.after_error, walked.diagnostics[0], exported.diagnostics[0]):
        assert found.rule == "limit-exceeded"
        assert "limit of 3 " in found.message
    assert not (converted.yaml or compared.unified_diff or exported.yaml)
    with refused("INVALID_ARGUMENT", "EDIT_REFUSED") as refusal:
        await conversion.EditYaml(pb.EditYamlRequest(yaml=text, edits=[{"remove_block": {"label": "b0"}}]))
    assert "limit of 3 " in refusal.message


async def test_export_undoes_convert(conversion):
    converted = await conversion.ConvertYaml(pb.ConvertYamlRequest(yaml=TEXT))
    answer = await conversion.ExportYaml(pb.ExportYamlRequest(definition_json=converted.definition_json))
    assert answer.valid
    assert load(answer.yaml)["workflow_definition"] == {**load(TEXT)["workflow_definition"], "version": 2}


@pytest.mark.parametrize("definition", ["", "{", "[]", "{}", '{"blocks": [1]}', "[" * 5000, '{"blocks": "\\ud800"}'])
async def test_export_refuses_what_is_no_definition(conversion, definition):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await conversion.ExportYaml(pb.ExportYamlRequest(definition_json=definition))
    assert refusal.metadata["field"] == "definition_json"


async def test_an_edit_with_no_fields(conversion):
    text = workflow(block("read", "code", code="return await page.title()"))
    answer = await conversion.EditYaml(pb.EditYamlRequest(yaml=text, edits=[{"keep_last_page": {}}]))
    assert answer.valid
    assert load(answer.yaml)["workflow_definition"]["finally_block_label"] == "keep_last_page"


async def test_code_is_put_before_its_fallback(conversion):
    edit = {"block_json": json.dumps({"label": "fast", "code": "await page.reload()"}), "first": "open"}
    text = workflow(block("open", "goto_url", url="https://example.com/"))
    answer = await conversion.EditYaml(pb.EditYamlRequest(yaml=text, edits=[{"try_code_first": edit}]))
    assert answer.valid and [change.name for change in answer.changes] == ["fast", "fast_worked"]


async def test_every_edit_operation(conversion):
    edits = [
        {"set": {"label": "fetch", "field": "headers.Accept", "value_json": '"text/csv"'}},
        {"unset": {"label": "fetch", "field": "parameter_keys"}},
        {"add_block": {"block_json": json.dumps(block("first")), "placement": {"before": "fetch"}}},
        {"add_block": {"block_json": json.dumps(block("last", wait_sec=9))}},
        {"move_block": {"label": "last", "placement": {"after": "first"}}},
        {"remove_block": {"label": "pause"}},
        {"rename_block": {"label": "fetch", "new_label": "get"}},
        {"put_parameter": {"parameter_json": json.dumps(parameter("spare"))}},
        {"remove_parameter": {"key": "spare"}},
        {"rename_parameter": {"key": "id", "new_key": "order"}},
        {"set_setting": {"field": "description", "value_json": '"Orders"'}},
        {"unset_setting": {"field": "folder_id"}},
    ]
    ops = {op for edit in edits for op in edit} | {"keep_last_page", "try_code_first"}
    assert ops == set(OPERATIONS) == set(edit_pb2.Edit.DESCRIPTOR.fields_by_name)
    answer = await conversion.EditYaml(pb.EditYamlRequest(yaml=f"# kept\nfolder_id: f\n{TEXT}", edits=edits))
    assert answer.valid
    assert answer.yaml.startswith("# kept\n")
    assert load(answer.yaml) == load(
        workflow(
            block("first", next_block_label="last"),
            block("last", wait_sec=9, next_block_label="get"),
            block("get", "http_request", url="https://example.com/{{ order }}", headers={"Accept": "text/csv"}),
            parameters=[parameter("order", 2**60 + 1, "integer")],
            description="Orders",
        )
    )
    assert (ChangeKind.CHANGE_KIND_RENAMED, "id") in [(change.kind, change.old_name) for change in answer.changes]
    assert "+description: Orders" in answer.unified_diff


@pytest.mark.parametrize(
    ("edit", "reason", "metadata"),
    [
        ({"remove_block": {"label": "gone"}}, "EDIT_REFUSED", {"index": "1"}),
        ({}, "INVALID_FIELD", {"field": "edits[1]"}),
        ({"set": {"label": "pause", "value_json": "bare"}}, "INVALID_FIELD", {"field": "edits[1].set.value_json"}),
        ({"add_block": {"block_json": "[]"}}, "EDIT_REFUSED", {"index": "1"}),
    ],
)
async def test_a_refused_edit_is_named(conversion, edit, reason, metadata):
    edits = [{"set": {"label": "pause", "field": "wait_sec", "value_json": "5"}}, edit]
    with refused("INVALID_ARGUMENT", reason) as refusal:
        await conversion.EditYaml(pb.EditYamlRequest(yaml=TEXT, edits=edits))
    assert refusal.metadata == metadata


async def test_a_refusal_comes_back_from_a_worker(conversion):
    with refused("INVALID_ARGUMENT", "EDIT_REFUSED") as refusal:
        await conversion.EditYaml(pb.EditYamlRequest(yaml=many(200), edits=[{"remove_block": {"label": "gone"}}]))
    assert refusal.metadata == {"index": "0"}


async def test_diff(conversion):
    answer = await conversion.DiffYaml(pb.DiffYamlRequest(before_yaml=TEXT, after_yaml=TEXT + "    model: {}\n"))
    [change] = answer.changes
    assert (change.name, change.fields[0].field, change.fields[0].after_json) == ("pause", "model", "{}")
    assert not change.fields[0].HasField("before_json")
    assert answer.unified_diff.endswith("\n+    model: {}\n")
    assert "pause<br/>wait, changed" in answer.mermaid


async def test_diff_of_text_that_cannot_be_read(conversion):
    answer = await conversion.DiffYaml(pb.DiffYamlRequest(before_yaml=TEXT + "]\n", after_yaml=TEXT))
    assert (answer.before_error.rule, answer.HasField("after_error"), list(answer.changes)) == (
        "yaml-syntax",
        False,
        [],
    )
    assert answer.unified_diff.endswith("\n-]\n")


async def test_dry_run(conversion):
    answer = await conversion.DryRun(pb.DryRunRequest(yaml=TEXT, parameters_json='{"id": 5}'))
    assert (answer.outcome, [step.label for step in answer.steps]) == (pb.DRY_RUN_OUTCOME_COMPLETED, ["fetch", "pause"])
    assert list(answer.steps[0].rendered) == [pb.RenderedField(field="url", text="https://example.com/5")]
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await conversion.DryRun(pb.DryRunRequest(yaml=TEXT, outputs_json='{"fech": 1}'))
    assert refusal.metadata == {"field": "outputs_json"}


SENDS = workflow(
    block("calc", "code", code="return {'half': 1 / 2}"),
    block("send", "http_request", method="post", url="https://x.example/a b", body={"n": "{{ calc.half | json }}"}),
)


async def test_dry_run_with_a_case(conversion):
    case = "http: {POST /a b: {status: 500, body: no}}\nexpect: {outcome: completed}"
    answer = await conversion.DryRun(pb.DryRunRequest(yaml=SENDS, case_yaml=case))
    assert (answer.outcome, answer.path) == (pb.DRY_RUN_OUTCOME_FAILED, ["calc", "send"])
    (sent,) = answer.requests
    assert (sent.method, sent.url, sent.body_json, sent.unknown) == ("POST", "https://x.example/a b", '{"n": 0.5}', "")
    assert json.loads(answer.outputs_json)["send"]["status_code"] == 500
    assert (answer.steps[0].output_json, answer.steps[1].outcome) == ('{"half": 0.5}', pb.DRY_RUN_OUTCOME_FAILED)
    assert 'expected "completed", got "failed"' in answer.unmet_expectations[0]


async def test_dry_run_of_a_rejection(conversion):
    text = workflow(block("approve", "human_interaction", recipients=["ada@shop.example"]), block("after"))
    answer = await conversion.DryRun(pb.DryRunRequest(yaml=text, case_yaml="blocks: {approve: {cancels: rejected}}"))
    assert [answer.outcome, *(step.outcome for step in answer.steps)] == [pb.DRY_RUN_OUTCOME_CANCELLED] * 2


async def test_a_malformed_case_names_its_line_and_field(conversion):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await conversion.DryRun(pb.DryRunRequest(yaml=SENDS, case_yaml="name: a\nblocks:\n  clac: {}"))
    assert refusal.metadata == {"field": "case_yaml", "line": "3", "case_field": "blocks.clac"}


async def test_a_value_that_nests_deeper_in_each_pass_stops_at_a_limit(conversion):
    body = {"a": "{{ (send_output | default({})).request_body | json }}"}
    send = block("send", "http_request", method="POST", url="https://x.example", body=body)
    text = workflow(block("again", "while_loop", condition={"expression": "{{ true }}"}, loop_blocks=[send]))
    answer = await conversion.DryRun(pb.DryRunRequest(yaml=text))
    assert (answer.outcome, "limit of 200 levels" in answer.message) == (pb.DRY_RUN_OUTCOME_UNKNOWN, True)


@pytest.mark.parametrize(
    ("template", "seconds", "cap"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", 0.5, "0.5 seconds"),
        pytest.param(
            "{{ 'x' * 10**9 }}", 60, "256 MiB", marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux only")
        ),
    ],
)
async def test_a_template_that_runs_away_is_stopped(conversion, monkeypatch, template, seconds, cap):
    monkeypatch.setattr(dry_run, "SECONDS", seconds)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED") as refusal:
        await conversion.DryRun(pb.DryRunRequest(yaml=workflow(block("a", "goto_url", url=template))))
    assert refusal.metadata["limit"] == cap


def test_workers_need_neither_grpc_nor_anthropic():
    program = "import sys, workflow_copilot.server.conversion_jobs; print({'grpc', 'anthropic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_service_leaves_playwright_to_its_workers():
    program = "import sys, workflow_copilot.server.app; print('playwright' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


async def test_the_operator_can_switch_code_off(start):
    service = await start(simulate_code=False)
    answer = await service.conversion.DryRun(pb.DryRunRequest(yaml=SENDS))
    assert answer.requests[0].body_json == '{"n": "{{ calc.half | json }}"}'
    assert "switched off" in answer.requests[0].unknown
