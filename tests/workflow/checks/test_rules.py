"""Each rule's example, and further faults and near misses. test_data_flow.py has those of the rules on values."""

import json
import re
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.sketch import block, findings, fork, loop, parameter, workflow
from workflow_copilot.workflow import RULE_NAMES, check, load
from workflow_copilot.workflow.checks.rule import Rule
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
    ("json-not-yaml", json.dumps(load(one("task")), indent="\t"), "tab"),
    ("not-a-workflow", "just words", "single value"),
    (
        "cut-at-hash",
        HEAD + "  - block_type: action\n    label: a\n    navigation_goal: x\n    selector: #buy",
        "selector",
    ),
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
    ("missing-field", one("while_loop", condition={}, loop_blocks=[block("b")]), "expression"),
    ("unknown-field", workflow(block("a"), finally_block_label="a"), "under workflow_definition"),
    ("forbidden-field", workflow(email(sender="s", cc=["b@example.com"])), "gmail"),
    ("forbidden-field", post(secret_response_paths=["a"], save_response_as_file=True), "together"),
    ("unknown-type", one("navigate", navigation_goal="Go", anything=1), '"navigation"'),
    ("wrong-type", one("wait", wait_sec="{{ 1 }}"), "does not take a template"),
    ("wrong-type", one("web_search", query="q", num_results="5"), "whole number"),
    ("invalid-value", one("print_page", format="Poster"), '"A4", "Letter", "Legal" or "Tabloid"'),
    ("invalid-setting", defined(retry_policy={"retry_on": [{"status": "failed"}] * 2}), "twice"),
    ("invalid-setting", workflow(block("a"), webhook_callback_url="ftp://example.com"), "http"),
    ("ignored-value", workflow(block("a"), run_with="script"), '"agent"'),
    ("incomplete-block", workflow(go("b", "x"), block("a", "validation")), "complete_criterion"),
    ("incomplete-block", one("for_loop", loop_blocks=[block("b")]), "loop over"),
    ("incomplete-block", workflow(email()), "sender"),
    ("invalid-error-code", code("x = 1", error_code_mapping={"E": "text\n"}), "one line"),
    ("invalid-json-schema", one("web_search", query="q", json_schema={"type": "thing"}), "json_schema.type"),
    ("invalid-name", workflow(fork("c", "{{ 1 }}", "café", None), block("café")), "misses a reference"),
    ("shadowed-name", workflow(block("a"), block("a_output")), "result"),
    (
        "unknown-parameter",
        workflow(
            loop("l", "rows", loop("m", "y", block("a", "task", parameter_keys=["x"]))),
            parameters=[ROWS, context("x", "y"), context("y", "rows")],
        ),
        "declared before",
    ),
    ("unknown-parameter", workflow(email(sender="s"), parameters=[parameter("smtp_host")]), "aws_secret"),
    ("invalid-credential", credential(fallback_credential_ids=["cred_1"], fallback_trigger="any_failure"), "no other"),
    ("invalid-credential", used({"parameter_type": "bitwarden_login_credential", "key": "k", **BITWARDEN}), "item_id"),
    ("literal-secret", post(headers={"Cookie": "session=8f3a91"}), "headers.Cookie"),
    ("literal-secret", used(parameter("db_password", "s3cr3t-s3cr3t")), "default_value"),
    ("invalid-branches", one("conditional"), "no branches"),
    ("model-judged-branch", workflow(fork("c", "{{ 1 }} == {{ 2 }}", None, None)), "single"),
    ("no-blocks", workflow(block("a"), last="a"), "besides"),
    ("invalid-finally", workflow(block("a", next_block_label="b"), block("b"), block("tidy"), last="tdy"), '"tidy"'),
    ("cycle", workflow(repeat("{{ 0 }}", block("a"), block("b", next_block_label="a"))), "while_loop"),
    ("unreachable-block", workflow(block("a", next_block_label="c"), block("b"), block("c")), '"b"'),
    ("template-syntax", post(body={"a": [{"b": "{% if 1 %}"}]}), "body.a[0].b"),
    ("python-syntax", code("x = {{ 1 }}\nif x\n    pass"), "line 2"),
    ("python-syntax", code("break"), "outside loop"),
    ("forbidden-code", code("def f():\n    from os import path"), '"os"'),
    ("forbidden-code", code("x = page._impl"), '"_impl"'),
    ("forbidden-code", code("x = 'a'.format(1)"), "f-string"),
    ("template-syntax", post(body={"{{ a": 1}), "body"),
    ("method-for-field", workflow(go("a", "{{ rows[0].items | length }}"), parameters=[ROWS]), "['items']"),
    ("empty-field", workflow(email(sender="a@example.com", recipients=[])), "no recipients"),
    ("python-syntax", code("def f():\n    await sleep(1)"), "await"),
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
    ("output-may-be-missing", after_fork("{{ x_output.success }}"), "some of the paths"),
    ("loop-variable", workflow(go("a", "{{ current_value }}")), "not inside a loop"),
    ("loop-variable", workflow(repeat("{{ 0 }}", go("a", "{{ current_item }}"))), "while_loop"),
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
    workflow(loop("l", "every row of the table", go("a", "{{ a.current_value }}")), go("b", "{{ a_output | length }}")),
    workflow(repeat("{{ a_output is not defined or a_output.success }}")),
    workflow(EXTRACT, go("a", "{{ read_output.extracted_information.orders[0].total }}{{ read_output.status }}")),
    after_fork("{{ x_output | default('') }}{% if y_output %}{{ y_output.success }}{% endif %}"),
    workflow(EXTRACT, loop("l", "{{ read.output.orders }}", go("a", "{{ current_value.total }}"))),
    after_fork("{{ y_output.success }}", "terminate", reason="Stop"),
    code("  await page.goto('a')  # {{ not a template\n  return {'a': {{ rows | length }}}", ROWS),
    code("{% if rows %}\nx = 1\n{% endif %}\nrows = 'import os'\nprint(rows, '\\d')", ROWS),
]


