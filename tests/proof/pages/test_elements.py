"""A replay on pages shows the elements that the code found, and nothing that was typed or is secret."""

import pytest

from tests.support import portal
from tests.support.healing import HealingAccount, by_code, by_fallback, by_model, guarded
from tests.support.page_replay import LINES, as_run, code, on_pages, text_of
from tests.support.portal import CODE, CSRF, PASSWORD, SITE, RecordedRun, portal_run, with_portal
from tests.support.replay import changed
from tests.support.turns import DONE, call, send
from workflow_copilot.browser.chain import Chain, RecordedPage, Source
from workflow_copilot.proof.report import CHANGED, FIXED, SAME, element_lines
from workflow_copilot.store import organizations
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest

USER, SECRET = '<input id="user" name="user"> User name', '<input id="secret" name="secret" type="password"> Password'
SIGNING_IN = [("fill", USER), ("fill", SECRET), ("click", "<button> Sign in")]


def shown(run):
    return [(one.action, one.element, *filter(None, [one.recorded_element])) for one in run.pages.elements]


async def replayed(service, workflow_id, text, metadata=None):
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=text)
    return (await service.activity.ReplayRuns(request, metadata=metadata)).report


def on_a_failure(body, *lines):
    page = RecordedPage(block="fast", url=f"{SITE}/find?q=typed", html=portal.document(body))
    recorded = RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", status="failed")
    kept = 'await page.click("body")\n'
    that_ran, text = text_of(code([kept])), text_of(code([kept, *(f"{line}\n" for line in lines)]))
    return on_pages(
        text, recorded, that_ran, as_run(recorded, status="failed"), Chain(source=Source.FAILURE, pages=(page,))
    )


@pytest.mark.parametrize("scope", ["edit", "read"])
async def test_one_of_the_runs_that_are_the_same_lists_its_elements(browser, account, scope):
    workflow_id = await with_portal(account, portal_run(), portal_run())
    key = await account.service.database.write(organizations.create_key, "default", scope=scope)
    report = await replayed(account.service, workflow_id, CODE, [("x-api-key", key)])

    first, second = report.runs
    assert (first.verdict, second.verdict, shown(second)) == (SAME, SAME, [])
    assert shown(first) == [*SIGNING_IN, ("click", "<a> INV-1002"), ("text_content", '<dd id="amount"> 87.00')]
    assert [(one.block_label, one.line, one.url.removeprefix(SITE)) for one in first.pages.elements[2:]] == [
        ("read", 14, "/login"),
        ("read", 15, "/invoices"),
        ("read", 16, "/invoices/INV-1002"),
    ]


async def test_a_proposal_shows_the_runs_element_beside_the_codes_and_the_model_sees_neither(browser, account, model):
    workflow_id = await with_portal(account, portal_run())
    text = changed(CODE, {"name=number": 'name="INV-1003"'})
    model.play(call("replace_workflow", yaml=text), call("replay_runs"), *[DONE] * 3)
    report = (await send(account.service, workflow_id=workflow_id))[-1].completed.proposal.replay

    assert report.runs[0].verdict == CHANGED
    assert shown(report.runs[0]) == [*SIGNING_IN, ("click", "<a> INV-1003", "<a> INV-1002")]
    assert element_lines(report)[-1] == "  line 15: click <a> INV-1003; the run used <a> INV-1002"
    assert "<a> INV" not in str(model.requests)


async def test_a_fix_shows_the_element_that_it_now_finds(browser, account):
    account = await HealingAccount.after(account.service, account.skyvern, by_model("INV-1001"))
    await account.runs(by_code("INV-1002"), by_fallback("INV-1003", {'id="amount"': 'id="total"'}))
    fix = guarded(code(replacements={"#amount": "#total"}))
    report = await replayed(account.service, account.workflow_id, fix)

    (fixed,) = (run for run in report.runs if run.verdict == FIXED)
    assert shown(fixed)[-1] == ("text_content", '<dd id="total"> 2310.75')
    assert report.excluded_runs and not any(run.pages.elements for run in report.excluded_runs)


def test_a_wrong_field_is_shown_beside_the_one_that_the_run_filled(browser, monkeypatch):
    monkeypatch.setattr(portal, "LOGIN", portal.LOGIN.replace("<button>", '<input name="team"><button>'))
    replay = on_pages(changed(CODE, {'get_by_label("User name")': 'locator("[name=team]")'}), portal_run())
    assert shown(replay) == [("fill", '<input name="team">', USER), *SIGNING_IN[1:]]


def test_a_call_that_playwright_would_refuse_found_no_element(browser):
    replay = on_pages(changed(CODE, {", name=number": ""}), portal_run())
    assert "strict mode" in replay.reason and shown(replay) == SIGNING_IN


def test_a_loop_is_one_entry(browser):
    loop = 'for n in range(30):\n    await page.locator("td").nth(n % 6).text_content()\n'
    replay = on_pages(text_of(code([*LINES[:4], loop, *LINES[4:]])), portal_run())
    assert shown(replay)[3:5] == [("text_content", "<td> INV-1001"), ("click", "<a> INV-1002")]


def test_ten_are_shown_with_the_last_and_the_one_that_the_verdict_is_about(browser):
    heading = 'await page.locator("h1").text_content()\n'
    wrong = 'amount = await page.locator("#tax").text_content()\n'
    last = 'await page.locator("button").text_content()\nreturn {"amount": amount}\n'
    elements = shown(on_pages(text_of(code([*LINES[:5], *[heading] * 9, wrong, heading, last])), portal_run()))
    assert len(elements) == 10 and elements[:3] == SIGNING_IN
    assert [one[1] for one in elements[-2:]] == ['<dd id="tax"> 0.00', "<button> Pay"]


@pytest.mark.parametrize(
    ("body", "element"),
    [
        ('<input id="x" name="q" value="typed">', '<input id="x" name="q">'),
        ('<label>Note <textarea id="x">typed</textarea></label>', '<textarea id="x"> Note'),
        ('<div id="x" contenteditable>typed</div>', '<div id="x">'),
        ('<form id="x">To<select name="children"><option>typed</select><script>1</script></form>', '<form id="x"> To'),
        ('<input id="x" type="submit" value="Send" unique_id="AAAB">', '<input id="x" type="submit"> Send'),
        ('<table><tr id="x"><td>A<b>1</b></td><td>2</td></tr></table>', '<tr id="x"> A1 2'),
        ('<a class="x" href="/?key=1"><img alt="Print"></a>', '<a class="x"> Print'),
        ('<p id="x" title="__MASKED_page_0123456789ab__">a\u202eb</p>', '<p id="x" title="***"> a b'),
        (f'<p id="x">{"word " * 37}{PASSWORD} and more</p>', f'<p id="x"> {"word " * 37}'),
    ],
)
def test_the_page_of_a_failure_shows_what_changed_lines_find(browser, body, element):
    replay = on_a_failure(
        body, 'await page.click("#x, .x")', 'await page.click("#none")', 'await page.locator("*").click()'
    )
    (found,) = replay.pages.elements
    assert found.element == element or (len(found.element) <= 200 < len(body) and found.element.startswith(element))
    assert found.url == f"{SITE}/find" and PASSWORD[:3] not in found.element


def test_a_secret_that_the_page_repeats_is_hidden(browser, monkeypatch):
    monkeypatch.setattr(portal, "LOGIN", portal.LOGIN.replace("<button>Sign in", f"<button>Sign in {PASSWORD} {CSRF}"))
    assert shown(on_pages(CODE, portal_run()))[2] == ("click", "<button> Sign in *** ***")
