import random

from jsonschema import Draft7Validator

from tests.support import sound_workflows
from tests.support.sketch import block
from workflow_copilot.workflow.views.json_schema import json_schema


def test_the_json_schema_takes_sound_workflows():
    Draft7Validator.check_schema(json_schema())
    validator = Draft7Validator(json_schema())
    for seed in range(15):
        validator.validate(sound_workflows.workflow(random.Random(seed), 10))


def test_the_json_schema_reports_one_fault_once_even_in_a_loop():
    blocks = [block("l", "for_loop", loop_blocks=[block("w", wait_sec=0)])]
    document = {"title": "x", "workflow_definition": {"parameters": [], "blocks": blocks}}
    [error] = Draft7Validator(json_schema()).iter_errors(document)
    assert error.json_path == "$.workflow_definition.blocks[0].loop_blocks[0].wait_sec"
