"""The browser that pages are replayed in: what it cannot reach, its caps, and its life."""

import asyncio
import contextlib
import os
import select
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support import jobs
from tests.support.browser import evaluate
from tests.support.calls import eventually
from tests.support.paths import ROOT
from tests.support.service import environment
from workflow_copilot.browser import chromium
from workflow_copilot.workers import fairness, pool
from workflow_copilot.workers.pool import Workers

MARKUP = {
    "image": '<img src="http://{at}/">',
    "style sheet": '<link rel=stylesheet href="http://{at}/">',
    "import": '<style>@import "http://{at}/";</style>',
    "background": '<p style="background: url(http://{at}/)">Hello',
    "frame": '<iframe src="http://{at}/"></iframe>',
    "refresh": '<meta http-equiv=refresh content="0; url=http://{at}/">',
    "video": '<video autoplay src="http://{at}/"></video>',
}
SCRIPTS = {
    "fetch": "fetch('http://{at}/')",
    "beacon": "navigator.sendBeacon('http://{at}/')",
    "web socket": "new WebSocket('ws://{at}/')",
    "window": "window.open('http://{at}/')",
    "navigation": "location = 'http://{at}/'",
    "form": "document.body.innerHTML = '<form method=post action=http://{at}/>'; document.forms[0].submit()",
    "web rtc": "window.c = new RTCPeerConnection({iceServers: [{urls: 'stun:{at}'}]});"
    "c.createDataChannel(''); c.setLocalDescription()",
}
PROBES = {name: (markup, "() => {}") for name, markup in MARKUP.items()}
PROBES |= {name: ("<p>Hello", f"() => {{ {script} }}") for name, script in SCRIPTS.items()}


