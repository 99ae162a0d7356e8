"""Code that uses the browser makes the calls that it would make in CPython, or its result is unknown."""

import asyncio
import datetime
import json
import re
import textwrap
import time
from types import SimpleNamespace

import pytest

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.model.code.page.api import members
from workflow_copilot.workflow.simulation.code import page_session, sandbox
from workflow_copilot.workflow.simulation.page_driver import PAGE, Handle, PageCall, PageDriver, PageError, PageStop
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import Unknown


class Site(PageDriver):
    """A page on which everything works but `#gone`, and on which `#stop` cannot be judged."""

    def __init__(self):
        self.calls, self.coroutines = [], []

    def call(self, call):
        self.calls.append(call)
        if "#gone" in call.args and call.name != "locator":
            raise PageError('nothing matches "#gone"')
        if "#late" in call.args:
            raise PageError("Timeout: nothing matches")
        if "#stop" in call.args:
            raise PageStop("a script draws it")
        number = len(self.calls) * 10
        own = {"__aenter__": "EventInfo", "value": "Download"}.get(call.name)
        member = members(call.target.kind).get(call.name) if call.target else None
        gives = own or (member.gives if member else "None")
        if gives.startswith("wait"):
            return Handle("EventContextManager", number)
        if gives == "list[Locator]":
            return [Handle("Locator", number), Handle("Locator", number + 1)]
        plain = {"None": None, "": None, "str": f" {call.name} ", "number": 2, "bool": True, "list[str]": ["a", ""]}
        return plain[gives] if gives in plain else Handle(gives, number)

    def answer(self, question):
        return self

    @property
    def names(self):
        return [call.name for call in self.calls]


def run(code, keys=("ids",), site=None, given=None, **fields):
    parameters = [
        parameter("ids", [3, 1], "json"),
        parameter("login", "cred_1", "credential_id"),
        parameter("other", "cred_2", "credential_id"),
        parameter("upload", "https://shop.example/a.pdf", "file_url"),
        {"parameter_type": "aws_secret", "key": "token", "aws_key": "shop"},
    ]
    read = read_workflow(
        workflow(block("work", "code", code=code, parameter_keys=list(keys), **fields), parameters=parameters)
    )
    site = site or Site()
    given = {"login": "cred_1", "other": "cred_2", "current_date": "2026-03-01", **(given or {})}
    return simulate(read, site, given, optimistic=True), site


class Proxy:
    """One of Playwright's objects, for CPython."""

    def __init__(self, site, handle):
        self._site, self._handle = site, handle

    def _call(self, name, /, *args, **kwargs):
        def sent(value):
            return value._handle if isinstance(value, Proxy) else value

        def got(value):
            if isinstance(value, list):
                return list(map(got, value))
            return Proxy(self._site, value) if isinstance(value, Handle) else value

        kwargs = {key: sent(value) for key, value in kwargs.items()}
        return got(self._site.call(PageCall(self._handle, name, tuple(map(sent, args)), kwargs)))

    def _later(self, name, /, *args, **kwargs):
        async def call():
            return self._call(name, *args, **kwargs)

        self._site.coroutines.append(call())
        return self._site.coroutines[-1]

    def __getattr__(self, name):
        if name == "value":
            return self._later(name)
        if not (member := members(self._handle.kind).get(name)):
            raise AttributeError(name)
        if member.kind == "property":
            return self._call(name)
        return lambda *args, **kwargs: (self._later if member.kind == "async" else self._call)(name, *args, **kwargs)

    async def __aenter__(self):
        return self._call("__aenter__")

    async def __aexit__(self, kind, *_):
        self._call("__aexit__", kind is not None)


def in_cpython(code):
    site = Site()

    async def sleep(delay):
        Proxy(site, None)._call("sleep", delay)

    async def open_page(*args):
        return Proxy(site, None)._call("open_page", *args)

    names = {"page": Proxy(site, PAGE), "sleep": sleep, "asyncio": SimpleNamespace(sleep=sleep), "open_page": open_page}
    names |= {"re": re, "json": json, "datetime": datetime}
    end = "return {key: value for key, value in locals().items() if key != 'ids'}"
    exec("async def block(ids):\n" + textwrap.indent(f"{code}\n{end}", "    "), names)
    try:
        output = asyncio.run(names["block"]([3, 1]))
    except Exception:
        return Outcome.FAILED, None, site
    finally:
        for coroutine in site.coroutines:
            coroutine.close()
    output = json.dumps(output, default=lambda proxy: f"<Recording{proxy._handle.kind}>")
    return Outcome.COMPLETED, json.loads(output), site


