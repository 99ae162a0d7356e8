"""Right and faulty code and selectors for one small page. Conformance runs them all in real Playwright."""

from tests.support.sketch import block, workflow
from workflow_copilot.workflow import check

RULES = ("missing-await", "needless-await", "unknown-method", "wrong-call", "invalid-selector", "invalid-choice")
HTML = """<title>Bills</title><main id=main><h1>Bills</h1><form onsubmit="return false">
<label for=q>Search</label><input id=q name=q type=text class="wide md:flex" data-testid=search placeholder=Find>
<input id="form:name" type=checkbox checked><select id=s><option value=a>A</option><option value=b>B</option></select>
<button id=go type=button class="btn primary" aria-label="Log in" data-id=123>Log in</button></form>
<table id=123><tr class=row><td>It's 1/2</td><td><a href="#a.pdf" download=a.txt lang=en>PDF</a></td></tr>
<tr class=row><td>Größe</td><td><mark>Due</mark> <u>a</u><a>b</a></td></tr></table>
<button id=ask onclick="confirm('Sure?')">Ask</button><iframe id=frame srcdoc="<p>Inside</p>"></iframe></main>"""


def findings(code, *parameters):
    """Return what the rules on page code say of a block with this code."""
    keys = [parameter["key"] for parameter in parameters]
    text = workflow(block("a", "code", code=code, parameter_keys=keys), parameters=parameters)
    return [found for found in check(text).diagnostics if found.rule in RULES]


RIGHT_CODE = [
    "CSS = {'a': 'h1['}\nCSS['a'] = 'h1'\nawait page.hover(CSS['a'])",
    "CSS = {'a': 'h1['}\nsame = CSS\nsame.update(a='h1')\nawait page.hover(CSS['a'])",
    "def join(a, /, b='', *, c=''):\n    return a + b + c\nawait page.hover(join('h', c='1'))",
    "def first(*items, **more):\n    return items[0]\nawait page.hover(first('h1', 2, x=3))",
    "async def unused():\n    await page.reload()\nawait page.title()",
    "texts = await page.locator('td').all_inner_texts()\nreturn texts.count('PDF'), {'a': 1}.get('a')",
    "title = page.title()\nreturn (await title).strip()",
    "title = page.title()\ntitle = await title\nreturn title.strip()",
    "await asyncio.gather(page.title(), page.content())",
    "await asyncio.wait_for(page.title(), 5)",
    "jobs = [page.title(), page.content()]\nawait asyncio.gather(*jobs)",
    "await asyncio.gather(*(row.inner_text() for row in await page.locator('tr').all()))",
    "jobs = []\nfor n in range(2):\n    jobs.append(page.title())\nreturn [await job for job in jobs]",
    "jobs = {'a': page.title()}\nreturn await jobs['a']",
    "job = None\nif page.url:\n    job = page.title()\nif job:\n    await job",
    "task = asyncio.create_task(page.title())\nawait task",
    "return await (page.title() if page.url else page.content())",
    "async def safely(job):\n    try:\n        return await job\n    except Exception:\n        return None\n"
    "await safely(page.title())",
    "def title():\n    return page.title()\nawait title()",
    "async def later():\n    return page.title()\nawait (await later())",
    "async def retry(step):\n    return await step()\nawait retry(page.title)\nawait retry(lambda: page.content())",
    "read = page.inner_text\nawait read('h1')",
    "for step in (page.title, page.content):\n    await step()",
    "async def rows():\n    yield 1\nasync for row in rows():\n    pass",
    "page.once('dialog', lambda dialog: dialog.accept())\nawait page.click('#ask')",
    "await page.route('**/x', lambda route: route.abort() if route.request.url else route.continue_())",
    "async with page.expect_event('console') as info:\n    await page.evaluate('console.log(1)')\n"
    "return (await info.value).text",
    "wait = page.expect_console_message()\nasync with wait:\n    await page.evaluate('console.log(1)')",
    "cell = page.locator('td').first\ncell = await cell.inner_text()\nreturn cell.strip()",
    "found = page.locator('h1')\nfor n in range(2):\n    if n:\n        found.strip()\n    found = 'x'",
    "found = 'x'\ntry:\n    found = page.locator('h1')\n    1 / 0\nexcept Exception:\n    found = 'y'\nfound.strip()",
    "items = [page.locator('h1')]\nitems[0] = 'x'\nitems[0].strip()",
    "found = page.locator('h1')\ndef change():\n    nonlocal found\n    found = 'x'\nchange()\nfound.strip()",
    "async def read(target):\n    if isinstance(target, str):\n        return target.strip()\n"
    "    return await target.inner_text()\nawait read(page.locator('h1'))",
    "if hasattr(page, 'pause_ads'):\n    page.pause_ads()",
    "for page in ['a']:\n    page.strip()",
    "return [page.strip() for page in ['a']], await page.title()",
    "def words(page):\n    return page.split()\nwords('a b')",
    "handle = await page.evaluate_handle('document.body')\nawait handle.inner_text()",
    "await page.frame_locator('#frame').get_by_text('Inside').inner_text()",
    "await page.locator('#frame').content_frame.locator('p').count()",
    "await page.locator('tr').filter(has=page.locator('a'), has_text=re.compile('PDF')).nth(0).count()",
    "options = {'timeout': 500}\nawait page.fill(*['#q', 'x'], **options)",
    "await page.fill(selector='#q', value=str(1))\nawait page.select_option('#s', ['a'])",
    "await page.evaluate('o => o.a', {'a': 1})\nawait page.set_viewport_size({'width': 900, 'height': 700})",
    "await page.get_by_role('Button').count()\nawait page.get_by_role('mark').inner_text()",
    "await page.wait_for_load_state('commit')\nawait page.wait_for_load_state('networkidle0')",
    "for key in ('Control+a', 'Shift++', '+', 'ControlOrMeta+KeyA', ' ', '\\n'):\n    await page.press('#q', key)",
    "for kind, target in [('css', '#q'), ('text', 'Sure?')]:\n    if kind == 'css':\n        await page.focus(target)",
    "for to in ['#q', 'Sure?']:\n    if not to.startswith('#'):\n        continue\n    await page.focus(to)",
    "line = 3\nline *= '-'\nawait page.fill('#q', line)",
    "step = ['#q', 'Sure?']\nawait page.fill(step[0], step[1])",
    "start = 'tr['\nstart += 'class]'\nawait page.locator(start).count()",
    "n, word = 1, 'PDF'\nawait page.locator(f'tr:nth-child({n}) a:has-text({json.dumps(word)})').count()",
    "end = json.loads('\"]\"')\nawait page.locator('tr[class' + end).count()",
]

