from types import SimpleNamespace

import pytest

from workflow_copilot.catalog import copies
from workflow_copilot.workers import fairness

ANSWER = {"workflow_permanent_id": "wpid_1", "workflow_id": "w_1", "version": 1, "title": "Orders"}
ANSWER["workflow_definition"] = {"parameters": [], "blocks": []}


@pytest.mark.parametrize(
    ("organization", "change", "is_read_again"),
    [
        ("ours", {}, False),
        ("ours", {"is_template": True}, False),
        ("theirs", {}, True),
        ("ours", {"title": "Edited in place"}, True),
        ("ours", {"version": 2}, True),
        ("ours", {"workflow_id": "w_2"}, True),
        ("ours", {"modified_at": "2026-01-01T10:00:00"}, True),
        ("ours", {"a_new_setting": 1}, True),
    ],
)
async def test_an_organization_reads_the_same_copy_only_once(organization, change, is_read_again):
    read = []

    async def run(job, answer):
        read.append(answer)
        return job(answer)

    copies._read_lately.clear()
    for name, answer in (("ours", ANSWER), (organization, ANSWER | change)):
        fairness.set_tenant(name)
        copy = await copies.read_copy(SimpleNamespace(workers=SimpleNamespace(run=run)), answer)
        assert copy == copies.documents.read_copy(answer)
    assert len(read) == 1 + is_read_again
