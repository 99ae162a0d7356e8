"""The simulator does what the model is told that Skyvern does. `conformance.topics` asks the engine the same."""

import json

import pytest

from tests.support.topics import ANSWERS, CLAIMS
from workflow_copilot.workflow import check
from workflow_copilot.workflow.simulation.dry_run import dry_run


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.name)
def test_a_claim_holds(claim):
    simulation = dry_run(claim.text, {}, {}, json.dumps({"http": ANSWERS})).simulation
    seen = [step.request.body["saw"] for step in simulation.steps if step.request and step.request.body]
    assert (seen, simulation.outcome.value) == (claim.seen, claim.outcome), simulation.message


@pytest.mark.parametrize("claim", [claim for claim in CLAIMS if "{{" not in claim.name], ids=lambda claim: claim.name)
def test_what_the_model_is_told_to_write_gets_no_warning(claim):
    is_a_trap = claim.name in ("an empty list is true", "a branch that errors is passed over")
    # The claims send what they saw as text, lists too.
    assert is_a_trap or {found.rule for found in check(claim.text).diagnostics} <= {"list-as-text"}
