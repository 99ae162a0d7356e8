"""Reads a script, and serves the scripted model."""

import asyncio
import contextlib
from pathlib import Path

import typer
import yaml
from pydantic import ValidationError

from workflow_copilot.cli.files import FileError, read_file
from workflow_copilot.cli.output import bad_input
from workflow_copilot.cli.running import run
from workflow_copilot.settings import split_address
from workflow_copilot.testing import Script, ScriptedModel


def mock_model(script: Path, listen: str) -> None:
    try:
        written = yaml.safe_load(read_file(script).text)
        steps = Script.model_validate({"steps": written} if isinstance(written, list) else written)
        host, port = split_address(listen)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its top level"
        bad_input(f"{script} is not a script of steps: {where}: {first['msg']}")
    except yaml.YAMLError as error:
        bad_input(f"{script}: {' '.join(str(error).split())}")
    except (FileError, ValueError) as error:
        bad_input(error)
    with contextlib.suppress(KeyboardInterrupt):
        run(_serve(ScriptedModel(steps, host, port, record=False), listen))


async def _serve(model: ScriptedModel, listen: str) -> None:
    try:
        async with model:
            typer.echo(model.url)
            await asyncio.Future()
    except OSError as error:
        bad_input(f"cannot listen on {listen}: {error.strerror}")
