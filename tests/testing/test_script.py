"""The example scripts of docs/clients.md."""

import re

import yaml

from tests.support.paths import ROOT
from tests.support.turns import kind, resume, retry, send
from workflow_copilot.testing import Script


async def test_the_scripts_in_the_docs_end_as_they_say(service, model):
    scripts = iter(re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL))

    async def play_next():
        model.script = Script(steps=yaml.safe_load(next(scripts)))
        return await send(service)

    assert "title: A new title" in (await play_next())[-1].completed.proposal.workflow_yaml
    assert (await play_next())[-1].completed.options == ["Shop", "Reports"]
    events = await play_next()
    assert "text_reset" in map(kind, events) and kind((await retry(service, events[-1]))[-1]) == "completed"
    failed = (await play_next())[-1]
    assert kind(failed) == "error" and not failed.error.retryable
    assert kind((await resume(service, (await play_next())[-1], "CONTINUE"))[-1]) == "completed"
    assert next(scripts, None) is None
