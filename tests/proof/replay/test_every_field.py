"""Each field of the schema is changed in turn. A run is SAME with no assumption only if the field cannot affect it."""

import copy
import json

import pytest

from tests.support.replay import API, completed, judge, lasting, name, requested
from tests.support.runs import ran
from workflow_copilot.workflow.format.schema import BLOCK_TYPES, DEFINITION, PARAMETER_TYPES, WORKFLOW, FieldKind, Role
from workflow_copilot.workflow.text import WorkflowText

WIRING = {"block_type", "label", "next_block_label", "loop_blocks", "parameter_type", "key"}
WIRING |= {"workflow_definition", "blocks", "parameters", "version"}
"""A change to these makes another workflow, which the other tests cover."""
ONLY_FOR_A_FAILURE = {"continue_on_failure", "next_loop_on_failure", "complete_if_empty"}
"""The simulator works out what these do, and in a run with no failure that is nothing."""
ASK_NO_MODEL = {"goto_url", "for_loop", "while_loop", "conditional", "wait", "terminate", "code", "http_request"}
ASK_NO_MODEL |= {
    "upload_to_s3",
    "file_upload",
    "send_email",
    "google_sheets_write",
    "google_sheets_read",
    "download_to_s3",
}
ASK_NO_MODEL |= {"workflow_trigger", "print_page", "data_export", "human_interaction", "email_inbox"}

IGNORE_THEIR_KEYS = {"text_prompt", "web_search", "workflow_trigger", "email_inbox"}
IGNORE_THEIR_KEYS |= {"google_sheets_read", "google_sheets_write"}

SHEET = "https://docs.google.com/spreadsheets/d/1AbC"
INNER = {"block_type": "wait", "label": "inner", "wait_sec": 1}
ROW = {"type": "object", "properties": {"id": {"type": "string"}}}
NEEDED = {
    "task": {"navigation_goal": "Go"},
    "action": {"navigation_goal": "Click"},
    "validation": {"complete_criterion": "It is there"},
    "for_loop": {"loop_over_parameter_key": "rows", "loop_blocks": [INNER]},
    "while_loop": {"condition": {"expression": "{{ current_index < 1 }}"}, "loop_blocks": [INNER]},
    "conditional": {"branch_conditions": [{"is_default": True}]},
    "send_email": {"sender": "us@shop.example", "custom_smtp_host": "mail.example"},
    "wait": {"wait_sec": 9},
    "workflow_trigger": {"workflow_permanent_id": "wpid_1"},
    "upload_to_s3": {"path": "SKYVERN_DOWNLOAD_DIRECTORY"},
    "file_upload": {"s3_bucket": "bills", "aws_access_key_id": "id", "aws_secret_access_key": "key"},
    "data_export": {"data": "[]", "data_schema": {"type": "array", "items": ROW}},
    "email_inbox": {"credential_id": "mailbox"},
    "google_sheets_read": {"credential_id": "account", "sheet_name": "Bills", "spreadsheet_url": SHEET},
    "google_sheets_write": {
        "credential_id": "account",
        "sheet_name": "Bills",
        "values": "[[1]]",
        "spreadsheet_url": SHEET,
    },
    "code": {"code": "return {'n': 1}"},
    "http_request": {"url": f"{API}/a", "method": "POST"},
}
OTHER = {
    "workflow_permanent_id": "wpid_2",
    "loop_over_parameter_key": "more_rows",
    "loop_variable_reference": "more_rows",
    "condition": {"expression": "{{ current_index < 2 }}"},
    "branch_conditions": [{"is_default": True, "next_block_label": "before"}],
    "code": "return {'n': 2}",
    "method": "PUT",
    "parameter_keys": ["login"],
    "retry_policy": {"retry_on": [{"status": "completed"}]},
    "browser_settings": {"timezone_id": "Europe/Paris"},
    "finally_block_label": "before",
    "default_value": "[7]",
    "workflow_parameter_type": "string",
    "source_parameter_key": "more_rows",
}


def value_for(field_name, field, present=None, word="one"):
    """A value that the field takes, other than the present one and its default."""
    kind = field.kinds[0]
    if word == "other" and field_name in OTHER:
        return OTHER[field_name]
    if field.choices:
        return next(choice for choice in field.choices if choice not in (present, field.default))
    if Role.EMAILS in field.roles:
        return [f"{word}@shop.example"]
    if Role.ADDRESS in field.roles:
        return f"https://{word}.example"
    return {
        FieldKind.BOOLEAN: not field.default,
        FieldKind.INTEGER: 1,
        FieldKind.NUMBER: 1.5,
        FieldKind.MAP: {"type": "object", "title": word},
        FieldKind.TEXT_MAP: {word: "text"},
        FieldKind.TEXT_LIST: [word],
    }.get(kind, word)


