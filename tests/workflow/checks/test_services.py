"""What the blocks that call a service demand: each fault with its one finding, and near misses with none."""

import pytest

from tests.support.sketch import block, fork, parameter, workflow
from workflow_copilot.workflow import check

BOSS, NOTES = parameter("boss"), parameter("notes")
SHEET = "https://docs.google.com/spreadsheets/d/1AbC/edit#gid=0"
GMAIL = {"transport": "gmail", "credential_id": "goac_1"}


def mail(*recipients, parameters=(), **fields):
    fields = {"sender": "us@shop.example", "subject": "Hello", "body": "Done", **fields}
    return workflow(block("mail", "send_email", recipients=list(recipients), **fields), parameters=parameters)


def approve(*recipients, **fields):
    return block("approve", "human_interaction", recipients=list(recipients or ["ada@shop.example"]), **fields)


def after_approval(expression, **fields):
    first = approve(next_block_label="pick", **fields)
    return workflow(first, fork("pick", expression, "rest", None), block("rest"))


def ask(prompt="Sum it up", **fields):
    return block("ask", "text_prompt", prompt=prompt, **fields)


def total(**schema):
    return workflow(ask(json_schema={"type": "object", "properties": {"total": schema}}))


def write(values, parameters=(), **fields):
    fields = {"spreadsheet_url": SHEET, "credential_id": "Books", "sheet_name": "Bills", **fields}
    return workflow(block("save", "google_sheets_write", values=values, **fields), parameters=parameters)


def after_trigger(template, **fields):
    return workflow(block("child", "workflow_trigger", workflow_permanent_id="wpid_1", **fields), ask(template))


FAULTS = [
    ("invalid-recipient", mail("boss", parameters=[parameter("boss", "ada")]), 'with the default of "boss"'),
    ("invalid-recipient", mail("{{ boss }}.shop.example", parameters=[parameter("boss", "ada")]), "ada.shop.example"),
    ("invalid-recipient", mail("Boss <{{ boss }}>", parameters=[parameter("boss", "a@shop.example")]), "runs; write"),
    ("no-time-to-decide", workflow(approve(timeout_seconds=-1)), "waits -1 seconds"),
    ("invalid-workflow-id", workflow(block("child", "workflow_trigger", workflow_permanent_id="w_1")), "wpid_"),
    ("undefined-name", total(description="For {{ order.id }}"), "that text is not filled in"),
    ("invalid-recipient", mail("books.example.com"), "not an email address"),
    ("invalid-recipient", mail("a@shop.example b@shop.example"), "with a comma before any other"),
    ("invalid-recipient", mail("a@shop.example; b@shop"), '"b@shop"'),
    ("invalid-recipient", mail("a@shop.example", "b..c@shop.example"), "b..c"),
    ("invalid-recipient", mail("Ada <ada@shop.example>"), 'write only "ada@shop.example"'),
    ("invalid-recipient", mail("mailto:ada@shop.example"), 'write only "ada@shop.example"'),
    ("invalid-recipient", mail("Boss <{{ boss }}>", parameters=[BOSS]), "between < and >"),
    ("invalid-recipient", mail("ada@shop.test"), "reserved"),
    ("invalid-recipient", mail("boss", "bos", parameters=[BOSS]), 'did you mean "{{ boss }}"'),
    ("invalid-recipient", mail("ada@shop.example", cc=["nobody"], **GMAIL), "nobody"),
    ("invalid-recipient", mail("zoë@shop.example", **GMAIL), "ASCII"),
    ("invalid-recipient", workflow(approve("boss", "{{ boss }}"), parameters=[BOSS]), 'did you mean "{{ boss }}"'),
    ("empty-field", mail(" ; "), "no recipients"),
    ("empty-field", mail("ada@shop.example", transport="gmail"), "credential_id"),
    ("empty-field", mail("a@shop.example", custom_smtp_host="mail.example", custom_smtp_username="a"), "or neither"),
    ("empty-field", workflow(block("find", "web_search", query=" ")), "blank query"),
    ("rejection-never-seen", after_approval("{{ approve_output.success }}"), "cancels the run"),
    ("rejection-never-seen", after_approval("{{ not approve.success }}"), "cancels the run"),
    ("unsent-parameter", workflow(ask("Sum up notes", parameter_keys=["notes"]), parameters=[NOTES]), "{{ notes }}"),
    ("unsent-parameter", workflow(block("rest"), ask(parameter_keys=["rest_output"])), "{{ rest_output }}"),
    ("unusable-json-schema", total(type="float"), "json_schema.properties.total.type"),
    ("unusable-json-schema", total(type="number", required=True), "not of type 'array'"),
    ("unusable-json-schema", total(type="text", description="On {{ current_date }}"), "'text' is not one of"),
    ("unusable-json-schema", total(type="string", pattern="("), "regex"),
    ("ignored-template", total(type="number", description="In {{ euros"), "never filled in"),
    ("invalid-sheet", write("[[1]]", spreadsheet_url="Budget 2026"), "names no spreadsheet"),
    ("invalid-sheet", write("rent,900"), "not JSON"),
    ("invalid-sheet", write('["rent", 900]'), "not a list of rows"),
    ("invalid-sheet", write('[{"name": "rent"}]'), "no column_mapping"),
    ("invalid-sheet", write('{"name": "rent"}', column_mapping={"Name": "A"}), "names no field"),
    ("invalid-sheet", write('[{"name": "rent"}]', column_mapping={"name": "A1"}), "no column's letters"),
    ("invalid-sheet", write('[{"a": 1}]', column_mapping={"a": "A", "b": "a"}), "another field already"),
    ("invalid-sheet", write('[{"a": 1}]', column_mapping={"a": "Z"}, range="AA2:AB"), "left of its range"),
    ("unknown-output-field", after_trigger("{{ child_output.outputs }}", wait_for_completion=False), "outputs"),
]