# Each has exactly one finding, of this rule, which says these words.
FAULTY_CODE = {
    "missing-await": [
        ("page.click('#go')", '"click" without await, so it never runs; put await before it'),
        ("page.locator('tr').first.locator('a').hover()", '"hover" without await'),
        ("page.keyboard.press('Tab')", '"press" without await'),
        ("sleep(0)", '"sleep" without await'),
        ("asyncio.sleep(0)", '"sleep" without await'),
        ("title = page.title()", "a coroutine in place of the result"),
        ("title = page.title()\nreturn {'title': title}", '"title" without await'),
        ("title = page.title()\nsame = title\nprint(same.strip())", '"title" without await'),
        ("if page.is_visible('h1'):\n    pass", '"is_visible" without await'),
        ("if page.url and not page.is_visible('h1'):\n    pass", '"is_visible" without await'),
        ("if (n := page.locator('tr').count()) > 0:\n    pass", '"count" without await'),
        ("return page.title()", '"title" without await'),
        ("return f'{page.title()}'", '"title" without await'),
        ("return json.dumps({'a': page.title()})", '"title" without await'),
        ("return page.text_content('h1') or ''", '"text_content" without await'),
        ("await page.inner_text('h1').strip()", '".strip" applies to a coroutine'),
        ("await page.query_selector_all('tr')[0].click()", "in parentheses"),
        ("for row in page.locator('tr').all():\n    await row.hover()", '"all" without await'),
        ("for n in range(page.locator('tr').count()):\n    pass", '"count" without await'),
        ("for n, row in enumerate(await page.locator('tr').all()):\n    row.hover()", '"hover" without await'),
        ("return [row.inner_text() for row in await page.query_selector_all('tr')]", '"inner_text" without await'),
        ("rows = []\nrows.append({'a': page.title()})\nreturn rows", '"title" without await'),
        ("return dict(a=page.title())", '"title" without await'),
        ("raise Exception(page.title())", '"title" without await'),
        ("row = {}\nrow['a'] = page.title()", '"title" without await'),
        ("rows = []\nrows.append(page.locator('h1'))\nfor row in rows:\n    row.hover()", '"hover" without await'),
        ("h = None\nif page.url:\n    h = await page.query_selector('h1')\nif h:\n    h.hover()", '"hover" without'),
        ("await page.fill('#q', page.title())", '"title" without await'),
        ("async def go():\n    await page.title()\ngo()", '"go" without await'),
        ("async def go(tab):\n    tab.hover('h1')\nawait go(page)", '"hover" without await'),
        ("async def read():\n    return page.title()\nreturn await read()", '"title" without await'),
        ("def go():\n    page.hover('h1')\ngo()", 'make "go" an async def'),
        ("def cell(n):\n    return page.locator('td').nth(n)\ncell(1).hover()", '"hover" without await'),
        ("def seen(message):\n    message.page.title()\npage.once('console', seen)\n"
         "await page.evaluate('console.log(1)')\nawait sleep(0.1)", '"title" without await'),
        ("with page.expect_console_message():\n    pass", "write async with"),
        ("async with page.wait_for_event('console'):\n    pass", "expect_ methods"),
        ("async with page.expect_console_message() as info:\n    await page.evaluate('console.log(1)')\n"
         "return info.value.text", 'reads "value" without await'),
    ],
    "needless-await": [
        ("rows = await page.locator('tr')\nawait rows.count()", "await an action on it"),
        ("await page.get_by_text('PDF').first", '"first", which gives nothing to await'),
        ("return await page.url", '"url", which gives nothing to await'),
        ("return await page.url.split('/')", "remove the await"),
        ("await page.set_default_timeout(10000)", '"set_default_timeout"'),
        ("title = await page.title()\nawait title", '"title", which gives nothing'),
        ("await json.loads('1')", '"loads"'),
        ("await page.expect_console_message()", "write async with"),
        ("def rows():\n    return page.locator('tr')\nawait rows()", "make it an async def"),
        ("async def go():\n    pass\nawait go", "without calling it"),
        ("async for row in await page.locator('tr').all():\n    pass", "write a plain for"),
    ],
    "unknown-method": [
        ("return await (await page.query_selector('h1')).textContent", 'did you mean "text_content"?'),
        ("return (await page.title()).text", "which a string does not have"),
        ("return (await page.title()).stirp()", 'did you mean "strip"?'),
        ("return (await page.locator('td').all_inner_texts()).strip()", "loop over it"),
        ("return (await page.locator('td').all_inner_texts()).join(',')", "the separator comes first"),
        ("return await (await page.query_selector_all('tr')).count()", "use len()"),
        ("row = {'title': await page.title()}\nreturn row.title", 'write ["title"]'),
        ("await page.getByRole('button').count()", 'did you mean "get_by_role"?'),
        ("await page.locator('h1').innerHTML()", 'Locator does not have; did you mean "inner_html"?'),
        ("await page.clik('#go')", 'did you mean "click"?'),
        ("await page.wait_for_navigation()", 'did you mean "expect_navigation"?'),
        ("await page.locator('h1').wait_for_selector()", 'did you mean "wait_for"?'),
        ("await (await page.query_selector('tr')).locator('td').count()", 'did you mean "query_selector"?'),
        ("await page.frame_locator('#frame').click('p')", "get a locator from it first"),
        ("await page.extract('the total')", "cannot ask Skyvern's model"),
        ("return page.locator('tr').length", 'did you mean "count"?'),
        ("return (await page.locator('tr').all()).length", "JavaScript; use len()"),
        ("return (await page.title()).trim()", "JavaScript; use strip()"),
        ("await (await page.locator('tr').all()).first.hover()", "on a list"),
        ("await page.solve_captcha()", 'call Skyvern\'s function "solve_captcha"'),
        ("return len(page.locator('tr'))", "await its count()"),
        ("return page.locator('tr')[0]", "use its nth()"),
        ("for row in page.locator('tr'):\n    pass", "await its all()"),
        ("async with page.expect_event('console') as info:\n    await page.evaluate('console.log(1)')\n"
         "return info.text", "awaiting its value"),
        ("async with page.expect_event('console') as info:\n    await page.evaluate('console.log(1)')\n"
         "return (await info.value).txt", 'ConsoleMessage does not have; did you mean "text"?'),
    ],
    "wrong-call": [
        ("async def go(tab, to):\n    await tab.hover(to)\nawait go('h1')", 'it takes "tab" and "to"'),
        ("async def go(to, wait=1):\n    await page.hover(to)\nawait go('h1', wiat=2)", 'did you mean "wait"?'),
        ("def clean(text):\n    return text.strip()\nclean(await page.title(), 1)", "too many arguments"),
        ("return page.url()", '"url", which is a property'),
        ("await page.locator('tr').first().hover()", '"first", which is a property'),
        ("return await page.title", "never calls it"),
        ("return page.locator('tr').count > 0", "it needs await and parentheses"),
        ("count = page.locator('tr').count\nrange(count)", "never calls it"),
        ("await page.click('#go', {'timeout': 500})", "write them as keywords"),
        ("await page.get_by_role('button', {'name': 'Ask'}).count()", "write them as keywords"),
        ("await page.wait_for_load_state({'state': 'load'})", "options are keywords"),
        ("await page.wait_for_selector('h1', 500)", 'takes only "selector" by position'),
        ("await page.locator('#q').fill('#q', 'x')", "too many arguments"),
        ("await page.fill('#q')", 'it takes "selector" and "value"'),
        ("await page.locator('#q').fill()", 'without its argument "value"'),
        ("await page.fill('#q', text='x')", 'the keyword "text"'),
        ("await page.reload(waitUntil='load')", 'did you mean "wait_until"?'),
        ("await page.title(timeout=5)", "it takes no arguments"),
        ("await page.click('#go', selector='#go')", "twice"),
        ("await page.fill('#q', await page.locator('tr').count())", "must be text; use str()"),
        ("await page.wait_for_timeout('5')", "must be a number"),
        ("await page.click(page.locator('#go'))", "in place of a selector"),
        ("await sleep()", 'without its argument "delay"'),
    ],
    "invalid-selector": [
        ("CSS = {'title': 'h1', 'go': '#go['}\nawait page.hover(CSS['title'])\nawait page.click(CSS['go'])", "#go["),
        ("await page.click('#123')", "cannot start with a digit"),
        ("await page.locator('table').locator('./tbody').count()", "needs xpath= before it"),
        ("BUTTON = 'button['\nif page.url:\n    await page.click(BUTTON)", "not closed"),
        ("for option in ['h1', 'a:contains(PDF)']:\n    await page.locator(option).count()", "only jQuery"),
        ("async def go(to):\n    await page.hover(to)\nawait go('h1')\nawait go('h1 >')", 'no selector follows ">"'),
        ("await page.locator(f\"//a[.='{page.url}'\").count()", "//a[.='{...}'"),
        ("await page.drag_and_drop('h1', 'name=q')", 'no engine "name"'),
    ],
    "invalid-choice": [
        ("await page.get_by_role('input').hover(timeout=50)", 'did you mean "textbox"?'),
        ("await page.get_by_role('div').hover(timeout=50)", "use an ARIA role"),
        ("await page.wait_for_load_state('networkidle2')", 'did you mean "networkidle"?'),
        ("await page.wait_for_selector('h1', state='enabled')", '"attached", "detached", "hidden" or "visible"'),
        ("await page.click('#go', modifiers=['Ctrl'])", 'did you mean "Control"?'),
        ("await page.keyboard.press('enter')", 'did you mean "Enter"?'),
        ("await page.press('#q', 'Ctrl+A')", 'did you mean "Control"?'),
        ("await page.press('#q', 'two words')", "a key that Playwright does not know; to enter text, use fill"),
        ("await page.wait_for_event('downloaded', timeout=50)", 'did you mean "download"?'),
    ],
}  # fmt: skip

