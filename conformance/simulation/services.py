"""Generates the blocks that call a model, a mail server, a person or another workflow, for the differential test.

No Google, Microsoft or search account is connected. So the blocks that need one run only as far as asking for it, and
the case says that they fail there, unless the simulator should see an earlier failure for itself.
"""

from functools import partial
from typing import Any

import httpx2

from conformance.simulation import values
from conformance.simulation.peers import REFUSED_DOMAIN
from conformance.simulation.scene import SENDER
from conformance.simulation.values import Names
from conformance.simulation.workflows import Family, Maker
from conformance.testbed import Json

_GOOD_RECIPIENTS = [
    "ada@example.com", " Bob.O'Neil+x@shop.example.com ", "a@example.com, b@example.com;c@example.com;", "to",
    "{{ to }}", "n{{ count }}@example.com", "{% if B %}x@example.com{% endif %}", "{{ [to, to] | join(', ') }}",
    "{{ 'to' }}", "a@shop.example",
]  # fmt: skip
_BAD_RECIPIENTS = [
    "", " ; ", "books.example.com", "Ada <ada@example.com>", "{{ [to] }}", "{{ missing }}", "word", "{{ T }}",
    "a@example.com b@example.com", "a@localhost", "a@shop.test", "a..b@example.com", "a@example.com\nb@example.com",
    "{{ R.x.y }}", "rows", "a@example.com.", "{{ none }}", "mailto:a@example.com", "a@shop_1.com", "a@10.0.0.1",
]  # fmt: skip
_ROW_SCHEMA = {"type": "object", "properties": {"id": {"type": "number"}, "name": {"type": "string"}, "tags": {}}}
_BAD_SCHEMAS = [
    {"type": "object", "properties": {"id": {"type": "float"}}},
    {"type": "object", "properties": {"id": "number"}},
    {"type": "object", "required": True},
    {"type": "{{ word }}"},
    {"type": "{{ row.x.y }}"},
]
_SHEET = "https://docs.google.com/spreadsheets/d/1AbCdEfGhIjKlMnOpQrStUvWxYz/edit"


def _text(maker: Maker, names: Names) -> str:
    return names.template(maker.rng) if maker.chance(0.4) else names.fill(maker.rng, "About {{ T }} and {{ N }}")


def _readings(block: Json, *fields: str) -> list[str]:
    """List the ways in which later templates read a block's result."""
    label = block["label"]
    return [f"{label}_output is defined", f"{label} is none", *(f"{label}_output.{field}" for field in fields)]


def _list_keys(maker: Maker, block: Json) -> None:
    """Sometimes list parameters and earlier results, which may have no value when the block runs."""
    if maker.chance(0.3):
        earlier = [f"{other['label']}_output" for other in maker.blocks[:-1]]
        block["parameter_keys"] = [maker.rng.choice(["word", *earlier])]


def _recipients(maker: Maker, names: Names) -> list[str]:
    if all(parameter["key"] != "to" for parameter in maker.parameters):
        maker.parameter("to", "string", maker.rng.choice(["to@example.com"] * 6 + ["t@example.com;u@example.com", ""]))
    pools = [_GOOD_RECIPIENTS if maker.chance(0.85) else _BAD_RECIPIENTS for _ in range(maker.rng.choice([1, 1, 2]))]
    return [names.fill(maker.rng, form) if "{" in form else form for form in map(maker.rng.choice, pools)]


