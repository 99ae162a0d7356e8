"""The inputs in faults/, made after public reports. Each stands for a kind. The expectations are model-labelled."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.sketch import block, loop, parameter, workflow
from workflow_copilot.workflow import apply_edits, check, load, parse_edits, read_workflow, repair
from workflow_copilot.workflow.simulation.cases.judging import run_case
from workflow_copilot.workflow.simulation.cases.reading import read_cases

FAULTS = Path(__file__).parent / "faults"
ROWS = parameter("rows", [1], "json")

# All that is found in a file: the rule, the suggestion, and a part of the message.
FINDINGS = {
    "result-shape-1.yaml": [("unknown-output-field", "pick.city", "no .output")],
    "result-shape-3.yaml": [("unknown-output-field", "read_order.output.total", "only the bare label")],
    "result-shape-4.yaml": [("unknown-output-field", "city", "json_schema")],
    "loop-field-1.yaml": [("unknown-output-field", "read_order_output.extracted_information.links", "its list")],
    "sure-to-fail-1.yaml": [("nothing-to-validate", "", "terminates")],
    "sure-to-fail-3.yaml": [("empty-field", "", "s3_bucket, no aws_access_key_id, no aws_secret_access_key")],
    "sure-to-fail-5.yaml": [("empty-field", "", "credential_id, no sheet_name or range")],
    "unknown-field-advice-1.yaml": [
        ("incomplete-block", "loop_over_parameter_key", "did you mean"),
        ("missing-field", "loop_blocks", "did you mean"),
    ],
    "unknown-field-advice-2.yaml": [("missing-field", "", "belong under workflow_definition.blocks")],
    "wrong-hint-1.yaml": [("undefined-name", "current_date", "current_timestamp")],
    "wrong-hint-2.yaml": [("unreachable-block", "", 'link to it from "open_shop", or remove it')],
    "bad-recipient-1.yaml": [("invalid-recipient", "", "not an email address")],
    "login-unbound-1.yaml": [("unbound-login", "portal_login", 'add "portal_login" to its parameter_keys')],
    "login-unbound-2.yaml": [("unbound-login", "portal_login", 'add "portal_login" to its parameter_keys')],
    "single-brace-1.yaml": [("single-brace", "{{ current_value }}", "not filled in")],
    "json-comment-1.json": [("yaml-syntax", "", "// comment")],
    "local-path-1.yaml": [("unusable-file", "SKYVERN_DOWNLOAD_DIRECTORY", "inside the run's download folder")],
    "local-path-3.yaml": [("unusable-file", "", "Windows path")],
    "local-path-4.yaml": [("undefined-name", "SKYVERN_DOWNLOAD_DIRECTORY", "with no braces")],
    "simulated-empty-1.yaml": [],
    "simulated-empty-3.yaml": [],
    "tab-in-text-1.yaml": [],
    "edit-bytes-1.yaml": [],
    "edit-bytes-2.yaml": [],
}


def text_of(name):
    return (FAULTS / name).read_text()


def setting(label, field, value):
    return parse_edits([{"op": "set", "label": label, "field": field, "value": value}])


def test_every_file_is_judged():
    assert {path.name for path in FAULTS.iterdir() if ".cases." not in path.name} == set(FINDINGS)


@pytest.mark.parametrize("name", FINDINGS)
def test_what_is_found(name):
    found = check(text_of(name)).diagnostics
    assert [(d.rule, d.suggestion) for d in found] == [row[:2] for row in FINDINGS[name]]
    for diagnostic, (*_, words) in zip(found, FINDINGS[name], strict=True):
        assert words in diagnostic.message


@pytest.mark.parametrize("path", sorted(FAULTS.glob("*.cases.yaml")), ids=lambda path: path.name)
def test_a_case_passes(path):
    tested = read_workflow(text_of(path.name.replace(".cases", "")))
    [case] = read_cases(path.read_text(), tested)
    assert [str(difference) for difference in run_case(tested, case).differences] == []


def test_a_comment_in_json_is_shown_on_its_line():
    assert check(text_of("json-comment-1.json")).errors[0].line == 2


def test_repair_renames_the_fields_of_a_loop():
    text = text_of("unknown-field-advice-1.yaml")
    repaired = text.replace("loop_over:", "loop_over_parameter_key:").replace("      blocks:", "      loop_blocks:")
    assert (repair(text).text, check(repaired).diagnostics) == (repaired, ())


@pytest.mark.parametrize("name", ["edit-bytes-1.yaml", "edit-bytes-2.yaml"])
def test_an_edit_changes_one_line(name):
    text = text_of(name)
    assert apply_edits(text, setting("rest", "wait_sec", 4)) == text.replace("wait_sec: 3", "wait_sec: 4")


@pytest.mark.parametrize("header", ["|", ">-", "|+ # a table", "|\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_text_may_begin_with_a_tab(header, line_end):
    text = text_of("tab-in-text-1.yaml").replace("|", header) + "    - {block_type: wait, label: rest, wait_sec: 3}\n"
    text = text.replace("\n", line_end)
    assert (check(text).diagnostics, load(text), repair(text).text) == ((), yaml.safe_load(text), text)
    assert apply_edits(text, setting("rest", "wait_sec", 4)) == text.replace("wait_sec: 3", "wait_sec: 4")


def defined(definition, **top):
    return json.dumps({"title": "t", "workflow_definition": definition, **top})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (defined({"parameters": [ROWS], "steps": [loop("l", "rows", block("a"))]}), 'did you mean "blocks"'),
        (defined({"parameters": []}, blocks=[block("a")]), "under workflow_definition"),
        (defined({"blocks": [loop("l", "rows", block("a"))]}, parameters=[ROWS]), "under workflow_definition"),
        (json.dumps({"title": "t", "definition": {"parameters": [], "blocks": []}}), '"workflow_definition"'),
        (json.dumps({"workflow": load(workflow(block("a")))}), "up one level"),
        (workflow(block("a", "pdf_fill", config={"file_url": "x", "prompt": "y"})), "up one level"),
        (workflow(block("a", "http_request", config={"url": "{{ rows }}"}), parameters=[ROWS]), "up one level"),
        (workflow(block("a", "while_loop", condition={"expression": "{{ 0 }}"}, do=[block("b")])), '"loop_blocks"'),
    ],
)
def test_one_misplaced_key_gives_one_short_finding(text, words):
    (found,) = check(text).diagnostics
    assert words in found.message
    assert len(found.message) < 140


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("current_timestamp", "current_date"),
        ("current_page", ""),
        ("current_val", "current_value"),
        ("item", "current_value"),
        ("latr_output", ""),
        ("invoice_output", ""),
        ("frst_output", "first_output"),
    ],
)
def test_a_hint_names_only_what_would_work(name, suggestion):
    visit = block("visit", "goto_url", url=f"{{{{ {name} }}}}")
    (found,) = check(workflow(block("first"), loop("l", "{{ [1] }}", visit), block("later"))).diagnostics
    assert (found.rule, found.suggestion) == ("undefined-name", suggestion)