DOWNLOAD = "async with page.expect_download(timeout=5) as info:\n    await page.click('a')\n"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "code",
    [
        "return (await page.locator('tr').first.locator('td').nth(2).inner_text()).strip()",
        "await page.keyboard.press('Enter')\nreturn page.url",
        "await page.get_by_role('link', name=re.compile('a+', re.I), exact=True).click(timeout=5)",
        "await page.locator('tr').filter(has=page.get_by_text('x')).or_(page.locator('b')).click()",
        "await page.fill(*['#a'], **{'value': 'b'})\nawait page.select_option('#s', ['a', 'b'])",
        "page.click('#save')\nsleep(1)\nreturn 1",
        "later = page.click('#a')\nawait page.click('#b')\nawait later\nreturn 1",
        "later = page.click('#a')\nawait later\nawait later",
        "click = page.click\nawait click('#a')\nreturn 1",
        "return 1 if page.locator('a').is_visible() else 2",
        "return page.title().strip()",
        "return page.locator('a').count() > 0",
        "for row in page.locator('a').all():\n    pass",
        "await page.locator('a')",
        "return await page.url",
        "return page.url()",
        "await page.locator('a').first().click()",
        "await page.find_element('a')",
        "return len(page.locator('a'))",
        "return page.locator('a')[0]",
        "for row in page.locator('a'):\n    pass",
        "try:\n    await page.locator('a')\nexcept TypeError:\n    return 'caught'",
        "try:\n    page.nothing\nexcept AttributeError:\n    return 'caught'",
        "await page.click('#gone')\nawait page.click('#next')",
        "try:\n    await page.click('#gone')\nexcept Exception as e:\n    print(f'no: {e}', str(e)[:9])\nreturn 1",
        "try:\n    await page.click('#gone')\nexcept TimeoutError:\n    return 'caught'",
        "try:\n    await page.click('#gone')\nexcept:\n    await page.click('b')\nelse:\n    return 1\n"
        "finally:\n    await page.reload()",
        "try:\n    await page.click('#gone')\nexcept Exception as e:\n    raise ValueError(f'no {e}') from e",
        "try:\n    await page.click('#gone')\nexcept Exception:\n    await page.reload()\n    raise",
        "try:\n    raise ValueError('mine')\nexcept ValueError as e:\n    await page.fill('a', str(e))",
        "for n in range(3):\n    try:\n        await page.click('#gone' if n < 1 else 'a')\n        break\n"
        "    except Exception:\n        await sleep(n)",
        "async def text(page, row):\n    return await row.inner_text()\n"
        "return [await text(page, r) for r in await page.locator('tr').all()]",
        "def field(name):\n    return page.get_by_label(name)\nawait field('a').fill('b')\nreturn 1",
        "n = 0\nasync def go():\n    nonlocal n\n    n += await page.locator('a').count()\nawait go()\nreturn n",
        "rows = {'a': [page.locator('a')]}\nif rows['a'][0] and page and rows['a'][0] != None:\n"
        "    await rows['a'][0].click()",
        "row = page.locator('a')\nprint(row)\nkeys = page.keyboard\nmine = page\nsame = mine is page",
        "return any(text for text in await page.locator('a').all_inner_texts())",
        "return {text: n for n, text in enumerate(await page.locator('a').all_inner_texts())}",
        "return f'{await page.title():>{ids[0] * 4}}|{page.url}'",
        "while await page.locator('a').count() > len(ids) - 1:\n    ids.append(1)\nreturn ids",
        "await asyncio.sleep(0.5)\nawait sleep(delay=2)\nawait open_page(page, 'https://shop.example')",
        "await page.fill('a', str(datetime.date.today().year > 2000))",
        "async with page.expect_navigation():\n    await page.click('a')\n    return 1",
        "async with page.expect_navigation(), page.expect_response('b') as b:\n    await page.click('#gone')",
        "for n in ids:\n    async with page.expect_navigation():\n        if n == 3:\n            continue\n"
        "        break",
        "class Form:\n    name = 'a'\n    def __init__(self, page):\n        self.page = page\n"
        "    async def save(self):\n        await self.page.click(self.name)\nawait Form(page).save()\nreturn 1",
    ],
)
def test_code_does_what_it_does_in_cpython(code):
    outcome, output, expected = in_cpython(code)
    for keys in (["ids"], ["ids", "upload"]):  # An unknown input changes how code is rewritten.
        simulation, site = run(code, keys)
        assert simulation.outcome is outcome, simulation.message
        assert [(one.target, one.name, one.args, one.kwargs) for one in site.calls] == [
            (one.target, one.name, one.args, one.kwargs) for one in expected.calls
        ]
        assert outcome is Outcome.FAILED or simulation.outputs["work"] == output


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("n = 1\nawait page.click('#gone')", 'line 2 of its code fails: nothing matches "#gone"'),
        ("await page.click('a', wait=1)", 'line 1 of its code gives "click" the keyword "wait"'),
        ("await page.click('a', 5)", "too many arguments"),
        ("await page.fill('a')", 'without its argument "value"'),
        ("await page.fill('a', ids[0])", "must be text"),
        ("await page.innerText('a')", "inner_text"),
        ("\nawait page.locator('a')", "line 2 of its code awaits a value of type Locator"),
        (
            "async def cells():\n    return await page.locator('a').all()\n(await cells())[5]",
            "line 3 of its code raises IndexError",
        ),
        (
            "try:\n    await page.click('#gone')\nexcept Exception:\n    raise ValueError('no')",
            "before that, line 2 of",
        ),
        ("try:\n    await page.click('#gone')\nfinally:\n    await page.reload()", "line 2 of its code fails"),
    ],
)
def test_a_failure_has_its_line_and_cause(code, reason):
    simulation, _ = run(code)
    assert simulation.outcome is Outcome.FAILED
    assert reason in simulation.message


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("await page.click('#stop')", "a script draws it"),
        ("try:\n    await page.click('#stop')\nexcept:\n    pass", "a script draws it"),
        ("page.on('dialog', lambda dialog: dialog.accept())", "gives the browser a function"),
        ("await page.fill('a', page.title())", "gives the browser a coroutine"),
        (
            "try:\n    await page.click('#gone')\nexcept Exception as e:\n    late = 'Timeout' in str(e)",
            "reads an error",
        ),
        (
            "try:\n    await page.click('#gone')\nexcept Exception as e:\n    late = isinstance(e, OSError)",
            "reads an error",
        ),
        ("text = str(page.locator('a'))", "makes text of"),
        ("await sleep(200)\nawait page.wait_for_timeout(timeout=100_000)", "pauses for more than"),
        ("page.mine = 1", "sets an attribute"),
        ("for n in set(ids):\n    await page.click(str(n))", "order of a set"),
        ("await page.fill('a', upload)", "Skyvern downloads"),
        ("await page.fill('a', value=[upload])", "Skyvern downloads"),
        ("await page.fill('a', '{{ workflow_run_id }}')", "only a real run"),
        ("await page.fill('a', '{{ login.password }}')", "only a placeholder"),
        ("await page.fill('a', password.strip())", "text of a secret"),
        ("await page.fill('a', 'x' + password)", "text of a secret"),
        ("await page.fill('a', f'{username}@shop.example')", "text of a secret"),
        ("if username == 'ann' or len(password) > 3:\n    await page.click('a')", "text of a secret"),
        ("try:\n    int(password)\nexcept Exception:\n    pass", "text of a secret"),
        ("await page.fill('a', await login.otp())", '"otp" of the credential'),
        ("total = sum(await row.count() for row in await page.locator('a').all())", "awaits inside a generator"),
        ("await page.fill('a', str(datetime.datetime.now().hour))", "time of day"),
        (
            "start = datetime.datetime.now()\nawait page.reload()\nreturn (datetime.datetime.now() - start).seconds",
            "time of day",
        ),
    ],
)
def test_what_cannot_be_told_is_unknown(code, reason):
    simulation, site = run(f"{code}\nawait page.click('#after')", ["ids", "login", "upload"])
    assert simulation.outcome is Outcome.UNKNOWN, simulation.message
    assert reason in simulation.message
    assert "time of day" in reason or not any("#after" in call.args for call in site.calls)


