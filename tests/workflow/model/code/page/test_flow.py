"""The flow of hostile code. tests/workflow/checks/test_page_code.py shows the flow of usual code, through the rules."""

import pytest

from tests.support.page_code import findings
from workflow_copilot.workflow.model.code.page import flow

DOUBLING_CALLS = "def f0(p): pass\n" + "".join(f"def f{n + 1}(p): f{n}(p); f{n}(p)\n" for n in range(60)) + "f60(page)"


def test_code_that_takes_too_much_work_gets_no_finding(monkeypatch):
    monkeypatch.setattr(flow, "_MOST_STEPS", 5000)
    assert findings("page.reload()\n" + DOUBLING_CALLS) == []


@pytest.mark.parametrize(
    "code",
    [
        "a = 'x'\n" + "a = a + a\n" * 100 + "await page.click(a)",
        "a = b = page\n" + "a = (a, a)\nb = (b, b)\n" * 100 + "c = a if page.url else b",
        "a = page\nwhile page.url:\n    a = [a]",
        "a = []\nwhile page.url:\n    a = [a]",
        "a = []\nfor i in range(3):\n    a = [a for _ in range(2)]",
        "a = []\nwhile page.url:\n    a.append([a])",
        "async def again(tab):\n    await again(tab)\nawait again(page)",
        "def listen(tab):\n    tab.on('popup', listen)\nlisten(page)",
        "a = page.title()\na = a\nawait a",
    ],
)
def test_values_and_calls_that_feed_on_themselves_come_to_rest(code):
    (found,) = findings(f"page.reload()\n{code}")
    assert '"reload"' in found.message


@pytest.mark.parametrize("code", ["page" + ".first" * 900, "a = page\n" + "a = [a]\n" * 3000 + "b = a or [a]"])
def test_deep_nesting_does_not_crash(code):
    assert len(findings(code)) <= 1
