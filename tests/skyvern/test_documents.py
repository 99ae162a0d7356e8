"""A Skyvern that is older or later than the one whose format we know."""

import pytest

from tests.support.turns import WORKFLOW, waiting
from workflow_copilot.workflow import load


@pytest.fixture
def file(tmp_path):
    return tmp_path / "workflows/report.yaml"


@pytest.mark.parametrize(
    ("added", "drop", "named"),
    [
        ("max_elapsed_time_minutes: 5", lambda saved: saved.pop("max_elapsed_time_minutes"), "max_elapsed_time"),
        ("      continue_on_failure: true", lambda saved: saved["workflow_definition"]["blocks"][1].popitem(), "pause"),
        ("      jitter: 3", lambda saved: saved["workflow_definition"]["blocks"][1].popitem(), "pause: jitter"),
    ],
)
async def test_a_field_that_it_drops_is_not_taken_as_pushed(command, skyvern, file, added, drop, named):
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("pull", file.parent)
    skyvern.on_save = drop
    file.write_text(f"{WORKFLOW}{added}\n")
    for _ in range(2):
        said = (await command("push", file.parent, status=1)).stdout
        assert named in said.partition("Skyvern did not keep")[2]
        assert "changed here" in (await command("status", file.parent, status=1)).stdout
    assert len(skyvern.versions[skyvern_id]) == 2
    file.write_text(waiting(7))
    skyvern.on_save = lambda saved: None
    await command("push", file.parent)
    await command("status", file.parent)


async def test_settings_fields_and_values_that_we_do_not_know_survive_a_push(command, skyvern, file):
    later = load(WORKFLOW) | {"record_video": False, "browser_type": "firefox", "created_by": "ana"}
    later["workflow_definition"]["blocks"][1]["jitter"] = 3
    later["workflow_definition"]["blocks"].append({"block_type": "scroll", "label": "down", "pages": 2})
    skyvern_id = skyvern.save(later)
    await command("pull", file.parent)
    file.write_text(waiting(7, file.read_text()))
    await command("push", file.parent)
    await command("status", file.parent)
    saved = skyvern.versions[skyvern_id][-1]
    assert (saved["record_video"], saved["browser_type"], "created_by" in saved) == (False, "firefox", False)
    assert saved["workflow_definition"]["blocks"][1:] == [
        {"block_type": "wait", "label": "pause", "wait_sec": 7, "jitter": 3},
        {"block_type": "scroll", "label": "down", "pages": 2},
    ]

    file.write_text(file.read_text() + "record_video: true\n")
    await command("push", file.parent)
    assert skyvern.versions[skyvern_id][-1]["record_video"] is True
    file.write_text(file.read_text().replace("firefox", "webkit"))
    assert "--allow errors" in (await command("push", file.parent, status=1)).stdout
    await command("push", file.parent, "--allow", "errors")
    await command("rollback", file, "--to", 1)
    assert {name: skyvern.versions[skyvern_id][-1][name] for name in ("record_video", "browser_type")} == {
        "record_video": False,
        "browser_type": "firefox",
    }