@contextlib.contextmanager
def listener():
    """Yield an address on loopback, and the sockets on which a connection or a datagram to it arrives."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(tcp.getsockname())
        yield "{}:{}".format(*tcp.getsockname()), [tcp, udp]


def was_reached(sockets, seconds):
    return bool(select.select(sockets, [], [], seconds)[0])


@pytest.fixture
async def browsers(browser):
    workers = Workers(1, seconds=120)
    yield workers.browsers
    await workers.close()


async def processes_of(browsers):
    """List Playwright's driver and Chromium's processes."""
    return psutil.Process(await browsers.run(os.getpid)).children(recursive=True)


def allocating(size):
    return f"Array.from({{length: {size >> 26}}}, () => new Uint8Array(1 << 26).fill(1)).length"


def have_ended(processes):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in processes)


def test_nothing_gets_out(browser):
    with listener() as (at, sockets):
        for name, (html, script) in PROBES.items():
            evaluate(script.replace("{at}", at), html.replace("{at}", at), url=f"http://{at}/orders")
            assert not was_reached(sockets, 0.3), name


async def test_each_probe_gets_out_of_an_ordinary_browser(browser):
    from playwright.async_api import async_playwright

    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    async with async_playwright() as playwright:
        ordinary = await playwright.chromium.launch(executable_path=chromium._program(), args=[only_loopback])
        site = await asyncio.start_server(
            lambda _, out: out.write(b"HTTP/1.1 200\nContent-Length: 2\n\nHi"), "127.0.0.1"
        )
        for name, (html, script) in PROBES.items():
            page = await ordinary.new_page()
            await page.goto("http://{}:{}/".format(*site.sockets[0].getsockname()))
            with listener() as (at, sockets):
                # It is not awaited, since Playwright would wait on a navigation that the listener never answers.
                probe = f"html => {{ document.body.innerHTML = html; ({script})() }}".replace("{at}", at)
                probing = asyncio.create_task(page.evaluate(probe, html.replace("{at}", at)))
                assert await asyncio.to_thread(was_reached, sockets, 30), name
                probing.cancel()
        site.close()


def test_no_file_is_read(browser, tmp_path):
    (tmp_path / "secret.html").write_text("plum tree")
    file = (tmp_path / "secret.html").as_uri()

    assert evaluate("[location.protocol, document.body.innerText]", url=file) == ["http:", "Hello"]
    assert evaluate(f"fetch('{file}').then(response => response.text())") == "Error"
    assert "plum" not in evaluate("frames[0].document.body.innerText", f'<iframe src="{file}"></iframe>')
    evaluate(f"location = '{file}'")
    assert chromium._tab.page.url == "https://shop.example/"


def test_a_pages_own_scripts_never_run(browser):
    html = """<script>document.title = "ran"</script><button onclick="document.title = 'ran'">Go</button>"""

    assert evaluate("() => { document.querySelector('button').click(); return document.title }", html) == ""


def test_a_script_leaves_nothing_for_the_next_replay(browser):
    assert evaluate("window.kept = window.name = localStorage.kept = document.cookie = 'a=1'") == "a=1"

    assert evaluate("[window.kept, window.name, localStorage.kept, document.cookie]") == [None, "", None, ""]


@pytest.mark.parametrize(
    "url, shown",
    [
        ("https://ana:word@shop.example:443/a b?q=é#top", "https://shop.example/a%20b?q=%C3%A9#top"),
        ("http://[::1]:6000/", "http://[::1]:6000/"),
        ("about:blank", "http://blank.invalid/"),
        ("", "http://blank.invalid/"),
    ],
)
def test_a_page_is_shown_at_its_address(browser, url, shown):
    assert evaluate("location.href", url=url) == shown


def test_an_endless_script_is_ended(browser):
    assert evaluate("while (true);", seconds=0.5) == "TimeoutError"

    assert chromium._tab.page.is_closed()
    assert evaluate("1 + 1") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_page_cannot_grow_past_its_cap(browser):
    assert evaluate(allocating(chromium.PAGE_BYTES // 4)) == 2
    assert evaluate(allocating(chromium.PAGE_BYTES * 2)) in ("Error", "TargetClosedError")
    assert evaluate("1 + 1") == 2


async def test_chromium_starts_when_first_needed_and_ends_when_idle(browser, monkeypatch):
    monkeypatch.setattr(pool, "BROWSER_IDLE_SECONDS", 1)
    workers = Workers(1, seconds=120)
    assert await processes_of(workers.browsers) == []

    await workers.browsers.run(chromium.start)
    started = await processes_of(workers.browsers)

    assert len(started) > 2
    await eventually(lambda: have_ended(started))
    assert await workers.browsers.run(evaluate, "1 + 1") == 2
    await workers.close()


async def test_a_job_that_is_stopped_takes_its_chromium_along(browsers):
    await browsers.run(chromium.start)
    started = await processes_of(browsers)

    with pytest.raises(pool.CapExceeded):
        await browsers.run_capped(evaluate, "while (true);", seconds=3, memory_bytes=pool.MEMORY_BYTES)

    await eventually(lambda: have_ended(started))


async def test_a_chromium_that_died_is_replaced(browsers):
    await browsers.run(chromium.start)
    driver, *started = await processes_of(browsers)
    driver.children()[0].kill()
    await eventually(lambda: have_ended(started))

    assert await browsers.run(evaluate, "1 + 1") == 2


async def test_an_organization_does_not_wait_for_anothers_replay(browsers, tmp_path):
    fairness.set_tenant("busy")
    stuck = [asyncio.create_task(browsers.run(jobs.spin, str(tmp_path / "pid"))) for _ in range(3)]
    await eventually((tmp_path / "pid").exists)

    fairness.set_tenant("other")
    assert await browsers.run(evaluate, "1 + 1") == 2

    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()


def _start_in_a_command(script="0", **variables):
    program = f"""if True:
        import asyncio
        from tests.support.browser import evaluate
        from workflow_copilot.browser import chromium
        from workflow_copilot.workers.pool import Workers
        try:
            asyncio.run(Workers(1).browsers.run(evaluate, {script!r}))
        except chromium.NoBrowser as why:
            print(why)
    """
    command, variables = [sys.executable, "-c", program], environment(PYTHONPATH=str(ROOT), **variables)
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


async def test_a_command_leaves_no_files_behind_even_if_a_page_crashes(browser, tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("t"), tmp_path_factory.mktemp("home")

    assert _start_in_a_command(allocating(chromium.PAGE_BYTES * 2), TMPDIR=str(folder), HOME=str(home)) == ""

    await eventually(lambda: not list(folder.iterdir()))
    assert not list(home.rglob("*.dmp"))


@pytest.mark.parametrize(
    "program, why",
    [("/nowhere", "WORKFLOW_COPILOT_CHROMIUM does not name a program"), ("false", "Chromium did not start (")],
)
def test_a_wrong_program_is_named_as_the_cause(browser, program, why):
    assert _start_in_a_command(WORKFLOW_COPILOT_CHROMIUM=program).startswith(why)


def test_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert chromium.why_unavailable().startswith("Chromium is not on the path")

    monkeypatch.setitem(sys.modules, "playwright", None)
    assert "pip install playwright" in chromium.why_unavailable()
