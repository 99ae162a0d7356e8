"""What holds for the diagnostics of every rule: their positions, their order, and that they quote no secret."""

import pickle
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import Limits, Severity, check, convert

HEAD = "title: t\nworkflow_definition:\n  parameters: []\n  blocks:\n"


def test_a_diagnostic_says_where_it_is():
    text = "\ufeff" + (
        HEAD + "  - {block_type: wait, label: login, wait_sec: 1, model: {é: 😀},\n     next_block_label: fech}\n"
    ).replace("\n", "\r\n")
    (error,) = check(text + "  - {block_type: wait, label: fetch, wait_sec: 1}").diagnostics
    assert (
        str(error)
        == '6:24 block "login" continues to "fech", which is not a block; did you mean "fetch"? [unknown-target]'
    )
    assert (error.severity, error.end_line, error.end_column) == (Severity.ERROR, 6, 28)
    assert (error.path, error.block_label, error.suggestion) == (
        "workflow_definition.blocks[0].next_block_label",
        "login",
        "fetch",
    )


def test_a_fault_in_code_is_shown_on_its_line():
    (error,) = check(HEAD + "  - block_type: code\n    label: a\n    code: |\n      x = 1\n      import os\n").errors
    assert (error.line, error.column, error.end_column) == (9, 7, 16)


def test_all_problems_come_in_one_pass():
    text = workflow(block("a", wait_sec=0, next_block_label="bb"), block("b", "navigation"), title=None)
    assert [error.rule for error in check(text).errors] == [
        "wrong-type",
        "invalid-value",
        "unknown-target",
        "missing-field",
    ]


@pytest.mark.parametrize(
    "text",
    [
        workflow(block("a", "http_request", headers={"X-Api-Key": 48151623})),
        workflow(block("a", "http_request", headers="Authorization: Bearer 48151623abc")),
        workflow(block("a", "file_upload", sftp_password=48151623)),
        workflow(block("a"), parameters=[parameter("password", "48151623abc", "integer")]),
        workflow(block("a"), webhook_callback_url="ftp://me:48151623@example.com"),
        HEAD + "  - {password: *48151623}",
    ],
)
def test_no_message_quotes_a_secret(text):
    result = convert(text)
    assert not result.input_valid
    assert "48151623" not in repr((check(text).diagnostics, result.diagnostics, result.repairs))


def test_limits_can_be_set():
    text = workflow(block("a"), block("b"))
    for name, most in {"max_bytes": 50, "max_blocks": 1, "max_depth": 3, "max_nodes": 10}.items():
        (error,) = check(text, limits=Limits(**{name: most})).errors
        assert name in error.message


def test_results_pickle():
    result = convert(workflow(block("a b"), block("c", "goto_url", url="{{ nope }}")))
    assert pickle.loads(pickle.dumps(result)) == result


def test_an_ordinary_check_imports_no_heavy_library():
    program = (
        "import sys; from workflow_copilot.workflow import check; assert check(sys.stdin.read()).valid;"
        "print({'jinja2', 'pydantic', 'jsonschema', 'rapidfuzz', 'grpc', 'anthropic'} & set(sys.modules))"
    )
    text = (ROOT / "examples" / "invoices.yaml").read_text()
    assert (
        subprocess.run([sys.executable, "-c", program], input=text, text=True, capture_output=True).stdout == "set()\n"
    )