RIGHT_SELECTORS = r"""
*
#go
#\31 23
#form\:name
input.md\:flex
button.btn.primary
main > form input#q
label + input ~ select
u+a
> html
h1, tr.row td
[data-id="123"]
input[type=text][name='q']
a[href$=".PDF" i]
[class~=wide]
a[lang|=en]
[*|name]
button[aria-label*="Log"]
input:checked
input:not([type=checkbox]):enabled
tr:nth-child(2n+1) td:first-child
tr:nth-of-type(even) > td:last-of-type
tr:nth-child(1 of .row)
tr:nth-last-child(-n + 2)
tr:has(> td a[href]) td
:is(h1, button):visible
:where(form) :scope
a:lang(en)
a:-webkit-any-link
button:has-text("Log in")
td:has-text("a >> b"), td
td:text-is('Größe')
td:text-matches("\\d/\\d", "i")
:text("Bills"):visible
input:right-of(:text("Search"))
button:near(select, 200)
:nth-match(tr.row, 2)
css=form >> text=Log in
css:light=h1
*css=tr >> text=PDF
tr >> nth=-1 >> visible=true
text=It's 1/2 >> ..
text="Log in"
text=/log\s*(in|on)/i
text=Sure? (yes
"Log in"
'PDF'
id=form:name
data-testid=search
role=button[name="Log in"]
role=heading[level=1][name=/bil+s/i]
role=checkbox[checked][include-hidden]
internal:label="Search"i
//button[@id='go']
//tr[td[contains(., "It's")]]/td[2]/a
(//tr)[last()]//td[position() < 2]
//a[starts-with(@href, '#') and not(@hidden)] | //h1
//td[normalize-space(text())='Größe']/following-sibling::td
//*[local-name()='a'][string-length(.) > 1 or (count(*) = 0)]
//label[translate(., 'S', 's')=concat('se', 'arch')]/..
xpath=/html/body//input[@type="text"]
td >> xpath=./ancestor::table[1]
""".strip().splitlines()