SOUND = [
    mail("{{ boss }}@shop.example", parameters=[parameter("boss", "ada")]),
    mail("{{ boss }}", parameters=[parameter("boss", "")]),
    mail("{{ boss }}{{ notes }}", parameters=[parameter("boss", "ada"), NOTES]),
    mail("{{ boss ~ '@shop.example' }}", parameters=[parameter("boss", "ada")]),
    mail(" Bob.O'Neil+bills@Mail.Shop.example "),
    mail("a@shop.example, b@shop.example;c@shop.example;", ""),
    mail("zoë@münchen.example"),
    mail("boss", parameters=[BOSS]),
    mail("{{ boss }}@shop.example", parameters=[BOSS]),
    mail("{{ 'a@shop.example' if boss < 'm' else 'b@shop.example' }}", parameters=[BOSS]),
    mail("ada@shop.example", body="notes", parameters=[NOTES]),
    mail(bcc=["boss"], parameters=[BOSS], **GMAIL),
    mail("ada@shop.example", custom_smtp_host="mail.example"),
    after_approval("{{ approve_output.success }}", continue_on_failure=True),
    workflow(ask("Sum up {{ notes | trim }}", parameter_keys=["notes"]), parameters=[NOTES]),
    workflow(ask("{% if notes %}Be brief{% endif %}", parameter_keys=["notes"]), parameters=[NOTES]),
    workflow(block("rest"), ask("{{ rest.success }}", parameter_keys=["rest_output"])),
    total(type=["number", "null"], minimum=0, nullable=True),
    total(type="{{ 'number' }}"),
    write(""),
    write("[]"),
    write('[["rent", 900]]', spreadsheet_url="1AbCdEfGhIjKlMnOpQrStUv"),
    write("[[{{ notes | tojson }}]]", parameters=[NOTES]),
    write('{"values": [["rent"]]}'),
    write('{"cells": [[{"formattedValue": "rent"}]]}'),
    write('{"rows": [{"a": 1}]}', column_mapping={"a": " aa ", "b": "C"}, range="Bills!C2:AA"),
    after_trigger("{{ child_output.outputs.sum_output }}"),
]


@pytest.mark.parametrize(("rule", "text", "words"), FAULTS, ids=[f"{n} {row[0]}" for n, row in enumerate(FAULTS)])
def test_a_fault_gives_one_warning(rule, text, words):
    report = check(text)
    assert ([found.rule for found in report.diagnostics], report.valid) == ([rule], True)
    assert words in report.diagnostics[0].message


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_no_false_alarm(text):
    assert check(text).diagnostics == ()


def test_the_json_filter_must_make_a_whole_value_of_a_payload():
    text = after_trigger("Go on", payload={"note": "on {{ current_date | json }}"})
    assert [error.rule for error in check(text).errors] == ["json-filter-in-text"]
