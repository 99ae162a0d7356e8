"""Saved cases whose pages are from before the site changed, from the drafted fix to the gate."""

import pytest

from tests.support.account import reaching
from tests.support.healing import HealingAccount, by_code, by_fallback, by_model, guarded
from tests.support.page_replay import code
from tests.support.terminal import piped
from tests.support.turns import DONE, call
from workflow_copilot.v1.activity_pb2 import FIX_STATE_WAITING

RENAMED = {'<dt>Amount</dt><dd id="amount">': '<dt>Total</dt><dd id="total">'}
FIX = guarded(code(replacements={"#amount": "#total"}))


@pytest.fixture
async def pushed(browser, command, connected, skyvern, tmp_path):
    """An account whose code has worked, and its file, which has a case with the pages of that time."""
    account = await HealingAccount.after(connected, skyvern, by_model("INV-1001"))
    file, (old,) = tmp_path / "read-an-invoice.yaml", skyvern.runs
    await account.runs(by_code())
    await command("pull", tmp_path)
    assert (await piped("add-case", str(file), old, "--server", connected.address)).code == 0
    await command("push", tmp_path)
    return account, file


async def test_a_drafted_fix_takes_an_old_case_along(command, connected, model, pushed):
    account, file = pushed
    await account.set(draft_fixes=True)
    model.play(call("replace_workflow", yaml=FIX), DONE)
    await account.runs(by_fallback(changes=RENAMED))
    incident = await reaching(account, FIX_STATE_WAITING)
    assert "#total" not in file.read_text()

    chat = await piped("chat", str(file), "--incident", incident.incident_id, "--yes", "--server", connected.address)
    assert chat.code == 0 and "1 case from before the site changed not counted" in chat.out + chat.err, chat
    assert "from before the site changed" in file.with_suffix(".cases.yaml").read_text()
    assert (await piped("test", str(file))).code == 0
    await command("push", file.parent)
    assert "#total" in str(account.skyvern.versions[account.skyvern_id][-1])


@pytest.mark.parametrize(("goes_on", "status"), [(False, 0), (True, 1)], ids=["the site changed", "it did not"])
async def test_the_gate_sets_an_old_case_aside_only_if_the_site_changed(command, pushed, goes_on, status):
    account, file = pushed
    await account.runs(by_fallback(changes=RENAMED), *[by_code("INV-1003")] * goes_on)
    file.write_text(file.read_text().replace("#amount", "#total"))
    result = await command("push", file.parent, status=status)
    assert ("NOT COUNTED case" in result.output) != goes_on, result.output
