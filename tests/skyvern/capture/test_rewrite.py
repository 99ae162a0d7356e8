"""Code with a recorder does what it did without one, or is left alone."""

import ast

import pytest
from jinja2 import Environment

from tests.support.captured import run_block
from tests.support.sketch import block, loop, parameter, workflow
from workflow_copilot.skyvern.capture.rewrite import add_recorders, recording, restore_line_numbers
from workflow_copilot.v1.activity_pb2 import BlockRun, Run
from workflow_copilot.workflow import apply_edits, load, parse_edits
from workflow_copilot.workflow.model.code.given_names import GIVEN_NAMES, REFUSED_ATTRIBUTES
from workflow_copilot.workflow.model.code.syntax import free_names


class Page:
    """Takes actions, and fails every call of the recorder's own, which must do no harm."""

    def __init__(self):
        self.calls = []

    async def goto(self, *args, **options):
        self.calls.append((args, options))
        return len(self.calls)

    click = fill = goto


async def outcome(code):
    page = Page()
    try:
        result = await run_block(Environment().from_string(code).render(name="é", rows=[1, 2]), page)
    except Exception as error:
        result = repr(error)
    return result, page.calls


@pytest.mark.parametrize(
    "code",
    [
        "await page.click('a', timeout=5)",
        "html, str, json, dict = await page.click('é→'), await page.fill(selector='b', value='c'), 1, 2",
        "  n = await page.click('a')\n  m = n + 1\n",
        'text = """a\n  b\n\nc"""\nawait page.click(text)',
        'n = 1\nawait page.click(f"""a\n{n}""" "b"\n  "c")',
        "await (page or None).click('a')",
        "await (\n  page  # a. b\n  # c.\n  . click\n)('a')",
        "await page \\\n.click('a')",
        "if page:\n\tawait page.click('a')\n\treturn 5",
        "return [await page.click(one) for one in 'ab']",
        "async def go(page):\n    return await page.click('a')\nreturn await go(page)",
        "act = page.click\nreturn await act('a')",
        "rows = [1]\nrows.clear()\nawait page.click(rows)",
        "class Box:\n    check = 3\nreturn Box().check, await page.click('a')",
        "await page.click('a')\nraise ValueError('no')",
        "await page.hover('a')",
        "await page.click('{{ name }}')\nn = {{ rows[0] }}",
        "await page.click('{{ name\n | upper }}')",
        "{% for row in rows %}\nawait page.click({{ row }})\n{% endfor %}",
        "{% if not rows %}\nawait page.click(1)\n{% endif %}",
        "{% raw %}\nawait page.click('{{ a }}')\n{% endraw %}",
        "{# page.click #}\nawait page.click(1)  # Last.",
        "global page\npage = page\nawait page.click(1)",
    ],
)
async def test_code_does_the_same_with_a_recorder(code):
    rewritten = recording(code, [], ())
    assert rewritten and await outcome(rewritten) == await outcome(code)


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("await page.click(", ()),
        ("await page.click('a')\n{{ steps }}", ()),
        ("await (page{% if x %}.frames[0]{% endif %}).click('a')", ()),
        ("{% if x -%}\nawait page.click('a')\n{% endif %}", ()),
        ("{% raw %}await page.click('a'){% endraw %}", ()),
        ("return f\"{await page.evaluate('x.click()')}\"", ()),
        ("await page.click(len)", ("len",)),
    ],
)
def test_code_that_a_recorder_might_change_is_left_alone(code, keys):
    assert recording(code, [], keys) is None


def test_skyvern_would_take_the_recorder():
    code = recording("await page.click('a')", [], ())
    tree = ast.parse(code)
    assert not any(mark in code for mark in ("{{", "{%", "{#"))
    assert not [
        one.attr for one in ast.walk(tree) if isinstance(one, ast.Attribute) and REFUSED_ATTRIBUTES.fullmatch(one.attr)
    ]
    assert free_names(tree) <= GIVEN_NAMES


def test_only_page_code_gets_one():
    login = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
    typing = block("typing", "code", code="await page.fill('a', login.password)", parameter_keys=["login"])
    text = workflow(
        block("plain", "code", code="return 1"), loop("each", "rows", typing), parameters=[login, parameter("rows")]
    )
    document = load(apply_edits(text, parse_edits([{"op": "keep_last_page"}])))
    assert add_recorders(document) == ["typing"]
    assert "lambda: login.password" in document["workflow_definition"]["blocks"][1]["loop_blocks"][0]["code"]


def test_a_syntax_error_names_the_line_of_the_draft():
    with pytest.raises(SyntaxError) as error:
        ast.parse(recording("x = 1\nawait page.click('{{ name }}')", [], ()).replace("{{ name }}", "O'Neil"))
    reason = f"Failed to execute code block. Reason: SyntaxError: {error.value}"
    other = "Failed to execute code block. Reason: ValueError: line 900 is wrong"
    run = Run(error=reason, blocks=[BlockRun(label="a", failure_reason=text) for text in (other, reason)])
    restore_line_numbers(run, ["a"])
    assert run.error == run.blocks[1].failure_reason and run.error.endswith("(detected at line 2) (<unknown>, line 2)")
    assert run.blocks[0].failure_reason == other
