import json
import pickle
import re
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.sketch import block, fork, loop, parameter, workflow
from tests.workflow.checks.test_data_flow import DATA_FLOW_FAULTS
from workflow_copilot.workflow import RULE_NAMES, Limits, Severity, check, convert, load, new_errors
from workflow_copilot.workflow.checks.rules import READING_RULES, RULES

ROWS = parameter("rows", [1], "json")
HEAD = "title: t\nworkflow_definition:\n  parameters: []\n  blocks:\n"
SCHEMA = {"properties": {"orders": {"type": "array", "items": {"properties": {"total": {"type": "number"}}}}}}
EXTRACT = block("read", "extraction", data_extraction_goal="Read", data_schema=SCHEMA)
BITWARDEN = {f"bitwarden_{part}_aws_secret_key": "k" for part in ("client_id", "client_secret", "master_password")}


def go(label, url, **fields):
    return block(label, "goto_url", url=url, **fields)


def code(text, *parameters, **fields):
    return workflow(block("a", "code", code=text, **fields), parameters=parameters)


def one(kind, **fields):
    return workflow(block("a", kind, **fields))


def post(**fields):
    return one("http_request", url="https://example.com", **fields)


def email(**fields):
    return block("a", "send_email", **{"recipients": ["a@example.com"], "subject": "s", "body": "b", **fields})


def used(*parameters):
    return workflow(block("a", "task", parameter_keys=list({p["key"]: 0 for p in parameters})), parameters=parameters)


def credential(**fields):
    return used({"parameter_type": "credential", "key": "k", "credential_id": "cred_1", **fields})


def context(key, source):
    return {"parameter_type": "context", "key": key, "source_parameter_key": source}


def defined(**fields):
    return json.dumps({"title": "t", "workflow_definition": {"parameters": [], "blocks": [block("a")], **fields}})


def repeat(expression, *blocks):
    return block("w", "while_loop", condition={"expression": expression}, loop_blocks=list(blocks) or [block("a")])


def after_fork(url, first="wait", **fields):
    return workflow(
        fork("c", "{{ 1 }}", "x", "y", next_block_label="z"), block("x", first, **fields), block("y"), go("z", url)
    )


