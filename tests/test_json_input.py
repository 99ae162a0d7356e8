"""Every field that holds JSON is read by the same rules."""

import pytest

from tests.support.calls import refused
from tests.support.runs import run_of
from tests.support.turns import WORKFLOW
from workflow_copilot.json_input import MAX_DEPTH, parse_object
from workflow_copilot.runs.record import pack, shrink
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.conversion_pb2 import DryRunRequest, ExportYamlRequest


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


UNSAFE = [
    '{"a": NaN}',
    '{"a": 1e999}',
    '{"a": "\\ud800"}',
    f'{{"a": {"9" * 5000}}}',
    nested(MAX_DEPTH + 1),
    nested(9999),
]


async def test_every_field_refuses_what_could_not_be_stored_or_walked(service):
    assert parse_object(nested(MAX_DEPTH))
    for text in UNSAFE:
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await service.activity.RecordRun(RecordRunRequest(run=run_of(inputs_json=text)))
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await service.conversion.DryRun(DryRunRequest(yaml=WORKFLOW, outputs_json=f'{{"open": {text}}}'))
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await service.conversion.ExportYaml(ExportYamlRequest(definition_json=f'{{"blocks": [], "x": {text}}}'))


@pytest.mark.parametrize("text", UNSAFE, ids=lambda text: text[:12])
def test_a_run_from_skyvern_is_kept_without_such_inputs(text):
    run = shrink(run_of(inputs_json=text), 1 << 20)
    assert (run.inputs_json, run.shortened) == ("", True)
    assert pack(run, 1 << 20, shortened=True).header.shortened
