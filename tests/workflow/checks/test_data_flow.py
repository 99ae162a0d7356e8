"""The rules on what only a run would show: result shapes, loop references, and values that are not there."""

import json

import pytest

from tests.support.sketch import block, findings, fork, loop, parameter, workflow
from workflow_copilot.workflow import check

ROWS, WORD = parameter("rows", kind="json"), parameter("word")
ORDER = {"properties": {"id": {"type": "string"}, "total": {"type": "number"}, "lines": {"type": "array"}}}
ORDER["properties"]["lines"]["items"] = {"properties": {"sku": {"type": "string"}}}
SCHEMA = {"type": "object", "properties": {"orders": {"type": "array", "items": ORDER}}}
READ = block("read", "extraction", data_extraction_goal="Read", data_schema=SCHEMA)
ORDERS = "read_output.extracted_information.orders"
EMAIL = {"parameter_type": "context", "key": "email", "source_parameter_key": "rows"}


def get(label="get", url="https://example.com", **fields):
    return block(label, "http_request", url=url, **fields)


def use(template, **fields):
    return get("use", template, **fields)


def code(text, *keys):
    return block("calc", "code", code=text, parameter_keys=list(keys))


def repeat(expression, *blocks):
    return block("again", "while_loop", condition={"expression": expression}, loop_blocks=list(blocks))


def flow(*blocks, context=None, last=None):
    """With the parameters that it mentions."""
    text = json.dumps([blocks, context])
    parameters = [each for each in (ROWS, WORD) if each["key"] in text] + [context] * bool(context)
    return workflow(*blocks, parameters=parameters, last=last)


def branch(expression, **fields):
    return flow(get(next_block_label="test", **fields), fork("test", expression, None, None))


def sometimes(template):
    """`get` runs in some passes, and `use` in all."""
    test = fork("test", "{{ current_value.big }}", "get", "use", next_block_label="use")
    return flow(loop("each", "rows", test, get(), use(template)))


def over(reference, *before):
    return flow(*before, loop("each", reference, block("rest")))


def after_loop(template, **fields):
    return flow(loop("each", "rows", get(), **fields), use(template))


