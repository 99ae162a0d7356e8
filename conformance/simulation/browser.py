"""Generates the blocks that work on the browser's page, for the differential test.

A goal tells the scripted model how to end the block, and the case says the same. Most blocks also have a fault on which
Skyvern fails them before they act, which the simulator must find for itself.
"""

from typing import Any

import httpx2

from conformance.browser_model import BREAK_DOWN, FINISH, GIVE_UP, GIVING_UP, answer_with
from conformance.simulation import values
from conformance.simulation.scene import BROKEN_PAGE, ITS_OWN_WORDS
from conformance.simulation.values import Names
from conformance.simulation.workflows import Family, Maker
from conformance.testbed import Json
from workflow_copilot.workflow.format.schema import BLOCK_TYPES

_PAGE = "{{ api }}/page"
_BROKEN = ["{{ R.x.y }}", "{{ missing.x }}", "{{ 1 // 0 }}", "{{ T + N }}"]
_NO_ADDRESSES = ["ftp://127.0.0.1/a", "127.0.0.1:port", "http://", "two words", "{{ [api] }}", "javascript:void(0)"]
_SUFFIXES = ["x-{{ original_filename }}", "{{ T }}", "word", "{% if B %}{{ original_filename }}{% endif %}"]
_BAD_SUFFIXES = ["{{ original_filename | upper }}", "{% if original_filename %}a{% endif %}", "count", "rows"]
_TEXT_FIELDS = [
    "title", "url", "navigation_goal", "data_extraction_goal", "complete_criterion", "terminate_criterion", "prompt",
    "totp_identifier", "totp_verification_url", "download_suffix", "custom_filename",
]  # fmt: skip
_ROWS_SCHEMA = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}}


def _start(maker: Maker, names: Names, block_type: str, stem: str) -> Json:
    """Begin a block, with an address unless it relies on the open page."""
    rng, block = maker.rng, maker.start(block_type, stem)
    if not maker.scene.uses_the_page:
        maker.scene.uses_the_page = True
        _shared_templates(maker, names)
    if "url" in BLOCK_TYPES[block_type].fields and (block_type == "goto_url" or maker.chance(0.8)):
        block["url"] = rng.choice([_PAGE] * 6 + [names.fill(rng, _PAGE + "?n={{ N }}"), "{{ missing }}"])
        if maker.chance(0.15):
            block["url"] = f"site{maker.count}"
            maker.parameter(block["url"], "string", rng.choice([_PAGE, _PAGE, _PAGE, "", "{{ row.x.y }}"]))
    return block


def _shared_templates(maker: Maker, names: Names) -> None:
    """Sometimes give the workflow templates that Skyvern renders for each browser block."""
    rng = maker.rng
    texts = ["{{ T }}", "{{ current_value.name }}", "{{ call1_output.body }}", "{{ word", *_BROKEN[:2]]
    if maker.chance(0.1):
        code = names.fill(rng, rng.choice(["GONE", "GONE", "GONE_{{ count }}", "{{ R.x.y }}"]))
        maker.definition["error_code_mapping"] = {code: "It is " + names.fill(rng, rng.choice(texts))}
    if maker.chance(0.1):
        maker.definition["workflow_system_prompt"] = "Mind " + names.fill(rng, rng.choice(texts))


def _goal(maker: Maker, names: Names, block: Json, *, can_give_up: bool = True) -> str:
    """Choose how the model ends a block, and write that in the case. Returns the goal that tells it so."""
    ending = maker.rng.choice([FINISH] * 4 + [BREAK_DOWN] + [GIVE_UP] * can_give_up)
    if ending != FINISH:
        maker.results[block["label"]] = {"terminates": GIVING_UP} if ending == GIVE_UP else {"fails": ITS_OWN_WORDS}
    return f"{ending} {names.fill(maker.rng, '{{ T }}') if maker.chance(0.5) else ''}"


def _data(maker: Maker, block: Json, data: Any) -> str:
    """Have the model read this data, unless the block is to go wrong. Returns the sentence that tells it so."""
    maker.results.setdefault(block["label"], {"output": {"extracted_information": data}})
    return f"{{% raw %}}{answer_with(data)}{{% endraw %}}"


def _finish(maker: Maker, names: Names, block: Json, *readings: str) -> tuple[Json, Names]:
    """Add optional fields and faults to a block, and list the ways in which later templates read its result."""
    rng, label, fields = maker.rng, block["label"], BLOCK_TYPES[block["block_type"]].fields
    optional = {
        "title": names.template(rng),
        "download_suffix": names.fill(rng, rng.choice(_SUFFIXES)),
        "error_code_mapping": {"GONE": "It is gone"},
        "parameter_keys": [rng.choice(["word", *(f"{other['label']}_output" for other in maker.blocks[:-1])])],
        "ignore_workflow_system_prompt": True,
    }
    block |= {name: value for name, value in optional.items() if name in fields.keys() - block and maker.chance(0.15)}
    while maker.chance(0.4 if maker.depth else 0.25):
        broken = names.fill(rng, rng.choice(_BROKEN))
        faults: list[tuple[str, Any]] = [(name, f"{block.get(name, '')} {broken}") for name in _TEXT_FIELDS]
        faults += [(name, rng.choice(_NO_ADDRESSES)) for name in ("url", "url", "totp_verification_url")]
        faults += [("download_suffix", rng.choice(_BAD_SUFFIXES)), ("totp_identifier", "count")]
        faults += [("url", rng.choice(["row", "count"])), ("download_suffix", f"{label}_output")]
        faults += [("error_code_mapping", rng.choice([{broken: "A code"}, {"GONE": broken}]))]
        block |= [rng.choice([fault for fault in faults if fault[0] in fields])]
    # A task_v2 goes on from a page that does not load, and the first task after it does not load its own.
    has_task_v2 = any(other["block_type"] == "task_v2" for other in maker.blocks)
    if block.get("url") == _PAGE and not has_task_v2 and not maker.has_code and maker.chance(0.12):
        block["url"] = "{{ api }}" + BROKEN_PAGE
        maker.results[label] = {"fails": f"net::ERR_FAILED, in {ITS_OWN_WORDS}"}
    found = [f"{label}_output is defined", f"{label}_output is none", *(f"{label}_output.{one}" for one in readings)]
    return block, names.adding(any=found)


