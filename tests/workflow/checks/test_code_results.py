"""Later blocks are told when they read a field that a block's code never gives, and only then."""

import json
import random
import re
import textwrap

import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import check
from workflow_copilot.workflow.model.code.results import shape_of_result

PAGE = "await page.click('a')\n"


def rules_of(code, *readers, **fields):
    source = block("work", "code", code=code, parameter_keys=["rows"], next_block_label=readers[0]["label"], **fields)
    text = workflow(source, *readers, parameters=[parameter("rows", [1], "json")])
    return [one.rule for one in check(text).diagnostics]


def reading(path):
    return block("read", "text_prompt", prompt=f"Say {{{{ work_output{path} }}}}")


# Each code gives the first path, and never the second.
@pytest.mark.parametrize(
    ("code", "given", "missing"),
    [
        ("if rows:\n    return {'a': 1}\nreturn {'b': 2}", ".a", ".c"),
        ("if rows:\n    return\nreturn {'a': 1}", ".a", ".b"),
        ("x = 1\nif rows:\n    return {'a': 1}\nelse:\n    return {'b': 2}", ".b", ".x"),
        ("x = 1\ntry:\n    return {'a': 1}\nexcept Exception:\n    raise", ".a", ".x"),
        ("x = 1\nif rows:\n    return {'a': 1}", ".x", ".b"),
        ("out = {'a': 1}\nif rows:\n    out['b'] = 2\nreturn out", ".b", ".c"),
        ("out = {}\nout.update(a=1)\nout.update({'b': 1})\nout.setdefault('c', 1)\nreturn out", ".c", ".d"),
        ("out = {'n': 0}\nfor row in rows:\n    out['n'] += row\nreturn out", ".n", ".total"),
        ("out = dict(a=1)\nreturn {**out, 'b': 2} | {'c': 3}", ".a", ".d"),
        ("out = {}\nsame = out\nsame['a'] = 1\nreturn out", ".a", ".b"),
        ("out = {}\ndef fill(it):\n    it['a'] = 1\nfill(out)\nreturn out", ".a", ".b"),
        ("total = 1\nids = [row for row in rows]", ".total", ".row"),
        ("def f():\n    inner = 1\ntotal = 1", ".total", ".inner"),
        ("rows = rows or []\ntotal = 1", ".total", ".rows"),
        ("result = {'total': 1}", ".result.total", ".result.sum"),
        ("return {'a': {'b': {'c': 1}}}", ".a.b.c", ".a.b.d"),
        ("return {'a': f'{rows}'}", ".a", ".a.b"),
        ("return json.dumps({'a': 1})", "", ".a"),
        ("return [{'id': row} for row in rows]", "[0].id", "[0].name"),
        ("return [{'id': row} for row in rows]", "[0]", ".id"),
        ("out = []\nfor row in rows:\n    out.append({'id': row})\nreturn {'all': out}", ".all[0].id", ".all[0].n"),
        ("out = {'all': []}\nout['all'].append({'id': 1})\nreturn out", ".all[0].id", ".all[0].n"),
        ("out = [{'id': 1}]\nfor one in out:\n    one['n'] = 2\nreturn sorted(out)[:2]", "[0].n", "[0].m"),
        ("async def read():\n    return {'a': 1}\nreturn await read()", ".a", ".b"),
        ("return {'a': {{ rows | length }}, 'b': '{{ rows }}'}", ".a.any", ".c"),
        ("{% if rows %}\nreturn {'a': 1}\n{% else %}\nb = 2\n{% endif %}", ".b", ".c"),
        (PAGE + "return {'title': await page.title()}", ".downloaded_file_urls[0]", ".name"),
        (PAGE + "return [1]", ".value[0]", ".rows"),
        (PAGE + "return", ".downloaded_files", ".done"),
    ],
)
def test_a_field_that_the_code_never_gives_is_reported(code, given, missing):
    assert rules_of(code, reading(given)) == []
    assert rules_of(code, reading(missing)) == ["unknown-output-field"]


@pytest.mark.parametrize(
    "code",
    [
        "return await page.evaluate('() => window.data')",
        "return rows",
        "rows = {'a': 1} if not rows else rows\nreturn rows",
        "return {row: 1 for row in rows}",
        "return {'{{ rows[0] }}': 1}",
        "return {'a{% if rows %}b{% else %}c{% endif %}': 1}",
        "return {'a': 1, **rows}",
        "out = {}\nfor row in rows:\n    out[row] = 1\nreturn out",
        "out = {}\nout.update(rows)\nreturn out",
        "out = {}\nout |= rows\nreturn out",
        "out = {}\nadd = out.update\nadd(rows)\nreturn out",
        "out = {}\ndict.update(out, rows)\nreturn out",
        "out = {}\nboth = [out]\nboth[0][rows[0]] = 1\nreturn out",
        "out = same = {}\nsame[rows[0]] = 1\nreturn out",
        "out = {'a': 1}\ndef load():\n    nonlocal out\n    out = rows\nload()\nreturn out",
        "if rows:\n    return [1]\nreturn {'a': 1}",
        "{{ rows[0] }}\ntotal = 1",
        "a0 = {}\n" + "".join(f"a{n + 1} = {{'x': a{n}, 'y': a{n}}}\n" for n in range(60)) + "return a60",
    ],
)
def test_a_result_that_may_have_any_field_gets_no_finding(code):
    assert rules_of(code, reading(".anything")) == []