# Each text has exactly this one diagnostic, which says these words.
FAULTS = [
    ("yaml-syntax", "title: [", "not valid YAML"),
    ("yaml-syntax", '{\n  "title": "t"\n  "blocks": []\n}', "not valid JSON"),
    ("yaml-syntax", HEAD + "  - {block_type: goto_url, label: a, url: x?y}", "in quotes"),
    ("yaml-syntax", "title:\tt", "tab"),
    ("yaml-syntax", "title:\xa0t\nblocks: []", "no-break space"),
    ("yaml-syntax", "a: &a [*a]", "own anchor"),
    ("yaml-syntax", "a: !!python/object:os.system x", "tag"),
    ("yaml-syntax", "title: \x00", "U+0000"),
    ("limit-exceeded", "a: " + "[" * 100_000, "max_depth"),
    ("limit-exceeded", "a: " + "é" * 600_000, "max_bytes"),
    ("limit-exceeded", f"a: &a {'x' * 500_000}\nb: [{'*a,' * 50}]", "aliases"),
    ("limit-exceeded", used(ROWS, *(context(f"k{i}", f"k{i - 1}" if i else "rows") for i in range(70))), "max_depth"),
    ("multiple-documents", f"[{defined()}, {defined()}]", "bundle"),
    ("json-comment", json.dumps(load(one("task")))[:-1] + ', "description": null /* none */}', "/* */ comment"),
    ("json-not-yaml", json.dumps(load(one("task")), indent="\t"), "tab"),
    ("json-not-yaml", json.dumps(load(one("terminate", reason="😀"))), "escapes"),
    ("not-a-workflow", "just words", "single value"),
    ("duplicate-key", HEAD + "  - {block_type: wait, label: a, wait_sec: 1, wait_sec: 2}", '"wait_sec"'),
    (
        "cut-at-hash",
        HEAD + "  - block_type: action\n    label: a\n    navigation_goal: x\n    selector: #buy",
        "selector",
    ),
    ("curly-quotes", HEAD + "  - block_type: goto_url\n    label: a\n    url: \u201chttps://a.example\u201d", "url"),
    ("yaml-syntax", HEAD + "<<<<<<< HEAD\n  - label: a\n=======\n  - label: b\n>>>>>>> main\n", "conflict markers"),
    ("cut-at-hash", HEAD + "  - block_type: task\n    label: a\n    navigation_goal: Press the # key", "goal"),
    (
        "ambiguous-scalar",
        HEAD + "  - {block_type: http_request, label: a, url: x, body: {to: [NO], go: no}}",
        "NO as false",
    ),
    ("incomplete-block", one("action", navigaton_goal="Go"), '"navigaton_goal"'),
    ("unknown-output-field", workflow(EXTRACT, go("a", "{{ read_output.order }}")), "information.orders"),
    ("unknown-output-field", workflow(EXTRACT, go("a", "{{ read_output.orders }}")), "extracted_information.orders"),
    ("missing-field", one("navigation", navigation_gaol="Go"), '"navigation_gaol"'),
    ("missing-field", one("while_loop", condition={}, loop_blocks=[block("b")]), "expression"),
    ("unknown-field", one("task", prompt="Go"), '"navigation_goal"'),
    ("unknown-field", workflow(block("a"), finally_block_label="a"), "under workflow_definition"),
    ("forbidden-field", code("x = 1", error_code="E"), "error_code_mapping"),
    ("forbidden-field", workflow(email(sender="s", cc=["b@example.com"])), "gmail"),
    ("forbidden-field", post(secret_response_paths=["a"], save_response_as_file=True), "together"),
    ("unknown-type", one("navigate", navigation_goal="Go", anything=1), '"navigation"'),
    ("wrong-type", one("wait", wait_sec="{{ 1 }}"), "does not take a template"),
    ("wrong-type", one("web_search", query="q", num_results="5"), "whole number"),
    ("wrong-type", post(headers={"A": ["b"]}), "headers.A"),
    ("unquoted-text", one("task", error_code_mapping={404: "Not found"}), '"404"'),
    ("invalid-value", one("wait", wait_sec=1801), "1 to 1800"),
    ("invalid-value", one("print_page", format="Poster"), '"A4", "Letter", "Legal" or "Tabloid"'),
    ("invalid-setting", defined(browser_settings={"timezone_id": "Europe/Berln"}), '"Europe/Berlin"'),
    ("invalid-setting", defined(retry_policy={"retry_on": [{"status": "failed"}] * 2}), "twice"),
    ("invalid-setting", workflow(block("a"), webhook_callback_url="ftp://example.com"), "http"),
    ("ignored-value", workflow(block("a"), run_with="script"), '"agent"'),
    ("disabled-engine", one("task", engine="ui-tars"), "ui-tars"),
    ("incomplete-block", workflow(go("b", "x"), block("a", "validation")), "complete_criterion"),
    ("incomplete-block", one("for_loop", loop_blocks=[block("b")]), "loop over"),
    ("incomplete-block", workflow(email()), "sender"),
    ("invalid-error-code", one("terminate", reason="r", error_code="two words"), '"two words"'),
    ("invalid-error-code", code("x = 1", error_code_mapping={"E": "text\n"}), "one line"),
    ("invalid-json-schema", one("web_search", query="q", json_schema={"type": "thing"}), "json_schema.type"),
    ("invalid-name", workflow(block("2nd try")), '"_2nd_try"'),
    ("invalid-name", workflow(fork("c", "{{ 1 }}", "café", None), block("café")), "misses a reference"),
    ("unstable-name", workflow(block("try_")), '"try"'),
    ("duplicate-label", workflow(block("a"), block("a")), '"a"'),
    ("duplicate-parameter", used(ROWS, parameter("rows")), '"rows"'),
    ("reserved-key", used(parameter("a_output")), 'block "a"'),
    ("shadowed-name", workflow(block("a"), block("a_output")), "result"),
    ("output-parameter", used({"parameter_type": "output", "key": "k"}), "remove it"),
    ("invalid-default", used(parameter("k", "yes please", "boolean")), "true or false"),
    ("changed-default", used(parameter("k", 2.9, "integer")), "becomes 2"),
    ("unknown-parameter", workflow(block("b"), block("a", "task", parameter_keys=["b"])), '"b_output"'),
    (
        "unknown-parameter",
        workflow(
            loop("l", "rows", loop("m", "y", block("a", "task", parameter_keys=["x"]))),
            parameters=[ROWS, context("x", "y"), context("y", "rows")],
        ),
        "declared before",
    ),
    ("unknown-parameter", workflow(email(sender="s"), parameters=[parameter("smtp_host")]), "aws_secret"),
    ("invalid-credential", credential(credential_ids=[]), "empty"),
    ("invalid-credential", credential(fallback_credential_ids=["cred_1"], fallback_trigger="any_failure"), "no other"),
    ("invalid-credential", used({"parameter_type": "bitwarden_login_credential", "key": "k", **BITWARDEN}), "item_id"),
    ("literal-secret", post(headers={"Cookie": "session=8f3a91"}), "headers.Cookie"),
    ("literal-secret", one("task", navigation_goal="Sign in with password hunter22"), "navigation_goal"),
    ("literal-secret", used(parameter("db_password", "s3cr3t-s3cr3t")), "default_value"),
    ("invalid-branches", one("conditional"), "no branches"),
    ("invalid-branches", one("conditional", branch_conditions=[{"is_default": True}] * 2), "second default"),
    ("no-default-branch", one("conditional", branch_conditions=[{"criteria": {"expression": "{{ 1 }}"}}]), "default"),
    ("model-judged-branch", workflow(fork("c", "{{ 1 }} == {{ 2 }}", None, None)), "single"),
    ("constant-condition", workflow(repeat("{{ current_index }} < 3")), "always true"),
    ("version-too-low", defined(version=1, blocks=[fork("c", "{{ 1 }}", None, None)]), "version 2"),
    ("no-blocks", workflow(block("a"), last="a"), "besides"),
    ("empty-loop", workflow(loop("l", "rows"), parameters=[ROWS]), "no blocks"),
    ("invalid-finally", workflow(block("a", next_block_label="b"), block("b"), block("tidy"), last="tdy"), '"tidy"'),
    ("unknown-target", workflow(block("login", next_block_label="fech"), block("fetch")), 'did you mean "fetch"?'),
    ("cross-loop-link", workflow(block("b", next_block_label="a"), repeat("{{ 0 }}")), "may not enter"),
    ("cycle", workflow(repeat("{{ 0 }}", block("a"), block("b", next_block_label="a"))), "while_loop"),
    ("unreachable-block", workflow(block("a", next_block_label="c"), block("b"), block("c")), '"b"'),
    ("block-order", workflow(block("b"), block("a", next_block_label="b")), '"b" runs last'),
    ("template-syntax", workflow(go("a", "{{ current_date | uper }}")), '"upper"'),
    ("template-syntax", post(body={"a": [{"b": "{% if 1 %}"}]}), "body.a[0].b"),
    ("python-syntax", code("x = {{ 1 }}\nif x\n    pass"), "line 2"),
    ("python-syntax", code("break"), "outside loop"),
    ("forbidden-code", code("def f():\n    from os import path"), '"os"'),
    ("forbidden-code", code("x = page._impl"), '"_impl"'),
    ("forbidden-code", code("x = 'a'.format(1)"), "f-string"),
    ("template-syntax", post(body={"{{ a": 1}), "body"),
    ("json-filter-in-text", post(body={"ids": "ids={{ current_date | json }}"}), "tojson"),
    ("method-for-field", workflow(go("a", "{{ rows[0].items | length }}"), parameters=[ROWS]), "['items']"),
    ("empty-field", one("http_request"), "no url"),
    ("empty-field", workflow(email(sender="a@example.com", recipients=[])), "no recipients"),
    ("python-syntax", code("def f():\n    await sleep(1)"), "await"),
    ("unavailable-name", code("x = os.getcwd()"), "modules"),
    ("unavailable-name", code("x = open('f')"), "built-ins"),
    ("unavailable-name", code("x = current_value"), "{{ current_value }}"),
    ("undefined-name", workflow(go("a", "{{ nope | default(1) }}")), "never has a value"),
    (
        "unknown-output-field",
        workflow({**EXTRACT, "data_schema": json.dumps(SCHEMA)}, go("a", "{{ read.output.order }}")),
        '"orders"',
    ),
    ("unlisted-parameter", code("x = f'{rows}'", ROWS), "parameter_keys"),
    (
        "undefined-name",
        workflow(block("fetch"), go("a", "{{ fech_output.url }}")),
        'fails; did you mean "fetch_output"',
    ),
    ("undefined-name", workflow(go("a", "{% for x in [1] %}{% endfor %}{{ x }}")), '"x"'),
    ("output-not-ready", workflow(go("a", "{{ tidy_output }}"), block("tidy"), last="tidy"), "has not run"),
    ("output-not-ready", workflow(repeat("{{ a_output.success }}")), "first pass"),
    (
        "output-not-ready",
        workflow(fork("c", "{{ 1 }}", "x", "y"), block("x"), go("y", "{{ x_output }}")),
        "has not run",
    ),
    ("output-may-be-missing", after_fork("{{ x_output }}"), "some of the paths"),
    ("output-may-be-missing", workflow(block("a"), block("b"), go("z", "{{ b_output.success }}"), last="z"), "failure"),
    ("loop-variable", workflow(go("a", "{{ current_value }}")), "not inside a loop"),
    ("loop-variable", workflow(repeat("{{ 0 }}", go("a", "{{ current_item }}"))), "while_loop"),
    ("loop-variable", workflow(loop("l", "rows", go("a", "{{ l.current_value }}")), parameters=[ROWS]), "write just"),
    ("unknown-output-field", workflow(EXTRACT, go("a", "{{ read.output.order }}")), '"orders"'),
    (
        "unknown-output-field",
        workflow(EXTRACT, loop("l", "read.output.orders", go("a", "{{ current_value.totl }}"))),
        '"total"',
    ),
    ("unused-parameter", workflow(go("a", "rows {{ 'rows' }}"), parameters=[ROWS]), '"rows"'),
]

