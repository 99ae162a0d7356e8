"""Show a proposal with its replay report. The model is scripted, and all the rest is the real service."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import yaml
from google.protobuf.json_format import ParseDict

from workflow_copilot.cli.connect import connect
from workflow_copilot.cli.terminal.conversation import Conversation
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.settings import ENV_PREFIX
from workflow_copilot.testing import Script, ScriptedModel
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, Run
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/replay"
MESSAGE = "The shop changed its format, and last night's run failed. Fix it."
INTRODUCTION = f"""
Next, a replay. examples/replay/ has a workflow and three runs that Skyvern recorded: two good ones, and one that
failed when the shop changed its format. A script plays the model.

> {MESSAGE}"""


async def main() -> int:
    print(INTRODUCTION, flush=True)
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", ENV_PREFIX))]:
        del os.environ[name]
    async with ScriptedModel() as model:
        model.script = Script.model_validate(yaml.safe_load((EXAMPLE / "script.yaml").read_text()))
        os.environ |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "unused"}
        async with connect(None, scratch=True) as client:
            screen = Screen()
            document = Document(Path(shutil.copy(EXAMPLE / "orders.yaml", ".")), screen.note)
            workflow = await document.mirror(client)
            for recorded in json.loads((EXAMPLE / "runs.json").read_text()):
                run = ParseDict(recorded, Run(workflow_id=workflow.workflow_id))
                await client.activity.RecordRun(RecordRunRequest(run=run))
            request = SendMessageRequest(message=MESSAGE, auto_accept=True)
            return await Conversation(client, document, screen, None, request).run()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(asyncio.run(main()))
