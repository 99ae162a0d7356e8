"""Errors are in words for the person at the panel."""

import asyncio
import re

from playwright.async_api import expect

from scripts.panel import EXAMPLES
from tests.support.access import new_key
from workflow_copilot.server.statuses import CODES
from workflow_copilot.v1.errors_pb2 import ErrorReason

DESCRIBE = """
import { ConnectError } from "@connectrpc/connect";
import { ErrorInfoSchema as desc } from "./gen/google/rpc/error_details_pb";
import { describe } from "./src/state/problems";
globalThis.describe = ([reason, code, message]) =>
  describe(new ConnectError(message, code, {}, [{ desc, value: { reason, metadata: { reference: "1f2e" } } }]));
"""
OF_OTHER_CALLS = {
    *("EDIT_REFUSED", "EXTERNAL_ID_TAKEN", "SKYVERN_WORKFLOW_TAKEN"),
    *("ORGANIZATION_NOT_FOUND", "KEY_NOT_FOUND", "ADMIN_CLOSED"),
    *("WORKFLOW_INVALID", "PUBLISH_HAS_WARNINGS", "PUBLISH_REFUSED"),
}
NOT_THE_USERS = {
    "INVALID_FIELD",
    "LIMIT_EXCEEDED",
    "REQUEST_ID_REUSED",
    "EVENTS_EXPIRED",
    "CURSOR_EXPIRED",
    "TURN_ENDED",
}
"""The panel deals with these itself, or they are its own mistakes."""


async def test_each_reason_has_words_with_no_rpc_field_or_id(tab):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    panel = EXAMPLES / "panel"
    esbuild = await asyncio.create_subprocess_exec(panel / "node_modules/.bin/esbuild", "--bundle", cwd=panel, **pipes)
    await tab.page.evaluate((await esbuild.communicate(DESCRIBE.encode()))[0].decode())

    async def describe(reason, message="turn_id 'turn_1' needs ResumeTurn"):
        return await tab.page.evaluate("describe", [reason, CODES.get(reason, CODES["INTERNAL"]).value[0], message])

    reasons = [name.removeprefix("ERROR_REASON_") for name, number in ErrorReason.items() if number]
    words, vague = {reason: await describe(reason) for reason in reasons}, await describe("A_NEW_REASON")
    assert [text for text in words.values() if re.search(r"_|[a-z][A-Z]|undefined", text)] == []
    assert {reason for reason, text in words.items() if text == vague} == OF_OTHER_CALLS | NOT_THE_USERS
    too_long = "The message has 20,001 characters; the limit is 20,000"
    assert await describe("LIMIT_EXCEEDED", too_long) == too_long


async def test_a_key_that_may_only_read_and_a_proxys_401(tab, service):
    await tab.page.route("**/SendMessage", lambda route: route.fulfill(status=401), times=1)
    await tab.say("/check")
    await expect(tab.alert).to_have_text("You are not signed in. Sign in, and try again.")

    await tab.page.set_extra_http_headers(dict(await new_key(service, "default", "read")))
    await tab.say("/check")
    await expect(tab.alert).to_have_text("You are not allowed to do that here.")
    await expect(tab.box).to_have_value("/check")
