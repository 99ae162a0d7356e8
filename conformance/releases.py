"""Checks the gate against a real Skyvern server: two people publishing, a refused change, and rollbacks.

    python -m conformance.releases

Some commands go to a second service with an empty database, as a CI job would have. Skyvern is set to encrypt the
secrets in its workflows. It needs `chromium` on PATH.

It also covers a send that is overtaken, an override, a rollback that is repeated from a new database, and placeholders.
"""

import asyncio
import shutil
from pathlib import Path

from conformance import replay, skyvern_server
from conformance.replay import EXAMPLE, new_format, old_format
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Testbed, expect, open_testbed
from workflow_copilot.cli.account.lock import Lock
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import load

ENCRYPTION = {"ENABLE_ENCRYPTION": "true", "ENCRYPTOR_AES_SECRET_KEY": "conformance-" * 3}
OLD, NEW = "list_orders_output.body.orders", "list_orders_output.body.data.orders"
BOTH = "(list_orders_output.body.data | default(list_orders_output.body)).orders"
TOKEN, PASSWORD = "tok-91c7e3a5d2", "blue-Otter-42"
PAUSE = """\
title: Pause
description: First
workflow_definition:
  parameters: []
  blocks:
    - {block_type: wait, label: pause, wait_sec: 5}
"""
WITH_SECRETS = f"""\
title: Mail the report
workflow_definition:
  parameters: []
  blocks:
    - block_type: http_request
      label: fetch
      url: http://127.0.0.1:9/report
      headers:
        Authorization: Bearer {TOKEN}
    - block_type: send_email
      label: mail
      sender: reports@example.com
      recipients: [billing@example.com]
      subject: Report
      body: Here it is.
      custom_smtp_host: 127.0.0.1
      custom_smtp_username: reports
      custom_smtp_password: {PASSWORD}
"""


def edit(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text, old
    file.write_text(text.replace(old, new))


async def two_people_publish(testbed: Testbed, folder: Path) -> None:
    skyvern_id = await testbed.create(load(PAUSE))
    first, second = files = [folder / name / "pause.yaml" for name in ("first", "second")]
    for file in files:
        file.parent.mkdir()
        await testbed.command("import", skyvern_id, file)
    edit(first, "wait_sec: 5", "wait_sec: 7")
    edit(second, "description: First", "description: Second")
    expect((await testbed.command("publish", first))[0] == 0, "the first of two people publishes")
    status, said = await testbed.command("publish", second)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in said, "the second's older file is refused")
    async with open_testbed(testbed.server) as fresh:
        status, said = await fresh.command("publish", second)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in said, "and it is refused from a new database")
    await testbed.command("import", skyvern_id, second, "--force")
    edit(second, "description: First", "description: Second")
    await testbed.command("publish", second)
    live = await testbed.ask(f"/v1/workflows/{skyvern_id}")
    both = (live["version"], live["description"], live["workflow_definition"]["blocks"][0]["wait_sec"])
    expect(both == (3, "Second", 7), "made again on the first's text, it is published, and Skyvern has both changes")

    async with Skyvern(testbed.server.url, testbed.server.key, 60, Workers(1)) as skyvern:
        late = await skyvern.update_workflow(skyvern_id, load(PAUSE), expected_version=2)
    live = await testbed.ask(f"/v1/workflows/{skyvern_id}")
    expect(late is None and live["version"] == 3, "a send that is overtaken on its way is refused by Skyvern itself")


async def break_and_roll_back(testbed: Testbed, folder: Path) -> None:
    async def live() -> tuple[int, str]:
        copy = await testbed.ask(f"/v1/workflows/{skyvern_id}")
        loop = next(block for block in copy["workflow_definition"]["blocks"] if block["block_type"] == "for_loop")
        return copy["version"], loop["loop_variable_reference"].strip("{ }")

    shutil.copy(EXAMPLE / "orders.yaml", file := folder / "orders.yaml")
    await testbed.command("push", folder)
    skyvern_id, shop = Lock(folder).entries[file.name].id, replay.Trials(testbed.http, testbed.service, testbed.site)
    statuses = [(await shop.run(skyvern_id, orders)).status for orders in (old_format("a1"), new_format("c1"))]
    expect(statuses == ["completed", "failed"], "a run in the old format completes, and one in the new format fails")

    edit(file, OLD, NEW)
    for command in (("push", folder), ("publish", file)):
        async with open_testbed(testbed.server) as fresh:
            status, said = await fresh.command(*command)
        is_refused = status == 1 and "--allow broken-run" in said and await live() == (1, OLD)
        expect(is_refused, f"from a new database, {command[0]} refuses the fix that breaks the old format")
    status, _ = await testbed.command("push", folder, "--allow", "broken-run")
    expect(status == 0 and await live() == (2, NEW), "the override that the refusal names sends it")
    expect("broken-run" in (await testbed.command("releases", skyvern_id))[1], "and the release records the override")
    expect((await shop.run(skyvern_id, old_format("a1"))).status == "failed", "the engine bears out the refusal")

    lock = (folder / "skyvern.lock").read_text()
    for attempt in ("a rollback", "its repeat", "a repeat with the files from before it"):
        if "before" in attempt:
            edit(file, OLD, NEW)
            (folder / "skyvern.lock").write_text(lock)
        async with open_testbed(testbed.server) as fresh:
            await fresh.command("rollback", file)
        expect(await live() == (3, OLD), f"{attempt}, from a new database, leaves the good version live")

    edit(file, OLD, BOTH)
    status, _ = await testbed.command("push", folder)
    expect(status == 0 and await live() == (4, BOTH), "the fix for both formats is pushed with no flag")


async def keep_secrets_out_of_files(testbed: Testbed, folder: Path) -> None:
    skyvern_id = await testbed.create(load(WITH_SECRETS))
    address = f"/v1/workflows/{skyvern_id}"
    before = (await testbed.ask(address))["workflow_definition"]["blocks"][1]["custom_smtp_password"]
    expect(before.startswith("skyvern_enc:"), "Skyvern encrypts a mail password")
    await testbed.command("pull", folder)
    file = folder / "mail-the-report.yaml"
    is_clean = not any(secret in file.read_text() for secret in (TOKEN, PASSWORD, "skyvern_enc:"))
    expect(is_clean, "pull writes neither a secret nor its ciphertext")

    edit(file, "subject: Report", "subject: The report")
    status, _ = await testbed.command("push", folder)
    fetch, mail = (await testbed.ask(address))["workflow_definition"]["blocks"]
    sent = (fetch["headers"]["Authorization"], mail["custom_smtp_password"], mail["subject"])
    expect(status == 0 and sent == (f"Bearer {TOKEN}", before, "The report"), "push fills them in from Skyvern's copy")
    edit(file, "http://127.0.0.1:9/", "https://elsewhere.example/")
    status, said = await testbed.command("push", folder)
    expect(status == 1 and "--allow moves-secret" in said, "and does not carry one to another host")


async def check(server: SkyvernServer, site: str) -> None:
    async with open_testbed(server, site) as testbed:
        for part in (two_people_publish, break_and_roll_back, keep_secrets_out_of_files):
            (folder := testbed.folder / part.__name__).mkdir()
            await part(testbed, folder)


def main() -> None:
    with skyvern_server.running(ENCRYPTION) as server, replay.Shop.serving() as site:
        asyncio.run(check(server, site))


if __name__ == "__main__":
    main()
