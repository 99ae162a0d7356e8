"""Which differences between two runs' outputs are changes of shape."""

import pytest

from tests.support.account import TEMPLATE, answered, failing
from tests.support.runs import ran, run_of
from tests.support.skyvern import Reading
from workflow_copilot.incidents.shape_changes import shape_changes
from workflow_copilot.v1 import activity_pb2 as pb


async def test_an_answer_of_another_shape_is_named_as_the_cause(account):
    account.run(Reading("completed", [answered({"orders": [{"id": 1}], "count": 1})]))
    account.run(failing(TEMPLATE, before=[answered({"data": {"orders": []}, "count": "0"})]))
    incident = await account.incident()
    assert incident.failure_category == pb.FAILURE_CATEGORY_FORMAT_CHANGED
    assert [(change.block_label, change.path, change.before, change.after) for change in incident.shape_changes] == [
        ("open", "body.orders", "list", ""),
        ("open", "body.count", "number", "text"),
        ("open", "body.data", "", "object"),
    ]


@pytest.mark.parametrize(
    ("good", "bad", "paths"),
    [
        ('{"a": [{"id": 1}]}', '{"a": []}', []),
        ('{"a": {"id": 1}}', '{"a": null}', []),
        ('{"a": 1}', '{"a": 1.5, "b": 2}', []),
        ('{"by_id": {"1041": 1}}', '{"by_id": {"ann@a.example": 2}}', []),
        ('[{"id": 1}, {"id": 2, "note": "x"}]', '[{"id": 1}]', []),
        ('[{"id": 1}]', '[{"key": 1}]', ["[].id", "[].key"]),
        ("[1]", '{"items": [1]}', [""]),
        ("[1]", "[1, cut short", []),
    ],
)
def test_other_values_are_no_other_shape(good, bad, paths):
    changes = shape_changes(*(run_of(ran("read", output=output)) for output in (good, bad)))
    assert [change.path for change in changes] == paths