# Each comes close to a rule, and has nothing wrong with it.
SOUND = [
    HEAD + "  - block_type: goto_url  #open\n    label: a\n    url: https://example.com/#top # the start page\n",
    "x-wait: &wait {block_type: wait, wait_sec: '2'}\n" + HEAD + "  - {<<: *wait, label: a}\n  - {<<: *wait, label: b}",
    json.dumps(load(workflow(go("a", "😀\t\\ud83d\\ude00")))),
    "blocks: [{block_type: wait, label: a, wait_sec: 1}]\nparameters: []",
    used(parameter("k", 5)),
    used(parameter("password", "cred_123", "credential_id")),
    post(headers={"Authorization": "Bearer {{ workflow_run_id }}"}),
    post(body={"a": "{{ current_date | json }}", "b": "{% if 1 %}{{ 1 | json }}{% endif %}", "c": "x{{ 1 | tojson }}"}),
    workflow(block("a", "http_request", url="x", body={"{{ rows }}": 1}), parameters=[ROWS]),
    workflow(go("a", "x.items {{ rows['items'] }}{{ rows.items() | list }}{{ 'a.keys' }}"), parameters=[ROWS]),
    code("time = 1\nawait page.type('#a', f'open {time}')\nreturn json.dumps({'type': 1})"),
    one("extraction", data_extraction_goal="Read the password rules", data_schema={"password": "the rule's text"}),
    workflow(fork("c", "The page says that the order has shipped", None, None)),
    workflow(go("a", "{% set n = 1 %}{% for x in range(n) if x %}{{ loop.index }}{{ dict(a=x).a }}{% endfor %}")),
    workflow(go("a", "{% raw %}{{ nope {% endraw %}{# {{ nope }} #}{{ '{{ nope }}' }}")),
    workflow(go("a", "rows"), parameters=[ROWS]),
    workflow(loop("l", "every row of the table", go("a", "{{ a.current_value }}")), go("b", "{{ a_output }}")),
    workflow(repeat("{{ a_output is not defined or a_output.success }}")),
    workflow(EXTRACT, go("a", "{{ read_output.extracted_information.orders[0].total }}{{ read_output.status }}")),
    after_fork("{{ x_output | default('') }}{% if y_output %}{{ y_output.success }}{% endif %}"),
    workflow(EXTRACT, loop("l", "{{ read.output.orders }}", go("a", "{{ current_value.total }}"))),
    after_fork("{{ y_output }}", "terminate", reason="Stop"),
    code("  await page.goto('a')  # {{ not a template\n  return {'a': {{ rows | length }}}", ROWS),
    code("{% if rows %}\nx = 1\n{% endif %}\nrows = 'import os'\nprint(rows, '\\d')", ROWS),
]