# Each text has exactly one finding, of this rule, whose suggestion or message has these words.
FAULTS = [
    *(
        ("unknown-output-field", text, words)
        for text, words in [
            (flow(get(), use("{{ get.output.email | default('') }}")), "get.body.email"),
            (flow(get(), use("{{ get_output.get('email') }}")), "get_output.body.email"),
            (flow(get(), use("{{ get_output[0].id }}")), "get_output.body[0].id"),
            (flow(get(), use("{% for o in get_output %}{{ o.id }}{% endfor %}")), "get_output.body[0].id"),
            (flow(get("a"), use("{{ workflow_run_outputs.a.email }}")), "workflow_run_outputs.a.body.email"),
            (flow(get(), use("{{ get_output.failure_reason }}")), "under body"),
            (branch("{{ get_output.status == 200 }}"), "get_output.status_code"),
            (flow(get(), code("return {'a': get_output['email']}", "get_output")), "get_output['body']['email']"),
            (flow(READ, use(f"{{{{ {ORDERS}.total }}}}")), "orders[0].total"),
            (flow(READ | {"data_schema": SCHEMA["properties"]}, use(f"{{{{ {ORDERS}[0].totl }}}}")), '"total"'),
            (after_loop("{{ each_output | map('first') | map(attribute='output_value.id') | join }}"), "body"),
            (flow(READ, use(f"{{{{ {ORDERS} | sum(attribute='totl') }}}}")), '"total"'),
            (flow(READ, use(f"{{{{ ({ORDERS} | first).totl }}}}")), '"total"'),
            (flow(READ, use(f"{{% set all = {ORDERS} %}}{{{{ all[-1].totl }}}}")), '"total"'),
            (flow(READ, loop("l", f"({ORDERS} or [])", use("{{ current_value.totl }}"))), '"total"'),
            (flow(READ, loop("l", ORDERS, loop("m", "current_value.lines", use("{{ current_item.id }}")))), "outer"),
            (over("read_output.orders", READ), ORDERS),
            (flow(block("ask", "text_prompt", prompt="?"), use("{{ ask_output.answer }}")), '"llm_response"'),
            (flow(code("return {'total': 1}"), use("{{ calc_output.output.total }}")), "calc_output.total"),
            (flow(use("{{ word.id }}")), '"json"'),
            (after_loop("{{ each_output[-1].body.price }}"), "each_output[-1][0].output_value.body.price"),
            (after_loop("{{ each_output | map(attribute='body') | list }}"), "each_output[0][0].output_value.body"),
            (after_loop("{{ each_output[0][0].output_value.price }}"), "output_value.body.price"),
            (flow(loop("each", "rows", get()), code("x = [r['body'] for r in each_output]", "each_output")), "passes"),
            (flow(get(), use("{{ workflow_run_summary.status }}"), last="use"), '"None"'),
        ]
    ),
    ("unresolved-loop", over("{{ rows or [] }}"), "{{ (rows or []) }}"),
    ("unresolved-loop", over("rows or []"), "{{ (rows or []) }}"),
    ("unresolved-loop", over("{{ rows if word else [] }}"), "{{ (rows if word else []) }}"),
    ("unresolved-loop", over("{{ rows + rows }}"), "{{ (rows + rows) }}"),
    ("unresolved-loop", over("{{ [word] * 3 }}"), "{{ ([word] * 3) }}"),
    ("unresolved-loop", over("{{ rows | map(attribute='id') }}"), "{{ rows | map(attribute='id') | list }}"),
    ("unresolved-loop", over("rows | selectattr('a') | default([])"), "| default([]) | list }}"),
    ("unresolved-loop", over("range(3)"), "{{ range(3) | list }}"),
    ("unresolved-loop", over("{{ rows.values() }}"), "{{ rows.values() | list }}"),
    ("unresolved-loop", over("{{ rows }}\n"), "{{ rows }}"),
    ("unresolved-loop", over("{% if rows %}{{ rows }}{% endif %}"), "one expression"),
    ("not-a-list", over("{{ read_output }}", READ), ORDERS),
    (
        "not-a-list",
        flow(READ, block("l", "for_loop", loop_over_parameter_key="read_output", loop_blocks=[get()])),
        ORDERS,
    ),
    ("not-a-list", over("{{ rows | tojson }}"), "{{ rows }}"),
    ("not-a-list", over("word"), '"json"'),
    *(
        ("status-never-seen", branch(f"{{{{ get_output.status_code {test} }}}}"), "continue_on_failure")
        for test in ["== 404", ">= 400", "!= 200", "in [404, 410]", "| int < 300"]
    ),
    ("status-never-seen", flow(repeat("{{ current_index == 0 or 500 <= get.status_code }}", get())), '"get"'),
    ("status-never-seen", branch("{{ get_output.status_code == 404 }}", next_loop_on_failure=True), "continue_on"),
    ("mismatched-comparison", branch("{{ get_output.status_code == '200' }}"), "quotes"),
    (
        "constant-condition",
        flow(READ | {"next_block_label": "c"}, fork("c", f"{{{{ {ORDERS} }}}}", None, None)),
        "length",
    ),
    ("unfilled-context", flow(use("{{ email }}", parameter_keys=["email"]), context=EMAIL), "rows.email"),
    (
        "unfilled-context",
        flow(loop("each", "rows", get(parameter_keys=["email"])), use("{{ email }}"), context=EMAIL),
        "outside",
    ),
    (
        "unfilled-context",
        flow(get(), use("{{ email }}"), context=EMAIL | {"source_parameter_key": "get_output"}),
        "get_output.body.email",
    ),
    ("unfilled-context", flow(code("return {'to': email}", "email"), context=EMAIL), "rows.email"),
    ("stale-output", sometimes("{{ get_output.body if get_output is defined else '' }}"), "earlier pass"),
    ("stale-output", sometimes("{{ (get_output | default({})).body | default('') }}"), "earlier pass"),
    ("output-may-be-missing", sometimes("{{ get_output.body | default('') }}"), "earlier pass"),
    ("output-may-be-missing", sometimes("{{ (get_output | default({})).body.id | default('') }}"), "some of the"),
    ("output-may-be-missing", after_loop("{{ get_output.body }}", complete_if_empty=True), "is empty"),
    ("output-not-ready", flow(repeat("{{ current_index < 5 and get_output.body.more }}", get())), "current_index == 0"),
    ("output-not-ready", flow(repeat("{{ current_index < rows.n and get_output.body.more }}", get())), "first pass"),
    ("output-not-ready", flow(repeat("{{ get_output is none or get_output.body.more }}", get())), "first pass"),
    ("output-not-ready", flow(repeat("{{ 1 }}", use("{{ use_output.body.next | default('') }}"))), "is defined"),
    ("loop-variable", flow(loop("l", "rows", loop("m", "rows", use("{{ l.current_value }}")))), "code block"),
    ("loop-variable", flow(loop("l", "rows", use("{{ l_output.current_value }}"))), "write just"),
    ("loop-variable", after_loop("{{ each.current_value }}"), "move the block"),
    ("loop-variable", flow(loop("l", "rows", repeat("{{ current_value.more }}", get()))), "while_loop"),
    ("single-brace", flow(use("https://example.com/${word}")), "{{ word }}"),
    ("single-brace", flow(get(), use("{{ current_date }}/{get_output.body.id}")), "{{ get_output.body.id }}"),
    ("empty-field", flow(block("a", "file_upload", storage_type="sftp", sftp_host="h", sftp_username="u")), "or sftp_"),
    ("empty-field", flow(block("a", "file_download", navigation_goal="Get", download_target="azure")), "azure_"),
    ("empty-field", flow(block("a", "email_inbox", email_client="gmail")), "credential_id"),
    ("empty-field", flow(block("a", "upload_to_s3")), "path"),
]