def filled(shape, **given):
    needed = {key: value_for(key, shape.fields[key]) for key in shape.required if key not in WIRING | given.keys()}
    return needed | given


def scene(block_type="extraction", parameter_type="credential"):
    """A workflow that ends in a block of that type, the block, a parameter of that type, and a run that completed."""
    block = filled(BLOCK_TYPES[block_type], block_type=block_type, label="it", **NEEDED.get(block_type, {}))
    special = {"workflow": {"workflow_parameter_type": "json", "default_value": "[1]"}}
    special["bitwarden_login_credential"] = {"bitwarden_item_id": "item"}
    special["context"] = {"source_parameter_key": "before_output"}
    parameter = filled(
        PARAMETER_TYPES[parameter_type], parameter_type=parameter_type, key="login", **special.get(parameter_type, {})
    )
    lists = [
        {"parameter_type": "workflow", "key": key, "workflow_parameter_type": "json", "default_value": default}
        for key, default in (("rows", [1]), ("more_rows", [2]))
    ]
    before = {"block_type": "code", "label": "before", "code": "login = 5"}
    definition = {"parameters": [parameter, *lists], "blocks": [before, block], "workflow_system_prompt": "Be brief"}
    if block_type == "conditional":
        definition["version"], before["next_block_label"] = 2, "it"
    step = requested("it", "POST", f"{API}/a") if block_type == "http_request" else ran("it", output='{"n": 1}')
    steps = [ran("before"), lasting(100, step), *([ran("inner")] if "loop_blocks" in block else [])]
    run = lasting(200, completed(*steps))
    if block_type == "terminate":
        run.status = run.blocks[1].status = "RUN_STATUS_TERMINATED"
    return {"title": "T", "workflow_definition": definition}, block, parameter, run


def verdict_after(document, run, part, field_name, field):
    old = json.dumps(document)
    assert name(judge(old + " ", run, old)) == "SAME"
    part[field_name] = value_for(field_name, field, part.get(field_name), "other")
    replay = judge(json.dumps(document), run, old)
    has_errors = bool(WorkflowText(json.dumps(document)).errors)
    return "INVALID" if has_errors else name(replay) + (", assumed" if replay.assumptions else "")


def expect(verdicts, shape, no_effect_here=()):
    same = {field_name for field_name, verdict in verdicts.items() if verdict == "SAME"}
    marked = {field_name for field_name in verdicts if Role.NO_EFFECT in shape.fields[field_name].roles}
    assert same == marked | (verdicts.keys() & {*ONLY_FOR_A_FAILURE, *no_effect_here})
    assert list(verdicts.values()).count("INVALID") <= len(verdicts) // 4, verdicts


def fields_of(shape):
    return {field_name: field for field_name, field in shape.fields.items() if field_name not in WIRING}


@pytest.mark.parametrize("shape", [WORKFLOW, DEFINITION], ids=lambda shape: shape.name)
def test_each_setting_counts(shape):
    verdicts = {}
    for field_name, field in fields_of(shape).items():
        document, _, _, run = scene()
        part = document if shape is WORKFLOW else document["workflow_definition"]
        verdicts[field_name] = verdict_after(document, run, part, field_name, field)
    expect(verdicts, shape)


@pytest.mark.parametrize("block_type", BLOCK_TYPES)
def test_each_field_of_a_block_counts(block_type):
    verdicts, shape = {}, BLOCK_TYPES[block_type]
    for field_name, field in fields_of(shape).items():
        document, block, _, run = scene(block_type)
        verdicts[field_name] = verdict_after(document, run, block, field_name, field)
    # Code that is run here shows that it does not read the parameter which it now lists.
    no_effect_here = ["parameter_keys"] * (block_type in {"code", *IGNORE_THEIR_KEYS})
    expect(verdicts, shape, no_effect_here + ["ignore_workflow_system_prompt"] * (block_type in ASK_NO_MODEL))


@pytest.mark.parametrize("parameter_type", [kind for kind in PARAMETER_TYPES if kind != "output"])
def test_each_field_of_a_parameter_counts(parameter_type):
    verdicts, shape = {}, PARAMETER_TYPES[parameter_type]
    for field_name, field in fields_of(shape).items():
        document, block, parameter, run = scene(parameter_type=parameter_type)
        block["parameter_keys"] = ["login"]
        verdicts[field_name] = verdict_after(document, run, parameter, field_name, field)
    expect(verdicts, shape)


def test_a_field_that_the_schema_does_not_know_counts_too():
    document, _, _, run = scene()
    newer = copy.deepcopy(document)
    newer["workflow_definition"]["blocks"][1]["a_later_releases_field"] = 5
    assert name(judge(json.dumps(document), run, json.dumps(newer))) == "UNKNOWN"