def test_a_call_has_the_line_that_the_user_wrote():
    code = (
        "# Open it.\n{% if ids | length > 5 %}\nawait page.click('x')\nawait page.click('y')\n{% endif %}\n"
        "numbers = {{ ids | tojson(indent=1) }}\nawait page.fill('a', '{{ ids[0] }}')\n"
        "await (page\n    .locator('b')\n    .click())\nawait sleep(1)"
    )
    assert [(call.name, call.line) for call in run(code)[1].calls] == [
        ("fill", 7),
        ("locator", 9),
        ("click", 10),
        ("sleep", 11),
    ]


@pytest.mark.parametrize("keys", [["login", "token"], ["login", "token", "upload"]])
def test_secrets_reach_the_page_with_their_source(keys):
    code = (
        "print(f'As {username}', login.password)\nasync def put(value):\n    await page.fill('a', value=value)\n"
        "if not password or not isinstance(password, str):\n    raise ValueError('none')\n"
        "for one in [username, login.password, str(password), f'{login.username}', token]:\n    await put(one)\n"
        "return {'as': username}"
    )
    simulation, site = run(code, keys)
    assert (simulation.outcome, simulation.outputs["work"]) == (Outcome.COMPLETED, {"as": "*****"})
    *fields, token = [call.kwargs["value"].source for call in site.calls]
    assert fields == ["cred_1.username", "cred_1.password", "cred_1.password", "cred_1.username"]
    assert "shop" in token


