"""Conversion to the definition that Skyvern stores, and export back from it."""

import json
import random

import pytest

from tests.support import sound_workflows
from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import (
    BlockEdge,
    EdgeKind,
    ExportError,
    Form,
    RepairMode,
    check,
    convert,
    export,
    load,
    repair,
    split_bundle,
)
from workflow_copilot.workflow.format.schema import BLOCK_TYPES, PARAMETER_TYPES
from workflow_copilot.workflow.stored_form.to_stored import LOGIN_GOAL

RICH = workflow(
    block(
        "login", "login", url="a.example", parameter_keys=["account"], navigation_goal="Sign in", next_block_label="c"
    ),
    fork("c", "{{ rows }}", "each", "mail", next_block_label="mail"),
    block(
        "each",
        "for_loop",
        loop_over_parameter_key="rows",
        loop_blocks=[block("post", "http_request", url="x", parameter_keys=["name"])],
    ),
    block(
        "mail",
        "send_email",
        sender="a",
        recipients=["b@shop.example"],
        subject="NO",
        body="a\nb",
        custom_smtp_host="mail.example.com",
    ),
    block("tidy", "send_email", sender="a", recipients=["b@shop.example"], subject="s", body="b"),
    parameters=[
        parameter("rows", [{"name": "2026-01-02"}], "json"),
        {"parameter_type": "credential", "key": "account", "credential_id": "cred_1"},
        {"parameter_type": "context", "key": "name", "source_parameter_key": "rows"},
    ],
    last="tidy",
    proxy_location="NONE",
    cdp_connect_headers={"X-Id": "***"},
)


def api_read(text):
    definition = convert(text, workflow_id="w_1").definition
    return load(text) | {
        "workflow_id": "w_1",
        "organization_id": "o_1",
        "version": 7,
        "workflow_definition": definition,
    }


def test_the_schema_has_every_type():
    assert (len(BLOCK_TYPES), len(PARAMETER_TYPES)) == (33, 10)


def test_the_converted_shape():
    definition = convert(
        workflow(block("pause", wait_sec="2"), parameters=[parameter("secs", "3", "integer")]), workflow_id="w_1"
    ).definition
    output, secs = definition.pop("parameters")
    assert (output["key"], output["workflow_id"], output["output_parameter_id"][:3]) == ("pause_output", "w_1", "op_")
    assert (secs["default_value"], secs["workflow_parameter_id"][:3], secs["deleted_at"]) == (3, "wp_", None)
    flags = dict.fromkeys(
        ["continue_on_failure", "disable_cache", "ignore_workflow_system_prompt", "next_loop_on_failure"], False
    )
    pause = {"label": "pause", "block_type": "wait", "next_block_label": None, "model": None, "wait_sec": 2, **flags}
    unset = [
        "finally_block_label",
        "error_code_mapping",
        "retry_policy",
        "workflow_system_prompt",
        "completion_contract",
    ]
    assert definition == {
        "version": 1,
        "blocks": [pause | {"output_parameter": output, "parameters": []}],
        **dict.fromkeys(unset),
    }


def test_references_are_embedded():
    definition = convert(RICH).definition
    by_key = {item["key"]: item for item in definition["parameters"]}
    assert list(by_key) == [
        *(f"{label}_output" for label in ("login", "c", "each", "post", "mail", "tidy")),
        "rows",
        "account",
        "name",
        "smtp_host",
        "smtp_port",
        "smtp_username",
        "smtp_password",
    ]
    login, _, each, *_ = definition["blocks"]
    assert login["parameters"] == [by_key["account"]]
    assert each["loop_over"] == each["loop_blocks"][0]["parameters"][0]["source"] == by_key["rows"]


def test_a_login_gets_a_goal_at_any_depth():
    definition = convert(workflow(loop("a", "the rows", loop("b", "the cells", block("c", "login"))))).definition
    assert definition["blocks"][0]["loop_blocks"][0]["loop_blocks"][0]["navigation_goal"] == LOGIN_GOAL


def test_the_block_graph():
    login, fork_node, each, post, mail, tidy = convert(RICH).blocks
    assert fork_node.edges == (
        BlockEdge(EdgeKind.BRANCH, "each", "{{ rows }}"),
        BlockEdge(EdgeKind.DEFAULT, "mail"),
        BlockEdge(EdgeKind.MERGE, "mail"),
    )
    assert (each.edges, each.children, post.parent_label) == ((BlockEdge(EdgeKind.NEXT, "mail"),), ("post",), "each")
    assert (mail.edges, mail.is_finally, tidy.is_finally) == ((), False, True)
    lines = RICH.splitlines()[login.line - 1 : login.end_line]
    assert (lines[0][login.column - 1 :], lines[-1].strip()) == ("block_type: login", "next_block_label: c")


@pytest.mark.parametrize(
    "through", [json.loads, lambda text: json.loads(text, parse_int=float)], ids=["json", "struct"]
)
def test_export_gives_back_what_was_converted(through):
    expected = load(RICH)
    expected["workflow_definition"]["version"] = 2
    read = through(json.dumps(api_read(RICH)))
    assert json.dumps(load(export(read)), sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert load(export(read["workflow_definition"]))["workflow_definition"] == expected["workflow_definition"]


def test_an_api_read_is_converted_as_it_is_and_repaired_when_a_whole_workflow_is_needed():
    text = json.dumps(api_read(RICH), indent=2)
    result = convert(text)
    assert (result.form, result.text, result.diagnostics) == (Form.EXPORT, text, ())
    assert result.definition["blocks"][0]["parameters"][0]["key"] == "account"
    whole = repair(text, whole=True)
    assert [item.rule for item in whole.repairs] == ["workflow-form"]
    assert (check(whole.text).form, check(whole.text).diagnostics) == (Form.WORKFLOW, ())


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([], "object"),
        ({}, "blocks"),
        ({"blocks": [1]}, "label"),
        ({"blocks": [], "parameters": [{"key": "k", "parameter_type": "azure_secret"}]}, '"k"'),
    ],
)
def test_export_names_what_is_wrong(data, words):
    with pytest.raises(ExportError, match=words):
        export(data)


def test_a_bundle_is_split_with_its_positions():
    one = workflow(block("a"))
    first, second = split_bundle(f"\ufeff# both\n---\n{one}---\nbroken: [\n---\n")
    assert (load(first.text), first.line, second.text, second.line) == (
        load(one),
        2,
        "---\nbroken: [\n",
        3 + one.count("\n"),
    )
    parts = split_bundle(json.dumps([load(one)] * 2, indent=1))
    assert [(load(part.text), part.column) for part in parts] == [(load(one), 2)] * 2
    assert [part.text for part in split_bundle(f"---\n{one}")] == [f"---\n{one}"]


def test_the_generator_knows_every_type():
    assert set(sound_workflows.BLOCKS) == set(BLOCK_TYPES)
    assert {*sound_workflows.PARAMETERS, "output"} == set(PARAMETER_TYPES)


def test_no_sound_workflow_is_refused_or_changed():
    for seed in range(60):
        rng = random.Random(seed)
        text = sound_workflows.as_text(rng, sound_workflows.workflow(rng, 8))
        result = convert(text, RepairMode.BEST_EFFORT)
        assert (result.errors, result.repairs, result.text) == ((), (), text), f"seed {seed}"
