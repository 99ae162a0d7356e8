"""`test`, and cases files as people save and mistype them."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from tests.support.orders import CASES, ORDERS, TOKEN
from tests.support.paths import ROOT
from workflow_copilot.cli import COMMANDS
from workflow_copilot.proof import batches
from workflow_copilot.proof.cases import suite
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow.simulation.cases import json_schema, reading

WRONG = ORDERS.replace("{{ current_value.id }}", "{{ current_value.name }}")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save()


def save(workflow=ORDERS, cases=CASES, name="orders"):
    Path(f"{name}.yaml").write_text(workflow)
    Path(f"{name}.cases.yaml").write_text(cases)


def run(*arguments, command="test"):
    app = importlib.import_module(f"workflow_copilot.cli.commands.{COMMANDS[command]}").app
    return CliRunner().invoke(app, arguments if command == "test" else [command, *arguments], catch_exceptions=False)


def line_of(text, words):
    return text[: text.index(words)].count("\n") + 1


def test_the_examples_pass_and_reach_everything_without_the_servers_imports():
    command = [sys.executable, "-X", "importtime", "-m", "workflow_copilot", "test", "examples", "--fail-on-unreached"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert re.search(r"\n\d+ passed in \d+ workflows", done.stdout)
    assert not re.findall(r"\| +(grpc|anthropic|pydantic_settings|httpx2|google)\b", done.stderr)


def test_a_failure_shows_both_values_the_block_and_the_template():
    save(WRONG)
    result = run(".")
    assert result.exit_code == 1
    assert (
        f"""
    orders.cases.yaml:{line_of(CASES, "body: {id: b}")}: expect.requests[2].body.id
      expected  "b"
      got       "Bo"
      block     send (pass 1), orders.yaml:{line_of(ORDERS, "label: send") - 1}
      template  body.id: {{{{ current_value.name }}}}
