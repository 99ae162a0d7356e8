import pytest

from workflow_copilot.incidents.reruns.page_code import read_code

FAILED = "Failed to execute code block. Reason: "


def waited(call, selector, more=""):
    log = f'Call log:\n  - waiting for locator("{selector}"){more}'
    return f"{FAILED}TimeoutError: {call}: Timeout 30000ms exceeded.\n{log}"


def lines(code, failure="", line=0):
    """The lines on which the code may have submitted something."""
    return sorted(act.node.lineno for act in read_code(code).reached(failure, line) if act.may_submit)


@pytest.mark.parametrize(
    "code",
    [
        "await page.click('#pay')",
        "await page.locator('#a').press('Enter')",
        "await page.keyboard.press(key)",
        "await page.type('#a', 'text\\n')",
        "await page.mouse.click(1, 2)",
        "act = page.click; await act('#pay')",
        "await page.request.post(url, data={})",
        "await page.context.request.fetch(url, method='PUT')",
        "await page.locator('#a').dispatch_event('click')",
        "await page.set_input_files('#a', file)",
        "await click_and_claim_download(page, '#export')",
        "await page.goto('javascript:pay()')",
        "await page.fill_form(data)",
        "{{ snippet }}",
        "await page.evaluate(script)",
        "await page.evaluate('document.forms[0].submit()')",
        "await page.evaluate('pay(7)')",
        "await page.evaluate('urls => urls.map(fetch)', urls)",
        "await page.eval_on_selector('#a', 'e => e.click()')",
        "await page.eval_on_selector('#a', \"e => e['cl' + 'ick']()\")",
        "await page.evaluate('document.body.innerHTML = 1')",
    ],
)
def test_what_may_submit(code):
    assert lines(code) == [1]


@pytest.mark.parametrize(
    "code",
    [
        "await page.goto(url); await page.fill('#a', 'x'); await page.select_option('#b', 'y'); await page.check('#c')",
        "await page.keyboard.press('Escape')",
        "answer = await page.request.get(url)",
        "rows = await page.eval_on_selector_all('tr', 'rows => rows.map(r => Number(r.cells[0].innerText.trim()))')",
        "script = '() => document.title'\ntitle = await page.evaluate(script)",
        "return [await cell.inner_text() for cell in await page.locator('td').all()]",
    ],
)
def test_what_only_reads(code):
    assert lines(code) == []


STRAIGHT = """await page.goto("https://shop.example/")
await page.fill("#user", "ana")
await page.click("#enter")
await page.wait_for_selector("#table")
await page.locator("#pay").click()
"""


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (f"{FAILED}Error: Page.goto: net::ERR_CONNECTION_RESET", []),
        (waited("Page.fill", "#user"), []),
        (waited("Page.click", "#enter"), []),
        (waited("Page.click", "#enter", "\n  - locator resolved to <button>\n  - performing click action"), [3]),
        (waited("Page.wait_for_selector", "#table"), [3]),
        (waited("Locator.click", "#pay"), [3]),
        (f'{FAILED}Error: Locator.click: Error: strict mode violation: locator("#pay") resolved to 2 elements', [3]),
        (waited("Locator.click", "#other"), [3, 5]),
        (f"{FAILED}TimeoutError: Page.click: Timeout 30000ms exceeded.", [3, 5]),
        (f"{FAILED}TimeoutError: code block exceeded 300 seconds", [3, 5]),
        (f"{FAILED}ValueError: no", [3, 5]),
    ],
)
def test_a_failure_shows_how_far_straight_code_came(failure, expected):
    assert lines(STRAIGHT, failure) == expected


WAIT, PAY = "await page.wait_for_selector('#table')", "await page.click('#pay')"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{WAIT}\n{PAY}", []),
        (f"{WAIT}\n{PAY}\n{WAIT}", [2]),
        (f"{WAIT}\n{PAY}\nawait page.wait_for_selector(other)", [2]),
        (f"for n in rows:\n    {WAIT}\n    {PAY}", [3]),
        (f"for n in rows:\n    {WAIT}\n{PAY}", []),
        (f"try:\n    {WAIT}\nfinally:\n    {PAY}", [4]),
        (f"try:\n    {WAIT}\nexcept Exception:\n    {PAY}\n    raise", [4]),
        (f"try:\n    {WAIT}\nexcept Exception as error:\n    kept = error\n{PAY}\nraise kept", [5]),
        (f"async def pay():\n    {PAY}\n{WAIT}\nawait pay()", []),
        (f"async def pay():\n    {PAY}\nawait pay()\n{WAIT}", [2]),
        (f"async def wait():\n    {WAIT}\n{PAY}\nawait wait()", [3]),
        (f"async def wait():\n    {WAIT}\nawait wait()\n{PAY}", []),
        (f"async def wait():\n    {WAIT}\nawait wait()\n{PAY}\nawait wait()", [4]),
        (f"async def both():\n    {WAIT}\n    {PAY}\nawait both()", []),
        (f"async def both():\n    {WAIT}\n    {PAY}\nawait both()\nawait both()", [3]),
        (f"async def both():\n    {WAIT}\n    {PAY}\nfor n in rows:\n    await both()", [3]),
        (f"later = page.wait_for_selector('#table')\n{PAY}\nawait later", [2]),
    ],
)
def test_loops_handlers_and_functions_can_act_before_an_earlier_line_fails(code, expected):
    assert lines(code, waited("Page.wait_for_selector", "#table")) == expected


def test_a_click_that_found_nothing_may_have_been_made_in_an_earlier_pass():
    assert lines(f"for n in rows:\n    {PAY}", waited("Page.click", "#pay")) == [2]


def test_the_line_of_an_error_counts_unless_a_template_may_have_moved_it():
    code = f"total = float(text)\n{PAY}\nrest = float(text)"
    assert (lines(code, line=1), lines(code, line=2), lines(code, line=3)) == ([], [2], [2])
    assert lines(code.replace("text", "'{{ text }}'"), line=1) == [2]
