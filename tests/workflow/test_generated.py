"""The half of the conformance run that needs no Skyvern."""

import random

from tests.support import sound_workflows
from workflow_copilot.workflow import RepairMode, convert
from workflow_copilot.workflow.format.schema import BLOCK_TYPES, PARAMETER_TYPES


def test_the_generator_knows_every_type():
    assert set(sound_workflows.BLOCKS) == set(BLOCK_TYPES)
    assert {*sound_workflows.PARAMETERS, "output"} == set(PARAMETER_TYPES)


def test_no_sound_workflow_is_refused_or_changed():
    for seed in range(60):
        rng = random.Random(seed)
        text = sound_workflows.as_text(rng, sound_workflows.workflow(rng, 8))
        result = convert(text, RepairMode.BEST_EFFORT)
        assert (result.errors, result.repairs, result.text) == ((), (), text), f"seed {seed}"