SOUND = [
    flow(repeat("{{ current_index == 0 or get_output.body.state != 'done' }}", get()), use("{{ get_output.body }}")),
    flow(repeat("{{ current_index < 9 and (not current_index or get_output.body.more) }}", get())),
    flow(repeat("{{ current_index < 1 or get_output.status_code != 200 }}", get())),
    flow(repeat("{{ 1 }}", use("{% if current_index > 0 %}{{ use_output.body.next }}{% endif %}"))),
    flow(repeat("{{ 1 }}", use("{{ get_output.body if rest_output is defined else '' }}"), get(), block("rest"))),
    flow(
        repeat(
            "{{ 1 }}",
            fork("c", "{{ current_index }}", "use", "get", next_block_label="get"),
            use("{{ get.url }}"),
            get(),
        )
    ),
    flow(loop("each", "rows", repeat("{{ current_index == 0 or get_output.body.more }}", get()))),
    flow(loop("each", "rows", use("{{ get_output.body if get_output is defined else '' }}"), get())),
    sometimes("{{ get_output.body if current_value.big else '' }}"),
    sometimes("{% if test_output.branch_index == 0 %}{{ get_output.body }}{% endif %}"),
    flow(
        fork("first", "{{ word }}", "get", None, next_block_label="second"),
        get(),
        fork("second", "{{ word }}", "use", None),
        use("{{ get_output.body }}"),
    ),
    branch("{{ get_output.status_code == 404 or get_output.failure_reason }}", continue_on_failure=True),
    branch("{{ get_output.status_code == 204 or get_output.status_code | string == '201' }}"),
    branch("{{ word | int > 100 and word == '7' }}"),
    flow(get(), use("{{ get_output.email or get_output.body.email }}{{ get_output.headers['X-A'].split(',') }}")),
    flow(get(), use("{% for name, value in get_output.items() %}{{ value.a }}{% endfor %}{{ word.upper() }}")),
    flow(get(), code("get_output['a'] = 1\nreturn {'a': get_output['a']}", "get_output")),
    flow(READ, use(f"{{{{ {ORDERS} | selectattr('total') | map(attribute='lines') | map('length') | sum }}}}")),
    flow(READ, loop("l", f"{ORDERS} | map(attribute='lines') | list", use("{{ current_value[0].sku }}"))),
    after_loop("{% for pass in each_output %}{{ pass[0].output_value.body }}{{ pass[0].loop_value }}{% endfor %}"),
    *map(over, ["(rows or [])", "{{ rows | default([], true) }}", "{{ [] if word else rows }}", "{{ rows[:3] }}"]),
    *map(
        over, ["{{ word.split(',') }}", "{{ rows | reverse | list }}", "links or buttons", "every link (in the menu)"]
    ),
    flow(
        loop("l", "rows", loop("m", "current_value.all", use("{{ email }}", parameter_keys=["email"]))), context=EMAIL
    ),
    flow(use("{{ word }}", body={"query": "query { user { word } }", "text": "{other} {{ '{word}' }}"})),
    flow(code("x = f'{word}'", "word")),
    flow(get(parameter_keys=["email"]), context=EMAIL),
    flow(block("open", "goto_url", url="x"), block("v", "validation", complete_criterion="Empty")),
]


@pytest.mark.parametrize(("rule", "text", "words"), FAULTS, ids=[rule for rule, *_ in FAULTS])
def test_a_fault_gives_one_warning_with_its_advice(rule, text, words):
    (found,) = findings(text)
    assert (found.rule, check(text).valid) == (rule, True)
    assert words in found.message


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_no_false_alarm(text):
    assert findings(text) == []


@pytest.mark.parametrize("tail", [" + 1" * 3000, ".a" * 3000, " | first" * 3000, " or rows" * 3000])
def test_an_expression_too_deep_to_follow_is_not_judged(tail):
    expression = f"{{{{ (get_output | default({{}})).body{tail} }}}}"
    found = check(flow(repeat(expression, get()), use(expression))).diagnostics
    assert {diagnostic.rule for diagnostic in found} <= {"template-syntax"}


@pytest.mark.parametrize(("fields", "count"), [({}, 1), ({"data_extraction_goal": "Read the email"}, 0)])
def test_a_context_parameter_fails_a_task_that_extracts_nothing(fields, count):
    task = block("do", "task", navigation_goal="Sign up", **fields)
    text = flow(task, use("{{ email }}"), context=EMAIL | {"source_parameter_key": "do_output"})
    assert ["extracts no data" in found.message for found in findings(text)] == [True] * count