"""
        in result.stdout
    )
    assert result.stdout.endswith("1 passed, 1 failed in 1 workflow.\n")


def test_a_wrong_turn_is_laid_to_the_condition():
    save(ORDERS.replace("length > 0", "length > 9"))
    (mismatch, *_) = json.loads(run("orders.yaml", "--format", "json").stdout)["workflows"][0]["cases"][0]["mismatches"]
    assert (mismatch["expected"], mismatch["got"], mismatch["block_label"]) == ('"each_order"', "nothing", "any")
    assert "length > 9" in mismatch["template"]


def test_long_values_are_shown_where_they_part_and_secrets_are_not_shown():
    start = "x" * 1000
    save(
        ORDERS.replace('"{{ current_value.id }}"', f"{start}got"),
        CASES.replace("body: {id: a}", f"body: {{id: {start}wanted}}, headers: {{Authorization: other}}"),
    )
    output = run("orders.yaml").stdout
    assert 'xxwanted"' in output
    assert 'xxgot"' in output
    assert '"Bearer ***"' in output
    assert TOKEN not in output


def test_each_format_tells_of_a_failure_an_open_case_and_a_mistake():
    more = '  - {name: "open <\\e%>", expect: {outcome: completed}}\n  - {name: typo, expect: {path: [snd]}}\n'
    save(WRONG, CASES + more)
    outputs = {name: run("orders.yaml", "--format", name) for name in ("text", "json", "junit", "github")}
    assert {result.exit_code for result in outputs.values()} == {2}
    assert all("\x1b" not in result.stdout for result in outputs.values())
    cases = json.loads(outputs["json"].stdout)["workflows"][0]["cases"]
    assert [case["verdict"] for case in cases] == ["failed", "passed", "undecided", "invalid"]
    junit = ElementTree.fromstring(outputs["junit"].stdout)
    assert [junit.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert junit.find(".//failure").get("message") == 'expect.requests[1].body.id: expected "a", got "Al"'
    *annotations, totals = outputs["github"].stdout.splitlines()
    assert [re.match(r"::error file=orders.cases.yaml,line=(\d+),", line)[1] for line in annotations] == [
        str(line_of(CASES + more, words)) for words in ("body: {id: a}", "open <", "typo")
    ]
    assert totals == "1 passed, 1 failed, 1 undecided, 1 invalid in 1 workflow."


def test_a_case_that_cannot_be_decided_does_not_pass():
    save(cases="cases: [{name: no answers}]")
    result = run("orders.yaml")
    assert (result.exit_code, "undecided  no answers" in result.stdout) == (1, True)


def test_cases_are_chosen_by_name_and_a_name_that_matches_none_is_refused():
    save(WRONG)
    assert run("orders.yaml", "-k", "NO ORDERS").exit_code == 0
    mistyped = run("orders.yaml", "-k", "no orders", "--case", "two ordres")
    assert (mistyped.exit_code, 'did you mean "two orders"' in mistyped.stderr) == (2, True)


def test_what_no_case_reached_is_listed():
    save(cases=yaml.safe_dump({"cases": yaml.safe_load(CASES)["cases"][1:]}))
    result = run("orders.cases.yaml")
    assert result.exit_code == 0
    assert re.findall(r"unreached  (.*),", result.stdout) == [
        'branch 0 of block "any"',
        'block "each_order"',
        'block "send"',
    ]
    assert run("orders.yaml", "--fail-on-unreached").exit_code == 1


MISTAKES = [
    ("cases:", "case:", 'did you mean "cases"'),
    ("    expect:", "    expected:", 'did you mean "expect"'),
    ("      outcome:", "    outcome:", ""),
    ("outcome: completed", "outcome: complete", 'did you mean "completed"'),
    ("never_ran: [send]", "never_ran: [sned]", 'did you mean "send"'),
    ("never_ran: [send]", "never_ran: []", "empty"),
    ("{api:", "{apu:", 'did you mean "api"'),
    ("GET /orders", "GET orders", "not a method and a path"),
    ("body: {id: a}", "bdy: {id: a}", 'did you mean "body"'),
    ("name: no orders", "name: two orders", "also named"),
]


def test_a_mistake_names_its_line():
    for number, (right, typed, _) in enumerate(MISTAKES):
        save(cases=CASES.replace(right, typed, 1), name=f"typo{number}")
    result = run(".")
    assert result.exit_code == 2
    for number, (right, _, words) in enumerate(MISTAKES):
        line, message = re.search(rf"typo{number}.cases.yaml:(\d+):\d+: error: (.*)", result.stdout).groups()
        assert words in message
        assert int(line) - line_of(CASES, right) in ((0,) if words else (0, 1))


def test_files_as_editors_save_them():
    saved = {
        "windows.cases.yaml": CASES.replace("\n", "\r\n").encode("utf-8-sig"),
        "wide.cases.YML": f"---\n{CASES}...\n".encode("utf-16"),
        "tabs.cases.json": json.dumps(yaml.safe_load(CASES), indent="\t").encode(),
    }
    for name, content in saved.items():
        Path(name).write_bytes(content)
        Path(name.split(".")[0] + ".yml").write_text(ORDERS)
    assert run(".").stdout.endswith("8 passed in 4 workflows.\n")
    assert run(".", command="check").stdout.endswith(" in 4 files.\n")


def test_a_misnamed_cases_file_is_not_overlooked():
    names = ["order.cases.yaml", "orders.case.yaml", "orders_cases.yaml", "orders.yaml.cases.yaml"]
    for name in names:
        Path(name).write_text(CASES)
    result = run(".")
    assert result.exit_code == 2
    for name in names:
        assert f'{name} belongs to no workflow; should it be named "orders.cases.yaml"?' in result.stderr
    assert run(".", command="check").stdout.endswith(" in 1 file.\n")


def test_nothing_to_run_is_no_success_unless_that_is_allowed():
    Path("orders.cases.yaml").unlink()
    assert [run(path).exit_code for path in (".", "orders.yaml", "gone.yaml", "-")] == [2] * 4
    assert [run(path, "--allow-no-cases").exit_code for path in (".", "orders.yaml", "gone.yaml")] == [0, 0, 2]


def test_a_workflow_with_an_error_fails_and_one_that_cannot_be_read_is_trouble():
    save(ORDERS.replace("next_block_label: any", "next_block_label: ayn"))
    result = run("orders.yaml")
    assert (result.exit_code, "[unknown-target]" in result.stdout) == (1, True)
    save(ORDERS + "  - [")
    assert run("orders.yaml").exit_code == 2


def test_check_passes_over_a_cases_file_that_is_named():
    result = run("orders.cases.yaml", "orders.yaml", command="check")
    assert (result.exit_code, "holds cases" in result.stderr) == (0, True)


@pytest.mark.slow
def test_an_endless_template_is_stopped_and_the_next_case_runs(monkeypatch):
    monkeypatch.setattr(suite, "CASE_SECONDS", 2)
    monkeypatch.setattr(batches, "STUCK_SECONDS", 1)
    caps, run_capped = [], Workers.run_capped

    def noting_caps(*args, **kwargs):
        caps.append(kwargs["seconds"])
        return run_capped(*args, **kwargs)

    monkeypatch.setattr(Workers, "run_capped", noting_caps)
    endless = "{{ [1] | slice(10 ** 15) | max }}"
    save(ORDERS.replace("{{ current_value.id }}", endless))
    first, second = json.loads(run("orders.yaml", "--format", "json").stdout)["workflows"][0]["cases"]
    assert (first["verdict"], second["verdict"]) == ("undecided", "passed")
    assert "time cap of 2 seconds" in first["message"]
    assert caps[1:] == [1, 2, 2]  # The stuck case has the full time only once.


def test_the_schema_takes_every_cases_file_here_and_no_typo():
    validator = jsonschema.Draft7Validator(json.loads(run("--cases", command="schema").stdout))
    validator.check_schema(validator.schema)
    files = [*ROOT.glob("examples/**/*.cases.yaml"), *ROOT.glob("tests/workflow/simulation/runs/*.cases.yaml")]
    assert len(files) > 48
    for file in files:
        validator.validate(yaml.safe_load(file.read_text()))
    for right, typed in [("expect:", "expcet:"), ("GET /", "GET "), ("{body:", "{bdy:"), ("completed", "done")]:
        assert not validator.is_valid(yaml.safe_load(CASES.replace(right, typed)))


def test_the_schema_has_the_readers_keys():
    case = json_schema.cases_schema()["properties"]["cases"]["items"]
    http, blocks, expect = (case["properties"][key] for key in ("http", "blocks", "expect"))
    parts = [case, http["additionalProperties"]["else"], blocks["additionalProperties"]["else"], expect]
    parts.append(expect["properties"]["requests"]["items"])
    known = [reading.CASE_KEYS, reading.ANSWER_KEYS, reading.RESULT_KEYS, reading.EXPECT_KEYS, reading.REQUEST_KEYS]
    assert [set(part["properties"]) for part in parts] == list(map(set, known))


def test_the_hooks_take_the_right_files():
    hooks = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    names = ["workflows/a.yaml", "workflows/a.cases.yaml", "b.cases.yml", ".github/workflows/ci.yaml", "compose.yaml"]

    def taken(hook):
        return [name for name in names if re.search(hook["files"], name) and not re.search(hook["exclude"], name)]

    assert taken(hooks["workflow-copilot-check"]) == names[:1]
    assert taken(hooks["workflow-copilot-test"]) == names[:3]
    Path("new.yaml").write_text(ORDERS)
    options = hooks["workflow-copilot-test"]["entry"].split()[2:]
    result = run(*options, "new.yaml", "orders.yaml", "orders.cases.yaml")
    assert (result.exit_code, "2 passed in 1 workflow." in result.stdout) == (0, True)