def test_every_kind_of_reader_is_told():
    code = "found = []\nfor row in rows:\n    found.append({'id': row})\nreturn {'found': found}"
    in_a_loop = block("say", "text_prompt", prompt="Say {{ current_value.name }}")
    for readers in (
        [loop("each", "work_output.rows", block("rest"))],
        [loop("each", "work_output.found", in_a_loop)],
        [fork("pick", "{{ work_output.total > 1 }}", "a", "b"), block("a"), block("b")],
        [block("use", "code", code="return [r['name'] for r in work_output['found']]", parameter_keys=["work_output"])],
    ):
        assert rules_of(code, *readers) == ["unknown-output-field"]


def test_what_the_page_gives_has_playwrights_type():
    assert rules_of("return (await page.title()).strip()", reading(".total")) == ["unknown-output-field"]
    post = block("post", "http_request", method="POST", url="a.example", body={"names": "{{ work_output.names }}"})
    assert rules_of("return {'names': await page.locator('li').all_inner_texts()}", post) == ["list-as-text"]
    assert rules_of("return await page.evaluate('window.bill')", reading(".total")) == []


def test_the_readers_of_code_that_never_completes_are_not_blamed():
    assert rules_of("print(rows)\nraise ValueError()", reading(".total")) == ["always-raises"]


def test_a_suggestion_for_code_is_python():
    reader = block("use", "code", code="return get_output['rows']", parameter_keys=["get_output"])
    (found,) = check(workflow(block("get", "http_request", url="a.example"), reader)).diagnostics
    assert found.suggestion == "get_output['body']['rows']"


def rules_of_reader(code):
    reader = block("use", "code", code=code, parameter_keys=["work_output"])
    return rules_of("return {'found': [{'id': row} for row in rows], 'count': 1}", reader)


@pytest.mark.parametrize(
    "code",
    [
        "data = work_output or {}\nreturn data.get('rows', [])",
        "return work_output['total'] if work_output['count'] else 0",
        "for n, row in enumerate(work_output['found']):\n    print(row['name'])",
        "for row in range(3):\n    print(row)\nfor row in sorted(work_output['found']):\n    print(row['name'])",
        "return [row['id'] for row in work_output['found']], [row['name'] for row in work_output['found']]",
    ],
)
def test_code_that_reads_a_missing_field_is_reported(code):
    assert rules_of_reader(code) == ["unknown-output-field"]


@pytest.mark.parametrize(
    "code",
    [
        "return work_output.get('total') or work_output['count']",
        "return work_output.get('total', work_output['count'])",
        "return work_output['total'] if 'total' in work_output else 0",
        "try:\n    return work_output['total']\nexcept KeyError:\n    return 0",
        "def name(one):\n    one['name'] = 1\nfor row in work_output['found']:\n    name(row)\n    print(row['name'])",
        "for row in work_output['found']:\n    print(row)\nfor row in [{'name': 1}]:\n    print(row['name'])",
        "return work_output['{{ rows[0] }}']",
        "for name in work_output:\n    print(name[0], work_output[name])",
    ],
)
def test_code_that_allows_for_a_missing_field_or_adds_it_is_not(code):
    assert rules_of_reader(code) == []


def test_a_failed_block_has_the_fields_of_its_failure_whatever_it_returns():
    assert rules_of("return [1]", reading(".failure_reason"), continue_on_failure=True) == []


VALUES = [
    *("{}", "[]", "1", "'t'", "None", "V", "V", "{K: E}", "{K: E, K: E}", "[E]", "[E for i in 'a']", "dict(V)"),
    *("{**V, K: E}", "V[K]", "V[0]", "E or E", "list(V)", "same(E)", "[*V]", "V + [E]", "V | {K: E}"),
]
STATEMENTS = [
    *("V = E", "V = E", "V[K] = E", "V.append(E)", "V.update(E)", "V.update(n=E)", "V.extend(E)", "V += [E]"),
    *("V |= E", "V[K][K] = E", "V[0][K] = E", "V[K].append(E)", "V.setdefault(K, E)", "V[0] = E", "mark(V)"),
    *("for V in V[:2]: V[K] = E", "V = V = E", "V[K] += [E]", "V, V = E, E", "V.setdefault(K, []).append(E)"),
]


def random_code(rng):
    def fill(text, depth=0):
        choices = {"V": ["a", "b", "c"], "K": ["'x'", "'y'", "'z'"], "E": VALUES[: 7 if depth > 1 else None]}
        return re.sub(r"\b[VKE]\b", lambda part: fill(rng.choice(choices[part[0]]), depth + 1), text)

    lines = ["def same(it): return it", "a = {}", "b = []", "c = {'x': {}, 'y': []}"]
    lines += [f"try:\n    {fill(rng.choice(STATEMENTS))}\nexcept Exception: pass" for _ in range(rng.randint(1, 5))]
    marks = ["def mark(it): it['m'] = 1"] if any("mark" in line for line in lines) else []
    return "\n".join([*marks, *lines, fill("return {'a': a, 'b': b, 'c': c, 'e': [V]}")])


def covers(shape, value):
    if shape is None or value is None or not shape.type:
        return shape is not None
    if isinstance(value, dict):
        return shape.type == "object" and all(covers(shape.at(key), inner) for key, inner in value.items())
    if isinstance(value, list):
        return shape.type == "array" and all(covers(shape.at(0), inner) for inner in value)
    return shape.type == ("string" if isinstance(value, str) else "number")


def test_the_shape_covers_what_python_really_returns():
    rng, compared = random.Random(0), 0
    for _ in range(1000):
        code, names = random_code(rng), {}
        exec(f"def block():\n{textwrap.indent(code, '    ')}", names)
        try:
            result = json.loads(json.dumps(names["block"]()))
        except ValueError:  # It holds itself.
            continue
        compared += 1
        assert covers(shape_of_result(code), result), code
    assert compared > 500
