"""The grpcurl commands of the docs, run as printed but for the port, and what grpcurl shows of the contract."""

import re

import pytest

from tests.interop.contract import FILES, PACKAGE, methods
from tests.support.paths import ROOT
from tests.support.programs import example_script, require, run_beside
from tests.support.skyvern import KEY, FakeSkyvern
from tests.support.turns import DONE, call
from workflow_copilot.server.statuses import CODES
from workflow_copilot.testing import Script

ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):50051")


@pytest.fixture(autouse=True)
def _grpcurl():
    require("grpcurl", "jq")


def commands_in(page):
    blocks = re.findall(r"(?ms)^```(?:sh|bash)\n(.*?)^```", (ROOT / page).read_text())
    commands = "".join(block for block in blocks if re.search(r"\bgrpcurl -", block))
    calls = re.findall(r"\bgrpcurl -", commands)
    assert 0 < len(calls) == len(ADDRESS.findall(commands)), "each grpcurl command must name the default address"
    return commands


async def follow(page, service):
    """Runs a page's commands in one shell, which stops at the first that fails, and returns their output."""
    commands = ADDRESS.sub(service.address, commands_in(page))
    return await run_beside("bash", "-euxo", "pipefail", "-c", commands)


def test_every_rpc_has_a_line():
    assert set(re.findall(rf"{PACKAGE}\.\w+/\w+", commands_in("docs/api.md"))) == methods().keys()


def test_every_error_reason_is_listed_with_its_status():
    rows = re.findall(r"(?m)^\| `([A-Z_]+)` \| (`.*?) \|", (ROOT / "docs/api.md").read_text())
    listed = {reason: code for code, reasons in rows for reason in re.findall(r"`([A-Z_]+)`", reasons)}
    assert listed == {reason: code.name for reason, code in CODES.items()}


async def test_the_lines_of_the_api_page_work(start, model, monkeypatch):
    model.script = example_script()
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    monkeypatch.setenv("WORKFLOW_COPILOT_OPERATOR_KEY", "k" * 32)
    with FakeSkyvern() as skyvern:
        output = await follow("docs/api.md", await start(skyvern_url=skyvern.url, allow_unauthenticated=True))
    assert len(skyvern.live) == 1
    assert len(model.requests) == len(example_script().steps)
    # A turn that fails still ends its stream with OK.
    for state in (
        "PROPOSAL_STATE_PENDING",
        "VERSION_SOURCE_ACCEPT",
        "ACTIVITY_SOURCE_RULE",
        "DRY_RUN_OUTCOME_COMPLETED",
    ):
        assert state in output


async def test_the_commands_of_the_readme_work(service, model):
    edit = call("edit_workflow", edits=[{"op": "set_setting", "field": "description", "value": "Edited."}])
    model.script = Script(steps=[edit, DONE], per_turn=True)
    output = await follow("README.md", service)
    assert output
    assert "ERROR_CODE_" not in output


def members(symbol):
    """A service's RPCs, an enum's values or a message's fields, with those of what is nested in it."""
    own = [member.name for part in ("method", "value", "field") for member in getattr(symbol, part, [])]
    nested = [*getattr(symbol, "nested_type", []), *getattr(symbol, "enum_type", [])]
    return own + [name for inner in nested if not getattr(inner.options, "map_entry", False) for name in members(inner)]


async def test_describe_shows_a_comment_on_every_rpc_field_and_enum_value(service):
    for symbol in (symbol for file in FILES for symbol in (*file.service, *file.message_type, *file.enum_type)):
        shown = await run_beside("grpcurl", "-plaintext", service.address, "describe", f"{PACKAGE}.{symbol.name}")
        commented = re.findall(r"(?m)^ +// \S.*\n +(?:rpc (\w+) \(|(?!//).*?(\w+) = \d+)", shown)
        assert sorted(rpc or other for rpc, other in commented) == sorted(members(symbol)), shown
        assert shown.splitlines()[1].startswith("// "), shown