def send_email(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("send_email", "mail")
    block |= {"recipients": _recipients(maker, names), "subject": _text(maker, names), "body": _text(maker, names)}
    if maker.chance(0.15):
        block[rng.choice(["subject", "body"])] = rng.choice(["word", "rows", "{{ 'word' }}"])
    if maker.chance(0.1):
        block |= {"transport": "gmail", "credential_id": "goac_1"}
        if maker.chance(0.4):
            block["cc"] = _recipients(maker, names)
        maker.results[block["label"]] = {"fails": "no account is connected"}
        return block, names.adding(any=_readings(block, "success", "transport", "error"))
    block |= {"sender": SENDER, "custom_smtp_host": "127.0.0.1", "custom_smtp_port": maker.mail_port}
    login = {"custom_smtp_username": "robot", "custom_smtp_password": "{{ count }}"}
    block |= rng.choice([{}] * 6 + [login] * 3 + [dict([rng.choice(list(login.items()))])])
    if maker.chance(0.05):
        block["custom_smtp_host"] = "{{ missing }}"
    if maker.chance(0.08):
        block["recipients"].append(f"gone@{REFUSED_DOMAIN}")
        maker.results[block["label"]] = {"fails": "the server refuses it"}
    return block, names.adding(any=_readings(block, "success", "success", "error is defined"))


def human_interaction(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("human_interaction", "approve")
    block |= {"sender": SENDER, "recipients": _recipients(maker, names), "subject": _text(maker, names)}
    if maker.chance(0.7):  # Unlike send_email, it takes no key without braces.
        block["recipients"] = ["{{ to }}" if one in ("to", "{{ 'to' }}") else one for one in block["recipients"]]
    block |= {"body": _text(maker, names), "instructions": f"Decide {block['label']}. {_text(maker, names)}"}
    decisions = rng.choice([[True], [True], [False], [True, False], []])
    if decisions:
        maker.scene.decisions[block["label"]] = decisions
        maker.results[block["label"]] = [{} if approves else {"cancels": "rejected"} for approves in decisions]
    else:
        block["timeout_seconds"] = rng.choice([1, 0])
        maker.results[block["label"]] = {"fails": "nobody decides"}
    return block, names.adding(any=_readings(block, "success", "success", *["reason"] * bool(decisions)))


def text_prompt(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("text_prompt", "ask")
    label, has_schema = block["label"], maker.chance(0.6)
    if has_schema:
        description = rng.choice(["A row", "For {{ word }}", "For {{ row.x.y }}", "A {{ b"])
        block["json_schema"] = _ROW_SCHEMA | {"description": description}
        if maker.chance(0.2):
            block["json_schema"] = rng.choice(_BAD_SCHEMAS)
    replies: list[Any] = []
    for _ in range(rng.choice([1, 2])):
        row = {"id": rng.randrange(4), "name": values.text(rng), "tags": [values.text(rng)]}
        replies.append([] if maker.chance(0.2) else row if has_schema else {"llm_response": values.text(rng)})
    maker.results[label] = [{"output": reply} if reply else {"fails": "the reply does not fit"} for reply in replies]
    block["prompt"] = f"{maker.script(replies)} {_text(maker, names)}"
    _list_keys(maker, block)
    if maker.chance(0.15):
        maker.definition["workflow_system_prompt"] = rng.choice(["Be brief, {{ word }}.", "Mind {{ row.x.y }}."])
        block["ignore_workflow_system_prompt"] = maker.chance(0.3)
    found = {"row": [f"{label}_output"]} if has_schema else {"text": [f"{label}_output.llm_response"]}
    return block, names.adding(any=_readings(block, "llm_response | default('none')"), **found)


def _store_child(terminates: bool, client: httpx2.Client, _site: str) -> str:
    parameters = [
        {"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind}
        for key, kind in (("data", "json"), ("note", "string"))
    ]
    last = {"block_type": "terminate", "reason": "No"} if terminates else {"block_type": "wait", "wait_sec": 1}
    child = {"title": "Child", "workflow_definition": {"parameters": parameters, "blocks": [last | {"label": "only"}]}}
    saved = client.post("/v1/workflows", json={"json_definition": child}).raise_for_status().json()
    return str(saved["workflow_permanent_id"])


def workflow_trigger(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("workflow_trigger", "child")
    label, terminates, waits = block["label"], maker.chance(0.25), maker.chance(0.7)
    key = maker.stored("child_that_stops" if terminates else "child_that_ends", partial(_store_child, terminates))
    data = {rng.choice([name, "{{ word }}"]): names.template(rng) for name in "ab"[: rng.randint(1, 2)]}
    note = names.fill(rng, rng.choice(["n {{ T }}", "n {{ A }}", "n {{ R }}"]))
    block |= {"workflow_permanent_id": f"{{{{ {key} }}}}", "payload": {"data": data, "note": note}}
    block["wait_for_completion"] = waits
    _list_keys(maker, block)
    if maker.chance(0.1):
        block["workflow_permanent_id"] = rng.choice(["{{ missing }}", key])
    elif waits and terminates:
        maker.results[label] = {"fails": "terminate block terminated. Reason: No"}
        return block, names.adding(any=_readings(block, "failure_reason", "workflow_permanent_id"))
    elif waits:
        maker.results[label] = {"output": {"outputs": {"only_output": {"success": True}}}}
    fields = ["status", "outputs", "outputs.only_output.success", "failure_reason is none", "workflow_permanent_id"]
    return block, names.adding(any=_readings(block, *rng.sample(fields, 3)))


def _without_account(maker: Maker, names: Names, block: Json) -> tuple[Json, Names]:
    block["credential_id"] = maker.rng.choice(["goac_1"] * 4 + ["{{ missing }}", "{{ row.x.y }}"])
    _list_keys(maker, block)
    maker.results[block["label"]] = {"fails": "no account is connected"}
    return block, names.adding(any=_readings(block, "error"))


def email_inbox(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("email_inbox", "inbox") | {"email_client": maker.rng.choice(["gmail", "outlook"])}
    block[maker.rng.choice(["folder", "prompt", "sender", "subject"])] = _text(maker, names)
    return _without_account(maker, names, block)


def google_sheets(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng = maker.rng
    block = maker.start(rng.choice(["google_sheets_read", "google_sheets_write", "google_sheets_write"]), "sheet")
    block["spreadsheet_url"] = rng.choice([_SHEET] * 6 + ["1AbCdEfGhIjKlMnOpQrStUv", "Budget", "{{ word }}"])
    block |= rng.choice([{"sheet_name": "A"}, {"range": "B2:C"}, {"sheet_name": "{{ word }}"}] * 3 + [{}])
    if block["block_type"] == "google_sheets_write":
        forms = ["[[{{ A }}]]", "[[{{ A | tojson }}]]", '[["{{ T }}", {{ N }}]]', "[[{{ R.missing }}]]", "", "a,b"]
        block["values"] = names.fill(rng, rng.choice(forms))
    return _without_account(maker, names, block)


def web_search(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("web_search", "find")
    block |= {"query": rng.choice([_text(maker, names), " {{ word }} ", "{{ missing }}"])}
    block |= rng.choice([{}, {"provider": "exa"}, {"prompt": _text(maker, names)}, {"json_schema": _BAD_SCHEMAS[-2]}])
    _list_keys(maker, block)
    if maker.chance(0.3):
        codes = {"NONE": rng.choice(["Nothing on {{ word }}", "Nothing on {{ row.x.y }}"])}
        rng.choice([block, maker.definition])["error_code_mapping"] = codes
    maker.results[block["label"]] = {"fails": "no search key is set"}
    return block, names.adding(any=_readings(block, "status", "failure_reason is defined"))


def terminate(maker: Maker, names: Names) -> tuple[Json, Names]:
    block, names = maker.terminate(names)
    block["error_code"] = names.fill(maker.rng, maker.rng.choice(["DONE", "{{ T }}", "E{{ N }}", "{{ R.x.y }}"]))
    return block, names


FAMILY: Family = {
    send_email: 5,
    text_prompt: 5,
    workflow_trigger: 3,
    human_interaction: 2,
    google_sheets: 2.5,
    web_search: 1.5,
    email_inbox: 1,
    terminate: 0.7,
    Maker.wait: 0.3,
}