@pytest.mark.parametrize(("rule", "text", "words"), FAULTS, ids=[rule for rule, *_ in FAULTS])
def test_a_fault_gives_one_diagnostic(rule, text, words):
    diagnostics = check(text).diagnostics
    assert [diagnostic.rule for diagnostic in diagnostics] == [rule]
    assert words in diagnostics[0].message


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_no_false_alarm(text):
    assert check(text).diagnostics == ()


def test_every_rule_is_tested_and_documented():
    assert {rule for rule, *_ in FAULTS + DATA_FLOW_FAULTS} | {"workflow-form"} == RULE_NAMES
    page = (ROOT / "docs" / "rules.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z-]+)` \| (error|warning) \|", page, re.MULTILINE))
    assert listed == dict.fromkeys(READING_RULES, "error") | {rule.name: rule.severity.value for rule in RULES}


def test_every_repair_is_documented():
    root = ROOT
    code = "".join(path.read_text() for path in (root / "src/workflow_copilot/workflow/repairs").glob("*.py"))
    section = (root / "docs" / "rules.md").read_text().partition("\n## Repairs")[2]
    assert set(re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)) == {
        name for name in RULE_NAMES - {"limit-exceeded"} if f'"{name}"' in code
    }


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
        one("http_request", headers={"X-Api-Key": 48151623}),
        one("http_request", headers="Authorization: Bearer 48151623abc"),
        one("file_upload", sftp_password=48151623),
        used(parameter("password", "48151623abc", "integer")),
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


def test_an_old_error_is_not_new_when_it_moves_or_its_block_is_renamed():
    def errors(*blocks):
        return check(workflow(*blocks)).errors

    before = errors(block("a", "task", parameter_keys=["nope"]))
    assert new_errors(before, errors(block("nop"), block("a", "task", parameter_keys=["nop_output", "nope"]))) == []
    assert new_errors(before, errors(block("renamed", "task", parameter_keys=["nope"]))) == []
    assert len(new_errors(before, errors(block("a", "task", parameter_keys=["nope", "nope"])))) == 1
    assert len(new_errors(before, errors(block("a", "task", parameter_keys=["other"])))) == 1
    assert len(new_errors(before, errors(block("a", "task"), block("b", "task", parameter_keys=["nope"])))) == 1


def test_results_pickle():
    result = convert(workflow(block("a b"), go("c", "{{ nope }}")))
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
