"""Checks push, pull, schedules and rollback on a folder against a real Skyvern server.

    python -m conformance.account [--workflows 20] [--seed 0]

It needs `chromium` on PATH.
"""

import argparse
import asyncio
import random
from pathlib import Path

from conformance import skyvern_server
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Testbed, expect, open_testbed
from tests.support import sound_workflows
from workflow_copilot.cli.account.lock import Lock
from workflow_copilot.workflow import load

REPORT = """\
# Owned by billing.
title: Monthly report
workflow_definition:
  browser_settings: {timezone_id: Europe/Paris}
  parameters:
    - {parameter_type: workflow, key: month, workflow_parameter_type: string}  # From the schedule.
  blocks:
    # Skyvern fills in this block's goal.
    - {block_type: login, label: sign_in, url: "http://127.0.0.1:9/"}

    - block_type: wait
      label: pause
      wait_sec: 5   # The site is slow.
"""


async def push_pull_and_roll_back(testbed: Testbed, folder: Path) -> None:
    async def succeeds(*arguments: object) -> bool:
        return (await testbed.command(*arguments))[0] == 0

    (file := folder / "report.yaml").write_text(REPORT)
    expect(await succeeds("push", folder), "push creates a workflow")
    address = f"/v1/workflows/{(skyvern_id := Lock(folder).entries[file.name].id)}"

    await testbed.ask(address, {"yaml_definition": (text := REPORT.replace("wait_sec: 5", "wait_sec: 9"))})
    expect(not await succeeds("push", folder), "push does not overwrite a change made in Skyvern")
    expect(await succeeds("pull", folder) and file.read_text() == text, "pull changes only that value")

    file.write_text(bare := text.replace("  browser_settings: {timezone_id: Europe/Paris}\n", ""))
    await testbed.command("push", folder)
    expect(
        not (await testbed.ask(address))["workflow_definition"].get("browser_settings"),
        "browser settings can be removed",
    )

    schedule = {"name": "Yearly", "cron_expression": "0 3 1 7 *", "timezone": "UTC", "parameters": {"month": "May"}}
    await testbed.ask(f"{address}/schedules", schedule)
    file.write_text(bare.replace("key: month", "key: period"))
    status, said = await testbed.command("push", folder)
    expect(status == 1 and "breaks the schedule 'Yearly'" in said, "push stops before it breaks a schedule")

    file.write_text(bare)
    expect(await succeeds("rollback", file), "a rollback is one command")
    expect((await testbed.ask(address))["workflow_definition"]["browser_settings"], "Skyvern has the earlier release")
    expect(load(file.read_text()) == load(text) and "# The site is slow." in file.read_text(), "and so has the file")
    expect("back to 2" in (await testbed.command("releases", skyvern_id))[1], "the history has the rollback")


async def pull_generated_workflows(testbed: Testbed, folder: Path, count: int, rng: random.Random) -> None:
    names = [f"generated-{number}.yaml" for number in range(count)]
    for name in names:
        text = sound_workflows.as_text(rng, sound_workflows.workflow(rng, 12) | {"title": name})
        (folder / name).write_text(f"# Ours.\n{text}")
    expect((await testbed.command("push", folder))[0] == 0, f"{count} generated workflows are pushed")

    wanted, entries = {}, Lock(folder).entries
    for name in names:
        wanted[name] = load((folder / name).read_text()) | {"description": "Changed in Skyvern"}
        await testbed.ask(f"/v1/workflows/{entries[name].id}", {"json_definition": wanted[name]})
    await testbed.command("pull", folder)
    disturbed = [name for name in names if load((folder / name).read_text()) != wanted[name]]
    expect(not disturbed, f"a pull changes nothing in them but what Skyvern changed {disturbed or ''}")

    for name in names:
        other = sound_workflows.workflow(rng, 12) | {"title": name}
        await testbed.ask(f"/v1/workflows/{entries[name].id}", {"json_definition": other})
    await testbed.command("pull", folder)
    (folder / "skyvern.lock").unlink()  # So that the files themselves are compared.
    expect((await testbed.command("status", folder))[0] == 0, "each follows Skyvern through a whole rewrite")


async def check(server: SkyvernServer, options: argparse.Namespace) -> None:
    async with open_testbed(server) as testbed:
        await push_pull_and_roll_back(testbed, testbed.folder)
        await pull_generated_workflows(testbed, testbed.folder, options.workflows, random.Random(options.seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workflows", type=int, default=20, help="how many to generate")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with skyvern_server.running() as server:
        asyncio.run(check(server, options))


if __name__ == "__main__":
    main()
