"""`test`, with `always` rules in the cases file."""

import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from typer.testing import CliRunner

from tests.support.invoices import INVOICES, POSITIVE, RULES, case_of
from workflow_copilot.cli.commands.test import app
from workflow_copilot.workflow import load
from workflow_copilot.workflow.simulation.cases.json_schema import cases_schema

BROKEN = RULES + "cases:\n" + case_of(5, name="good") + case_of(5, 2000, name="large")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(cases, *arguments):
    Path("invoices.yaml").write_text(INVOICES)
    Path("invoices.cases.yaml").write_text(cases)
    return CliRunner().invoke(app, ["invoices.yaml", *arguments], catch_exceptions=False)


def test_a_case_that_breaks_a_rule_fails_in_every_format():
    result = run(BROKEN)
    assert (result.exit_code, result.stdout) == (
        1,
        """\
invoices.yaml
  passed     good
  failed     large
    invoices.cases.yaml:5: always
      rule      what is posted is in range
      that      0 < post_output.request_body.amount <= most
      found     it is false
      block     post (pass 1), invoices.yaml:15
    Every block on the path ran.
1 passed, 1 failed in 1 workflow.
""",
    )
    (mismatch,) = json.loads(run(BROKEN, "--format", "json").stdout)["workflows"][0]["cases"][1]["mismatches"]
    assert (mismatch["rule"], mismatch["passes"]) == ("what is posted is in range", [1])
    failure = ElementTree.fromstring(run(BROKEN, "--format", "junit").stdout).find(".//failure")
    assert failure.get("message") == 'the rule "what is posted is in range" does not hold: it is false'
    assert "::error file=invoices.cases.yaml,line=5," in run(BROKEN, "--format", "github").stdout


def test_a_rule_over_an_unknown_value_is_no_pass():
    result = run(POSITIVE + "cases:\n" + case_of("__MASKED_redacted__"))
    assert result.exit_code == 1 and "undecided  some invoices" in result.stdout


def test_a_file_of_only_rules_is_checked_for_mistakes():
    result = run(POSITIVE)
    assert result.exit_code == 0
    assert 'unchecked  rule "every invoice has a positive amount", invoices.cases.yaml:2' in result.stdout
    result = run(POSITIVE.replace("after: read_invoices", "after: read_invoice"))
    assert result.exit_code == 2
    assert 'invoices.cases.yaml:3:5: error: always[0].after: the workflow has no block "read_invoice"' in result.stdout


def test_the_schema_knows_rules():
    validator = jsonschema.Draft7Validator(cases_schema())
    assert validator.is_valid(load(POSITIVE)) and validator.is_valid(load(BROKEN))
    for rules in ([], [{"name": "x"}], [{"name": "x", "that": "{{ a }}"}], [{"name": "x", "that": "a", "when": "b"}]):
        assert not validator.is_valid({"always": rules})
