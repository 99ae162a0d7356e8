"""What the model is told about code agrees with the checks. `conformance.code_blocks` runs it on real Skyvern."""

import re

from tests.support.code_topic import examples_as_workflow
from workflow_copilot.workflow import check
from workflow_copilot.workflow.model.code.given_names import HELPERS, credential_of
from workflow_copilot.workflow.views.guide import topics


def test_the_examples_get_no_finding():
    assert check(examples_as_workflow("https://portal.example", "cred_1")).diagnostics == ()


def test_the_helpers_and_fields_that_it_names_exist():
    text = topics()["code"].text
    helpers, fields = re.findall(r"\b(\w+)\(page[,)]", text), re.findall(r"\b(?:card|secret)_\w+", text)
    assert {*helpers} - HELPERS.keys() == {"magic_link"}
    assert fields
    assert all(map(credential_of({"parameter_type": "credential"}).may_have, fields))