FAULTY_SELECTORS = [
    ("", "a part of it is empty"),
    ("h1,", "a part of it is empty"),
    ("tr >> ", "a part of it is empty"),
    ("#123", "[id='...']"),
    ("#form:name", "escape a colon"),
    ("div.2col", "a class name cannot start with a digit"),
    ("button.", "a class name must follow"),
    ("a[href", "not closed"),
    ("a[href='x]", "not closed"),
    ("a:has-text('x'", "not closed"),
    ("a[href]]", "do not match"),
    ("[data-id=123]", "be in quotes"),
    ("[aria-label=Log in]", "be in quotes"),
    ("a[@href]", "only XPath has @"),
    ("tr[1]", "nth()"),
    ("a[lang!='en']", ":not("),
    ("tr > > td", 'no selector follows ">"'),
    ("a:contains('PDF')", ":has-text("),
    ("tr:eq(1)", "nth()"),
    ("tr:first", ":first-child"),
    ("a:has_text('PDF')", 'did you mean ":has-text"?'),
    ("a:has-text(PDF)", "one text in quotes"),
    ("a:has-text", "needs an argument"),
    ("a:visible()", "takes no parentheses"),
    ("tr:not(:first)", "only jQuery"),
    ("tr:nth-child(first)", "2n+1"),
    ("tr:nth-child(2n+)", "2n+1"),
    (":nth-match(tr, 0)", "starts at 1"),
    ("a::before", "pseudo-element"),
    ("Sure?", "get_by_text"),
    ("label=Search", "use get_by_label"),
    ("txt=PDF", 'did you mean "text"?'),
    ("text=/bills/2024", "read as a pattern"),
    ("text=/(a/", "not matched"),
    ("role=button[text='Ask']", 'no option "text"'),
    ("role=button[name=Log in]", "role= takes"),
    ("/html/body", "needs xpath="),
    ("//a[@href='x'", "do not match"),
    ("//a[@lang=='en']", "not =="),
    ("//a/", "not valid XPath"),
    ("//a[ends-with(@href, 'pdf')]", 'no function "ends-with"'),
    ("//a[contains(@href)]", "too few arguments"),
]