def _with_goal(maker: Maker, names: Names, block_type: str, stem: str) -> Json:
    block = _start(maker, names, block_type, stem)
    block["navigation_goal"] = _goal(maker, names, block)
    return block


def goto_url(maker: Maker, names: Names) -> tuple[Json, Names]:
    return _finish(maker, names, _start(maker, names, "goto_url", "open"), "status", "extracted_information")


def navigation(maker: Maker, names: Names) -> tuple[Json, Names]:
    return _finish(maker, names, _with_goal(maker, names, "navigation", "go"), "status", "task_screenshots")


def action(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = _with_goal(maker, names, "action", "act")
    if maker.chance(0.2):
        block["selector"] = "{{ missing.x }}"
    return _finish(maker, names, block, "status")


def file_download(maker: Maker, names: Names) -> tuple[Json, Names]:
    return _finish(maker, names, _with_goal(maker, names, "file_download", "get"), "status")


def task(maker: Maker, names: Names) -> tuple[Json, Names]:
    if maker.chance(0.3):  # With no goal, it only opens its page.
        return _finish(maker, names, _start(maker, names, "task", "do"), "status")
    block = _with_goal(maker, names, "task", "do")
    block["data_extraction_goal"] = _data(maker, block, values.row(maker.rng))
    return _finish(maker, names, block, "status", "extracted_information")


def extraction(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, _start(maker, names, "extraction", "read")
    label, goal = block["label"], _goal(maker, names, block, can_give_up=False)
    block["data_extraction_goal"] = goal + _data(maker, block, values.row(rng) | {"rows": values.rows(rng)})
    described = names.fill(rng, rng.choice(["{{ T }}", *_BROKEN]))
    if maker.chance(0.4):
        block["data_schema"] = rng.choice([{"type": "object", "description": described}, f"An object: {described}"])
    if maker.chance(0.3):
        records = ['[{"id": "a"}]', "{{ [{'id': word}] }}", f"{{{{ {label}_output.extracted_information.rows }}}}"]
        block |= {"export_enabled": maker.chance(0.6), "export_data_schema": _ROWS_SCHEMA}
        block |= {"export_records": rng.choice([*records, "{{ missing }}"]), "export_file_name": described}
    block, names = _finish(maker, names, block, "status")
    data = rng.choice([f"{label}_output.extracted_information", f"{label}.output"])
    return block, names.adding(row=[data], rows=[f"{data}.rows"], any=maker.context(f"{label}_output"))


def _store_a_login(skyvern: httpx2.Client, _: str) -> str:
    secret = {"username": "ada@example.com", "password": "plum tree 47"}
    login = {"name": "Shop", "credential_type": "password", "credential": secret}
    return str(skyvern.post("/v1/credentials", json=login).raise_for_status().json()["credential_id"])


def login(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, _with_goal(maker, names, "login", "enter")
    keys = ["word"]
    if maker.chance(0.7):
        keys += [maker.stored("account", _store_a_login, "credential_id")] * 3
    if maker.chance(0.3):
        keys += [key := f"absent{maker.count}"] * 2
        maker.parameters.append({"parameter_type": "workflow", "key": key, "workflow_parameter_type": "credential_id"})
        maker.given[key] = None
    keys += [block["url"]] * 2 if block.get("url", "").startswith("site") else []
    block["parameter_keys"] = list(dict.fromkeys(rng.choices(keys, k=rng.choice([0, 0, 1, 1, 2]))))
    return _finish(maker, names, block, "status")


def validation(maker: Maker, names: Names) -> tuple[Json, Names]:
    if not maker.scene.uses_the_page and maker.chance(0.7):  # Or else few would get as far as the model.
        maker.scene.uses_the_page = True
        return maker.start("goto_url", "open") | {"url": _PAGE}, names
    block = _start(maker, names, "validation", "check")
    block[maker.rng.choice(["complete_criterion", "terminate_criterion"])] = _goal(maker, names, block)
    block["without_page_information"] = maker.chance(0.3)
    return _finish(maker, names, block, "status")


def task_v2(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = _start(maker, names, "task_v2", "plan")
    if not block.get("url") or "missing" in block["url"]:  # With no page, the model would have to think of one.
        block["url"] = _PAGE
    block["prompt"] = _goal(maker, names, block) + _data(maker, block, values.row(maker.rng))
    if maker.chance(0.1):
        block["prompt"] = "{{ missing }}"
    return _finish(maker, names, block, "status", "extracted_information")


def print_page(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = _start(maker, names, "print_page", "print")
    block["custom_filename"] = names.fill(maker.rng, maker.rng.choice(["{{ T }}", "{{ N }}.pdf", "a/{{ T }}."]))
    return _finish(maker, names, block, "filename")


FAMILY: Family = {
    goto_url: 2,
    navigation: 1.5,
    action: 1,
    file_download: 1,
    task: 1,
    extraction: 2,
    login: 2,
    validation: 2.5,
    task_v2: 1.5,
    print_page: 1,
}
