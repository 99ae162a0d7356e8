import pytest

from tests.support.page_replay import LINES
from tests.support.portal import LIST, LOGIN, SITE, RecordedRun, act, document, invoice, portal_run
from workflow_copilot.browser.chain import pack
from workflow_copilot.incidents.reruns.page_code import read_code
from workflow_copilot.incidents.reruns.page_evidence import CodeBlock, harmless_acts, recorded_submissions

PAGES = [pack(portal_run().chain())]
OPEN, FILL, SIGN_IN = LINES[0], "".join(LINES[:3]), "".join(LINES[:4])
INVOICE = "".join(LINES[:5])


def uncleared(code, pages=PAGES, **fields):
    """The lines of the acts that still count as submissions."""
    harmless = harmless_acts(CodeBlock("fast", code, **fields), pages)
    acts = enumerate(read_code(code).acts)
    return [one.node.lineno for index, one in acts if one.may_submit and index not in harmless]


def indented(code):
    return "".join(f"    {line}\n" for line in code.splitlines())


@pytest.mark.parametrize(
    "code",
    [
        INVOICE,
        FILL + "await page.click('button')\nawait page.click(f'tr:has-text(\"{number}\") a')",
        FILL + "await page.keyboard.press('Enter')\nawait page.get_by_text('INV-1001').click()",
        FILL + "await page.press('#secret', 'Enter')\nawait page.locator('tbody tr').first.locator('a').click()",
        FILL + "button = page.locator('xpath=//form/button')\nawait button.click()",
        OPEN + "await page.click('#user')\nawait page.keyboard.type('ana')\nawait page.click('text=Sign in >> nth=1')",
        "await page.goto(site + '/login')\nawait page.click('form button')",
        "await page.goto(url)\nawait page.fill('#secret', password)\nawait page.click('button')",
        OPEN + "if await page.locator('#user').count():\n" + indented("".join(LINES[1:4])) + LINES[4],
        "async def sign_in():\n" + indented(SIGN_IN) + "await sign_in()\n" + LINES[4],
        SIGN_IN + "for link in await page.locator('td a').all():\n    await link.click()\n    await page.go_back()",
    ],
)
def test_the_pages_clear_code_that_signs_in_and_follows_links(code):
    assert uncleared(code) == []
    assert uncleared(code, [])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (INVOICE + "await page.get_by_role('button', name='Pay').click()", [6]),
        (FILL + "await page.click('button')\n" + LINES[4] + "await page.click('button')", [6]),
        # The only button that the pages show at all is not the one that these click.
        (SIGN_IN + "await page.goto(site + '/transfer')\nawait page.click('button')", [6]),
        (SIGN_IN + "await page.click('button')", [5]),
        (SIGN_IN + "await page.fill('#amount', '1')\nawait page.keyboard.press('Enter')", [6]),
        (OPEN + "if transfer:\n    await page.goto(url)\nawait page.click('button')", [4]),
        (OPEN + "async def go():\n    await page.click('button')\nawait page.goto(url)\nawait go()", [3]),
        (OPEN + "async def go():\n    await page.click('button')\nawait go()\nawait go()", [3]),
        (OPEN + "for n in range(3):\n    await page.click('button')", [3]),
        (OPEN + "await page.click(selector)", [2]),
        (SIGN_IN + "await page.get_by_role('link', name='Approve').click()", [5]),
        (SIGN_IN + "await page.request.post(url)", [5]),
    ],
)
def test_a_click_that_the_pages_do_not_place_or_show_to_submit_still_counts(code, expected):
    assert uncleared(code) == expected


def test_code_goes_on_from_the_page_on_which_the_block_before_ended():
    assert uncleared(LINES[4]) == [1]
    assert uncleared(LINES[4], before=(("enter", SIGN_IN),)) == []


def test_a_page_that_was_recorded_after_each_fill_is_one_page():
    run = RecordedRun().block("sign_in").step(f"{SITE}/login", LOGIN, act("input_text", "//*[@id='user']", text="ana"))
    run.step(f"{SITE}/login", LOGIN, act("click", "//button"), after=LIST)
    assert uncleared(FILL + "await page.click('button')\nawait page.click('button')", [pack(run.chain())]) == [5]


def test_a_link_that_a_script_sends_is_no_link():
    page = document('<a href="/orders/7" data-method="delete">Remove</a>')
    run = RecordedRun().block("sign_in").step(f"{SITE}/login", page, act("complete"))
    assert uncleared(OPEN + "await page.get_by_role('link', name='Remove').click()", [pack(run.chain())]) == [2]


def test_a_models_submission_is_named_with_its_button_and_page():
    run = portal_run().block("pay").step(f"{SITE}/invoices/1?key=a", invoice("INV-1001"), act("click", "//button"))
    found = recorded_submissions(pack(run.chain()))
    assert found == {"sign_in": [], "open_invoice": [], "read": [], "pay": [f'clicked "Pay" on {SITE}/invoices/1']}
