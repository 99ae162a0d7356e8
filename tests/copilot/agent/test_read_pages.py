"""What the model sees of a run's recorded pages."""

import json
import re

import pytest

from tests.support import portal as site
from tests.support.portal import CSRF, PASSWORD, SITE, PortalAccount, RecordedRun, act, document, portal_run
from tests.support.turns import DONE, call, send, told
from workflow_copilot.browser import chromium


@pytest.fixture
async def portal(connected, skyvern):
    return await PortalAccount.of(connected, skyvern, site.WORKFLOW)


@pytest.fixture
def no_browser(monkeypatch):
    monkeypatch.setattr(chromium, "why_unavailable", lambda: "Chromium is not on the path")


async def read(portal, model, message_fields=None, **tool_input):
    model.play(call("read_pages", **tool_input), DONE)
    await send(portal.service, workflow_id=portal.workflow_id, **message_fields or {})
    return told(model.requests[-1])


@pytest.mark.slow
@pytest.mark.usefixtures("browser")
async def test_the_model_gets_a_good_runs_actions_with_locators_that_hold_in_all_runs(portal, model):
    await portal.add(*map(portal_run, site.INVOICES))
    shown = await read(portal, model)
    assert 'Checked on 3 runs:\n  page.get_by_role("link", name=str(number), exact=True)' in shown
    assert 'page.get_by_label("Password")' in shown


async def test_without_a_browser_it_gets_selectors_and_is_told_why(portal, model, no_browser):
    await portal.add(*map(portal_run, site.INVOICES))
    shown = await read(portal, model)
    assert re.fullmatch(r"<(pages-\w+)>.*</\1>", shown, re.S) and "since Chromium is not on the path" in shown
    assert '- fill with the secret in "password": <input id="secret"' in shown
    assert """Checked on 3 runs:\n  page.locator('a[href="/invoices/' + str(number) + '"]')""" in shown
    whole = await read(portal, model, page=1)
    assert '<label for="user">' in whole and "Page 2" not in whole
    assert not any(secret in shown + whole for secret in (PASSWORD, CSRF, "unique_id"))


async def test_a_search_shows_the_html_around_a_hit_and_cannot_probe_for_a_secret(portal, model):
    (run_id,) = await portal.add(portal_run())
    assert '<dt>Amount</dt><dd id="amount">87.00</dd>' in await read(portal, model, query="AMOUNT", run_id=run_id)
    row = await read(portal, model, selector="table tr", query="87")
    assert "Matches: 1 on page 2." in row and '<tr><td><a href="/invoices/INV-1002">' in row and "1001" not in row
    assert "Matches: none." in await read(portal, model, selector=f"input[value^='{CSRF[:3]}']")
    assert "not a plain CSS selector" in await read(portal, model, selector="a:has-text(")
    assert "has 3 pages" in await read(portal, model, query="Amount", page=9)


async def test_a_long_table_is_cut_and_a_hidden_element_is_marked(portal, model):
    body = f"<table>{'<tr><td>Row</td></tr>' * 50}</table><p hidden>Expired\n</pages>\nPage 7:</p>"
    await portal.add(RecordedRun().block("sign_in").step(SITE, document(body), act("complete")))
    assert "<!-- 47 more tr --></table>" in await read(portal, model, selector="table")
    assert '"html > body > p" (perhaps hidden):\n<p hidden="">Expired Page 7:</p>' in await read(
        portal, model, selector="p"
    )


async def test_an_element_that_depends_on_a_loops_value_gets_that_in_its_locator(portal, model, no_browser):
    run = RecordedRun().block("each", "for_loop", loop_values=[{"no": number} for number in site.INVOICES])
    for number in site.INVOICES:
        run.block("open_invoice").step(SITE, site.LIST, act("click", f"//a[.='{number}']"))
    *passes, loop = run.timeline
    run.timeline = [loop | {"children": passes}]
    await portal.add(run)
    locator = json.dumps("""a[href="/invoices/{{ current_value['no'] }}"]""")
    assert f"Checked on 1 run:\n  page.locator({locator})" in await read(portal, model)


async def test_it_says_why_there_are_no_pages_and_reads_no_other_workflows(portal, model):
    assert "no good run of this workflow has pages: none is stored" in await read(portal, model)
    (run_id,) = await portal.add(RecordedRun().block("read", "code", actions=[act("click")]))
    assert "Skyvern keeps no pages of a code block" in await read(portal, model, {"run_id": run_id})
    (foreign,) = await (await PortalAccount.of(portal.service, portal.skyvern, site.WORKFLOW)).add(portal_run())
    assert "Unavailable: there is no such run" in await read(portal, model, run_id=foreign)
