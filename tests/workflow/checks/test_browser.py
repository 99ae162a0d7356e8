"""What browser blocks demand: each fault with its one finding, and near misses with none."""

import pytest
import yaml

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import check, load

URL = "https://shop.example"
OPEN = block("open", "goto_url", url=URL)
PLAN = block("plan", "task_v2", url=URL, prompt="Buy it")
VALIDATE = block("ok", "validation", complete_criterion="It is bought")
SHOP = {"parameter_type": "credential", "key": "shop", "credential_id": "cred_1"}
SITE = parameter("site", URL)
ROWS = parameter("rows", [{"id": 1}], "json")
JUDGED = {"criteria_type": "prompt", "expression": "There is more"}
PROMPT, CODES = "workflow_system_prompt", "error_code_mapping"


def go(label="go", **fields):
    return block(label, "navigation", **{"navigation_goal": "Buy it", **fields})


def read(**fields):
    return block("read", "extraction", url=URL, data_extraction_goal="The total", **fields)


def login(label="enter", **fields):
    return block(label, "login", **{"url": URL, **fields})


def code(text):
    return block("run", "code", code=text)


def suffix(text, *parameters):
    return workflow(go(url=URL, download_suffix=text), parameters=parameters)


def sharing(field, value, *blocks, parameters=()):
    document = load(workflow(*blocks, parameters=parameters))
    document["workflow_definition"][field] = value
    return yaml.safe_dump(document)