@pytest.mark.parametrize(("rule", "text", "words"), FAULTS, ids=[rule for rule, *_ in FAULTS])
def test_a_fault_gives_one_diagnostic(rule, text, words):
    diagnostics = findings(text, rule)
    assert [diagnostic.rule for diagnostic in diagnostics] == [rule]
    assert words in diagnostics[0].message


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_no_false_alarm(text):
    assert findings(text) == []


@pytest.mark.parametrize("rule", [*READING_RULES, *RULES], ids=lambda rule: rule.name)
def test_an_example_gets_only_its_finding_and_none_once_corrected(rule):
    whole = rule.name == "workflow-form"
    (found,) = findings(rule.example_workflow(corrected=False), rule.name, whole=whole)
    assert (found.rule, found.severity) == (rule.name, rule.severity)
    assert findings(rule.example_workflow(corrected=True), rule.name, whole=whole) == []
    assert found.message in (ROOT / "docs" / "rules.md").read_text(encoding="utf-8"), "run `make generate`"


def test_every_rule_that_is_defined_is_listed_once():
    listed = [*READING_RULES, *RULES]
    modules = {sys.modules[rule.find.__module__] for rule in listed}
    defined = [value.name for module in modules for value in vars(module).values() if isinstance(value, Rule)]
    assert sorted(defined) == sorted(rule.name for rule in listed) == sorted(RULE_NAMES)


@pytest.mark.parametrize(("first", "invalid"), [("log_in", "log-in"), ("log_in", "log_in_"), ("log_in_", "log__in")])
def test_the_name_suggested_for_an_invalid_one_is_free(first, invalid):
    (error,) = check(workflow(block(first), block(invalid))).errors
    assert error.rule == "invalid-name"
    assert check(workflow(block(first), block(error.suggestion))).valid


def test_every_repair_is_documented():
    code = "".join(path.read_text() for path in (ROOT / "src/workflow_copilot/workflow/repairs").glob("*.py"))
    section = (ROOT / "docs" / "rules.md").read_text().partition("\n## Repairs")[2]
    assert set(re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)) == {
        name for name in RULE_NAMES - {"limit-exceeded"} if f'"{name}"' in code
    }


JSON = """\
{
  "title": "See https://a.example/* and // this",
  "workflow_definition": {"parameters": [], "blocks": [
    {"block_type": "wait", "label": "rest", "wait_sec": 3}
  ]}
}
"""


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ('{\n  "title', '{\n  COMMENT\n  "title', 2),
        ('{\n  "title', '{\n\tCOMMENT\n\t"title', 2),
        ('{\n  "title', 'COMMENT\n{\n  "title', 1),
        ('this",', 'this", COMMENT', 2),
        ("3}", "3 COMMENT\n}", 4),
        ("3}", "3}, COMMENT", 4),
        ("]}\n}", "]}, COMMENT\n}", 5),
        ("]}\n}", "]}\n} COMMENT", 6),
    ],
)
@pytest.mark.parametrize("comment", ["// the job", '// is it "on"? note: yes', "/* the job */", "/*\n * a: b\n */"])
def test_a_comment_is_named_at_its_line(old, new, line, comment):
    found = check(JSON.replace(old, new.replace("COMMENT", comment))).diagnostics
    assert [d.line for d in found if "JSON has no comments" in d.message and comment[:2] in d.message] == [line]


def test_slashes_in_a_value_are_no_comment():
    assert check(JSON).diagnostics == ()
    flow = "{title: a // b, workflow_definition: {parameters: [], blocks: [{block_type: wait, label: a, wait_sec: 3}]}}"
    assert check(flow).diagnostics == ()
