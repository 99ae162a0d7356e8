"""Runs other programs."""

import asyncio
import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.paths import ROOT
from workflow_copilot.testing import Script


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        why = f"not installed: {', '.join(missing)}"
        pytest.fail(why) if os.environ.get("REQUIRE_TOOLS") else pytest.skip(why)


def run(*command, cwd=ROOT, status=0, **options):
    """Run a program and return its standard output, or its standard error if `status` says that it should fail."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **{"input": ""} | options)
    assert done.returncode == status, f"{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
    return done.stderr if status else done.stdout


async def run_beside(*command, **options):
    """Run a program as `run` does, while this process goes on serving."""
    return await asyncio.to_thread(run, *command, **options)


def example_script():
    """The turn that the docs offer to client authors: it fails, pauses, and ends in a proposal."""
    return Script(steps=yaml.safe_load((ROOT / "examples/clients/script.yaml").read_text()))