FAULTS = [
    ("no-page", workflow(go()), "no page is open"),
    ("no-page", workflow(go(url="")), "no page is open"),
    ("no-page", workflow(code("total = 1"), go()), "no page is open"),
    ("no-page", workflow(block("print", "print_page"), go()), "no page is open"),
    ("no-page", workflow(loop("each", "[1]", go(), OPEN)), "no page is open"),
    ("no-page", workflow(code("total = 1"), VALIDATE), "goto_url"),
    ("no-page", workflow(fork("if", "{{ current_date }}", "open", "go"), OPEN, go()), "no page is open"),
    ("no-page", workflow(fork("if", "The cart is empty", "open", None), OPEN), "never takes that branch"),
    ("no-page", workflow(loop("each", "every product", OPEN)), "find its list"),
    ("no-page", workflow(block("more", "while_loop", condition=JUDGED, loop_blocks=[OPEN])), "judge its condition"),
    ("undefined-name", workflow(fork("if", "{{ order.id }}", "open", None), OPEN), "condition cannot be evaluated"),
    ("empty-field", workflow(block("open", "goto_url", url="")), "no url"),
    ("empty-field", workflow(PLAN | {"prompt": ""}), "no prompt"),
    ("nothing-to-validate", workflow(PLAN, VALIDATE), "task_v2 does not count"),
    ("nothing-to-validate", workflow(block("print", "print_page"), VALIDATE), "goto_url"),
    ("invalid-url", workflow(go(url="localhost:3000/a")), "neither http nor https"),
    ("invalid-url", workflow(go(url="the orders page")), "no valid host"),
    ("invalid-url", workflow(go(url="https://")), "no valid host"),
    ("invalid-url", workflow(go(url=URL, totp_verification_url="sms:123")), "totp_verification_url"),
    ("invalid-url", workflow(PLAN | {"url": "site"}, parameters=[SITE]), "write {{ site }}"),
    ("ignored-url", workflow(PLAN, read()), 'where block "plan" stopped'),
    ("unbound-login", workflow(login(), parameters=[SHOP]), 'add "shop" to its parameter_keys'),
    ("unbound-login", workflow(login(navigation_goal="As {{ shop.username }}"), parameters=[SHOP]), '"shop"'),
    ("unbound-login", workflow(login(), parameters=[parameter("id", kind="credential_id")]), '"id"'),
    ("unbound-login", workflow(login(url="site", parameter_keys=["site"]), parameters=[SHOP, SITE]), '"shop"'),
    ("unbound-login", workflow(login(skip_saved_profile=True), parameters=[SHOP], browser_profile_id="bp_1"), "shop"),
    ("changed-filename", suffix("{{ original_filename[:3] }}"), "nothing else"),
    ("changed-filename", suffix("{% if original_filename %}a{% endif %}"), "nothing else"),
    ("undefined-name", workflow(go(url=URL, navigation_goal="Get {{ original_filename }}")), "original_filename"),
    ("undefined-name", workflow(read(data_schema="As {{ order.total }}")), "order"),
    ("broken-shared-template", sharing(CODES, {"GONE": "{{ order.id }}"}, OPEN), 'block "open" fails'),
    ("broken-shared-template", sharing(CODES, {"{{ order.id }}": "Gone"}, OPEN), "not defined"),
    ("broken-shared-template", sharing(CODES, {"GONE": "{{ read.output }}"}, OPEN, read()), "a later block"),
    ("broken-shared-template", sharing(PROMPT, "Be {{ brief", PLAN), "not a valid template"),
    ("broken-shared-template", sharing(PROMPT, "Be {{ brief }}", OPEN), "renders as empty"),
    ("broken-shared-template", sharing(PROMPT, "{{ current_value.id }}", loop("each", "[{}]", OPEN)), "of a loop"),
]
SOUND = [
    workflow(OPEN, go()),
    workflow(PLAN, go()),
    workflow(go(url="site"), parameters=[SITE]),
    workflow(go(), reuse_browser_session=True),
    workflow(code(f"await page.goto({URL!r})"), go(), VALIDATE),
    workflow(fork("if", "{{ current_date }}", "open", None, next_block_label="go"), OPEN, go()),
    workflow(PLAN | {"url": None}),
    workflow(PLAN | {"url": "{{ site }}"}, parameters=[SITE]),
    workflow(PLAN, OPEN, read(), VALIDATE),
    workflow(OPEN, PLAN, read()),
    workflow(PLAN, block("get", "file_download", url=URL, navigation_goal="Get the bill")),
    workflow(go(url="shop.example/orders?from=12:30")),
    workflow(login()),
    workflow(login(parameter_keys=["shop"]), login("again"), parameters=[SHOP]),
    workflow(login(), go(parameter_keys=["shop"]), parameters=[SHOP]),
    workflow(login(navigation_goal="{{ shop.username }}"), parameters=[SHOP], browser_profile_id="bp_1"),
    suffix("{{ current_date }}-{{ original_filename }}"),
    suffix("{{ original_filename | upper }}", parameter("original_filename", "bill")),
    suffix("name", parameter("name", "bill")),
    sharing(CODES, {"GONE": "{{ order.id }}"}, PLAN),
    sharing(CODES, {"GONE": "{{ order.id }}"}, go(url=URL, error_code_mapping={"GONE": "It is gone"})),
    sharing(CODES, {"GONE": "{{ current_value.id }}"}, loop("each", "rows", OPEN), parameters=[ROWS]),
    sharing(CODES, {"GONE": "{{ read.output if read is defined }}"}, OPEN, read()),
    sharing(PROMPT, "Be {{ brief", OPEN | {"ignore_workflow_system_prompt": True}, block("rest")),
    sharing(PROMPT, "Today is {{ current_date }}, at {{ site }}", OPEN, parameters=[SITE]),
]


@pytest.mark.parametrize(("rule", "text", "words"), FAULTS, ids=[f"{n} {row[0]}" for n, row in enumerate(FAULTS)])
def test_a_fault_gives_one_warning(rule, text, words):
    report = check(text)
    assert ([found.rule for found in report.diagnostics], report.valid) == ([rule], True)
    assert words in report.diagnostics[0].message


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_no_false_alarm(text):
    assert check(text).diagnostics == ()


@pytest.mark.parametrize(
    "fields", [{"data_schema": {"description": "{{ order.total"}}, {"export_records": "{{ order.total"}]
)
def test_what_skyvern_does_not_render_is_no_error(fields):
    assert check(workflow(read(**fields))).valid


def test_a_field_that_skyvern_drops_meets_no_demand_and_fails_none():
    def rules(*blocks, **more):
        return {found.rule for found in check(workflow(*blocks, **more)).diagnostics} - {"unknown-field"}

    assert rules(login(), PLAN | {"parameter_keys": ["shop"]}, parameters=[SHOP]) == {"unbound-login"}
    assert rules(code("total = 1"), VALIDATE | {"url": URL}) == {"no-page"}
    assert rules(OPEN | {"download_suffix": "{{ original_filename | upper }}"}) == set()
