"""`test` and the service say which code no case ran."""

import json
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from tests.support import page_cases
from tests.support.sketch import block, workflow
from workflow_copilot.cli.commands.test import app
from workflow_copilot.v1.cases_pb2 import UnrunReason, UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest
from workflow_copilot.workflow import apply_edits, parse_edits

ADD = block("add", "code", code="total = 1 + 1")
CLICK = block("click", "code", code='await page.click("#pay")')
GIVEN = "cases:\n  - {name: given, blocks: {add: {output: {total: 3}}}}\n"
REAL = "  - {name: real}\n"
FLAG = "--fail-on-unrun-code"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(blocks, cases, *options):
        (tmp_path / "w.yaml").write_text(workflow(*blocks))
        (tmp_path / "w.cases.yaml").write_text(cases)
        return CliRunner().invoke(app, ["w.yaml", *options], catch_exceptions=False)

    return run


def test_it_is_said_and_fails_only_with_the_flag(run):
    result = run([ADD, CLICK], GIVEN)
    first, second = (line for line in result.stdout.splitlines() if "never ran" in line)
    assert result.exit_code == 0
    assert '"add", w.yaml:' in first and first.endswith("a case gives its result")
    assert '"click", w.yaml:' in second and second.endswith("no case ran it on recorded pages")
    strict = run([ADD], GIVEN, FLAG)
    assert strict.exit_code == 1 and FLAG in strict.stdout.splitlines()[-1]


@pytest.mark.usefixtures("browser")
def test_code_that_its_pages_stop_has_run(tmp_path):
    (tmp_path / "w.yaml").write_text(page_cases.CODE.replace('"ana"', '"anna"'))
    (tmp_path / "w.cases.yaml").write_text(page_cases.CASES)
    (tmp_path / page_cases.NAME).write_text(page_cases.pages_text())
    result = CliRunner().invoke(app, [str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 1 and '"anna"' in result.stdout and "never ran" not in result.stdout


def test_no_case_has_to_reach_the_block_that_keeps_the_last_page(tmp_path):
    edited = apply_edits(workflow(CLICK), parse_edits([{"op": "keep_last_page"}]))
    (tmp_path / "w.yaml").write_text(edited)
    (tmp_path / "w.cases.yaml").write_text(f"cases:\n{REAL}")
    result = CliRunner().invoke(app, [str(tmp_path), "--fail-on-unreached"], catch_exceptions=False)
    assert result.exit_code == 0 and "keep_last_page" not in result.stdout


def test_one_case_that_runs_the_code_is_enough(run):
    result = run([ADD], GIVEN + REAL, FLAG)
    assert result.exit_code == 0 and "never ran" not in result.stdout


def test_each_format_has_it(run):
    stopped = "cases: [{blocks: {add: {fails: true}}, expect: {outcome: failed}}]"
    report = json.loads(run([ADD, CLICK], stopped, FLAG, "--format", "json").stdout)
    found = [(code["label"], code["reason"]) for code in report["workflows"][0]["unrun_code"]]
    assert not report["passed"] and found == [("add", "result_given"), ("click", "unreached")]

    for flags, failures, level in [([], "0", "notice"), ([FLAG], "1", "error")]:
        junit = run([ADD], GIVEN, *flags, "--format", "junit").stdout
        assert ElementTree.fromstring(junit).get("failures") == failures and "a case gives its result" in junit
        assert run([ADD], GIVEN, *flags, "--format", "github").stdout.startswith(f"::{level} file=w.yaml,")


async def test_the_service_says_it_of_each_case(service):
    created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=workflow(ADD, CLICK)))
    request = UpdateCasesRequest(workflow_id=created.workflow.workflow_id, yaml=GIVEN + REAL)
    results = (await service.workflows.UpdateCases(request)).results
    assert [[(code.block_label, UnrunReason.Name(code.reason)) for code in one.unrun_code] for one in results] == [
        [("add", "UNRUN_REASON_RESULT_GIVEN"), ("click", "UNRUN_REASON_USES_PAGE")],
        [("click", "UNRUN_REASON_USES_PAGE")],
    ]
