"""The rules on code that uses `page`. Conformance shows that Playwright agrees with the shared examples."""

import subprocess
import sys

import pytest

from tests.support.page_code import FAULTY_CODE, RIGHT_CODE, findings
from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import check, read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.reading import read_case
from workflow_copilot.workflow.simulation.steps import Outcome

LOGIN = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
GIVEN = (LOGIN, parameter("copies", 2, "integer"), parameter("name", "x", "string"))


@pytest.mark.parametrize("code", RIGHT_CODE)
def test_right_code_has_no_finding(code):
    assert findings(code) == []


@pytest.mark.parametrize(
    ("rule", "code", "words"), [(rule, *example) for rule, examples in FAULTY_CODE.items() for example in examples]
)
def test_a_fault_has_one_finding(rule, code, words):
    (found,) = findings(code)
    assert found.rule == rule
    assert words in found.message


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("await page.fill('#code', login.otp())", '"otp" without await'),
        ("await page.fill('#code', login.otp)", "never calls it"),
        ("await page.fill('#word', await login.password)", "nothing to await"),
        ("code = otp(login)\nawait page.fill('#code', code)", '"otp" without await'),
        ("solve_captcha(page)", '"solve_captcha" without await'),
        ("await solve_captcha()", 'without its argument "page"'),
        ("await click_and_claim_download(page, 'a[href')", "cannot parse"),
        ("tab = await open_page(page, 'https://example.com')\ntab.close()", '"close" without await'),
        ("await page.fill('#copies', copies)", "must be text"),
        ("if page.get_by_text('Sorry'):\n    pass", "true even if it matches nothing"),
        ("rows = []\nrows.append(page.title())\nawait name.click()", '"title" without await'),
        ("page.expect_download()", "waits for nothing"),
        ("if page.locator('a').is_visible:\n    pass", "never calls it"),
        ("await page.select_option('#size', {'label': 'A'})", "options are keywords"),
        ("async def stop(route):\n    route.abort()\nawait page.route('**/ads', stop)", '"abort" without await'),
        ("async def run(page):\n    await page.reload()", 'defines "run" but never calls it'),
        ("return await name", "nothing to await"),
        ("async def unused():\n    page.reload()", '"reload" without await'),
        ("page.click('{{ name }}')", '"click" without await'),
        ("await page.click('a:contains(\"{{ name }}\")')", "only jQuery"),
        ("{% if name %}\npage.reload()\n{% endif %}", '"reload" without await'),
    ],
)
def test_skyverns_own_names_handlers_and_templates_are_understood(code, words):
    (found,) = findings(code, *GIVEN)
    assert words in found.message


@pytest.mark.parametrize(
    "code",
    [
        "await page.fill('#code', await login.otp())\nawait page.fill('#word', login.password)",
        "await page.fill('#copies', str(copies))\nawait publish_file('a.txt', text=name)",
        "await page.locator('a').filter(visible=True).aria_snapshot()",  # Only the newer Playwright has these.
        "await page.accessibility.snapshot()",  # Only the older one has this.
        "await page.get_by_role('{{ name }}').press('{{ name }}')",
        "await page.click('li:nth-child({{ copies }})')\nawait page.click('{{ name }}]')",
        "await page.{{ name }}()\nawait page.fill({{ name }})\nawait page.click('a', {{ name }}=1)",
        "await page.wait_for_timeout({{ copies }}000)\nawait page.fill('#a', {{ copies }}.0)",
        "await page.wait_for_load_state('{% if name %}load{% else %}networkidle{% endif %}')",
        "{% if name %}\nx = 'a'\n{% else %}\nx = page.locator('a')\n{% endif %}\n{% if name %}\nx.strip()\n{% endif %}",
    ],
)
def test_what_depends_on_a_template_or_a_version_is_no_fault(code):
    assert findings(code, *GIVEN) == []


def test_a_parameter_hides_only_the_names_that_skyvern_lets_it():
    assert findings("open_page.strip()", parameter("open_page", "x", "string")) == []
    assert findings("page.reload()", parameter("page", "x", "string"))


def test_each_fault_of_a_chain_is_shown_at_its_own_line():
    text = """\
parameters: []
blocks:
  - block_type: code
    label: export
    code: |
      await (
          page.getByRole("row")
          .locator("td:eq(1)")
          .innerText()
      )
      page.reload()
"""
    assert [(found.line, found.rule, found.suggestion) for found in check(text).diagnostics] == [
        (7, "unknown-method", "get_by_role"),
        (8, "invalid-selector", ""),
        (9, "unknown-method", "inner_text"),
        (11, "missing-await", ""),
    ]


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        ("await page.getByRole('link').click()", True),
        ("rows = await page.locator('tr')", True),
        ("await page.click('a', {'timeout': 5})", True),
        ("return page.title().strip()", True),
        ("await page.click('a[')", True),
        ("await page.locator(selector='a[').first.get_by_text('x').click()", True),
        ("async def go():\n    await page.clik('a')\nawait go()", True),
        ("link = page.locator('a[')", False),
        ("await page.locator('a[').page.reload()", False),
        ("await page.click('a[' if page.url else 'a')", False),
        ("page.click('a', wrong=1)", False),
        ("page.click('a')", False),
        ("if page.url:\n    await page.clik('a')", False),
        ("try:\n    await page.clik('a')\nexcept Exception:\n    pass", False),
    ],
)
def test_a_simulation_fails_only_where_every_run_raises(code, fails):
    read = read_workflow(workflow(block("a", "code", code=code)))
    assert simulate_case(read, read_case("{}", read)).outcome is (Outcome.FAILED if fails else Outcome.COMPLETED)


@pytest.mark.slow
def test_a_check_imports_the_table_only_for_page_code_and_never_playwright():
    program = """
import sys
from workflow_copilot.workflow import check

def loaded(code):
    check(f"blocks: [{{block_type: code, label: a, code: {code}}}]")
    return [name for name in ("tinycss2", "lxml", "playwright") if name in sys.modules]

assert loaded("total = 1") == [] and not any(name.endswith("code.page") for name in sys.modules)
assert loaded("await page.click('//a')") == ["tinycss2", "lxml"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