def test_a_field_that_two_credentials_may_have_is_unknown():
    assert run("await page.fill('a', username)", ["login", "other"])[0].outcome is Outcome.UNKNOWN
    _, site = run("await page.fill('a', other.username)", ["login", "other"])
    assert site.calls[0].args[1].source == "cred_2.username"


def test_a_credential_that_a_case_gives_is_known():
    _, site = run(
        "await page.fill(username, login.password)", ["login"], given={"login": {"username": "a", "password": "b"}}
    )
    assert site.calls[0].args == ("a", "b")


def test_a_field_that_a_credential_may_lack_is_an_assumption():
    assert '"totp"' in run("await page.fill('a', login.totp)", ["login"])[0].steps[0].assumed


def test_a_download_is_added_to_the_output():
    simulation, site = run(DOWNLOAD + "return (await info.value).suggested_filename")
    assert site.names == ["expect_download", "__aenter__", "click", "__aexit__", "value", "suggested_filename"]
    output = simulation.outputs["work"]
    assert output["value"] == " suggested_filename "
    assert isinstance(output["downloaded_files"], Unknown)


def test_an_error_code_that_quotes_playwright_fails_with_an_unknown_output():
    code = "try:\n    await page.click('#gone')\nexcept Exception as e:\n    raise ErrorCode('GONE', f'No: {e}')"
    simulation, _ = run(code, error_code_mapping={"GONE": "It is gone"})
    assert simulation.outcome is Outcome.FAILED
    assert "No: line 2 of its code fails" in simulation.message
    assert isinstance(simulation.outputs["work"], Unknown)


def test_only_an_uncaught_timeout_leaves_an_output():
    assert run("await page.click('#late')")[0].outputs["work"].keys() >= {"status", "failure_page_state"}
    assert not run("await page.click('#gone')")[0].outputs
    reworded = "try:\n    await page.click('#late')\nexcept Exception:\n    raise ValueError('no')"
    assert not run(reworded)[0].outputs


def test_the_driver_sees_each_call_once_though_the_code_reads_the_clock():
    simulation, site = run("await page.fill(password, str(datetime.date.today()))", ["login"])
    assert (simulation.outcome, [call.args[1] for call in site.calls]) == (Outcome.COMPLETED, ["2026-03-01"])


def test_time_in_the_driver_does_not_count(monkeypatch):
    class SlowSite(Site):
        def call(self, call):
            time.sleep(0.6)

    monkeypatch.setattr(sandbox, "MAX_SECONDS", 0.5)
    assert run("await page.reload()", site=SlowSite())[0].outcome is Outcome.COMPLETED


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(page_session, "MAX_CALLS", 50)
    simulation, site = run("while True:\n    try:\n        await page.reload()\n    except Exception:\n        pass")
    assert (simulation.outcome, len(site.calls)) == (Outcome.UNKNOWN, 50)


def test_a_fault_in_the_driver_is_not_taken_for_one_in_the_code():
    class BadSite(Site):
        def call(self, call):
            raise KeyError("ours")

    with pytest.raises(KeyError, match="ours"):
        run("try:\n    await page.reload()\nexcept Exception:\n    pass", site=BadSite())
