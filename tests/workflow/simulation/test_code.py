"""A code block gives what Skyvern's CPython would, or its result is unknown."""

import pytest

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.reading import read_case
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import Unknown


def run(code, case="today: 2026-03-01", **options):
    fetch = block("get", "http_request", url="https://shop.example/a")
    calc = block("calc", "code", code=code, parameter_keys=["ids", "get_output"])
    after = block("after", "http_request", method="POST", url="https://shop.example/b", body={"ids": "{{ ids }}"})
    parameters = [parameter("ids", [3, 1, 0], "json"), parameter("unlisted", "x")]
    read = read_workflow(workflow(fetch, calc, after, parameters=parameters))
    return simulate_case(read, read_case(case + "\nhttp: {GET /a: {body: {n: 2}}}", read), **options)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("total = sum(ids)\nhalf = total / 2", {"total": 4, "half": 2.0}),
        ("return sum([0.1] * 10)", 0.9999999999999999),
        ("return next(6 // n for n in ids)", 2),
        ("return next(zip(ids, 'ab'))", [3, "a"]),
        ("return re.sub('[0-9]+', lambda m: str(int(m[0]) * 2), 'a12 b3')", "a24 b6"),
        ("try:\n    raise ValueError('mine')\nexcept ValueError as e:\n    return str(e)", "mine"),
        ("return f'{ids[0]}\\n{\"a\" + str(ids[1]):>3}'", "3\n a1"),
        ("return sorted(set(ids))", [0, 1, 3]),
        ("a = {1: 2, 3: 4}\ndel a[1]\nreturn a", {"3": 4}),
        ("await asyncio.sleep(60)\nprint('x')\nreturn html.escape('<')", "&lt;"),
        ("return datetime.date.today() + datetime.timedelta(days=1)", "2026-03-02"),
        ("return datetime.datetime.now(datetime.UTC).strftime('%Y%m')", "202603"),
        ("return [one['body']['n'] for one in [get_output] if 'body' in one]", [2]),
        ("answer = get_output\nreturn answer.get('body')", {"n": 2}),
        ("try:\n    type(1)\nexcept NameError as e:\n    return str(e)", "name 'type' is not defined"),
        ("return '''a\nb'''  # {{ no.template }}", "a\n    b"),
    ],
)
def test_code_gives_what_it_does_in_skyvern(code, output):
    simulation = run(code)
    assert (simulation.outcome, simulation.outputs["calc"]) == (Outcome.COMPLETED, output)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("return unlisted", "name 'unlisted' is not defined"),
        ("return open('notes.txt').read()", "name 'open' is not defined"),
        ("return getattr(ids, 'sort')", "name 'getattr' is not defined"),
        ("return re.subn('a', 'b', 'c')", "no re.subn"),
        ("{{ 'import' }} os", 'imports "os"'),
        ("return {{ '(' }}", "is not Python"),
        ("return list(6 // n for n in ids)", "ZeroDivisionError"),
        ("return ids.length", "AttributeError"),
        ("return f'{None:>5}'", "TypeError"),
        ("return 'a' + 1", "TypeError"),
        ("raise ErrorCode('NONE', 'nothing found')", "nothing found"),
    ],
)
def test_code_fails_where_it_does_in_skyvern(code, reason):
    simulation = run(code)
    assert simulation.outcome is Outcome.FAILED
    assert reason in simulation.message


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("def f():\n    yield 1\nreturn list(f())", "the sandbox lacks"),
        ("return callable(ids)", "the sandbox lacks"),
        ("try:\n    return bytearray(1)\nexcept Exception:\n    return 0", "the sandbox lacks"),
        ("try:\n    max([])\nexcept ValueError as e:\n    return str(e)", "words in its own way"),
        ("a = []\nfor i in range(250):\n    a = [a]\nreturn a", "nested deeper than the limit"),
        ("return list({'a', 'b'})", "order of a set"),
        ("return datetime.datetime.now().hour", "time of day"),
        ("return get_output['headers']['Date']", "gives no headers"),
        ("return len(json.dumps(get_output))", "gives no headers"),
        ("return f'{get_output}'", "gives no headers"),
        ("return [bool(value) for value in get_output.values()]", "gives no headers"),
        ("return 5 in get_output.values()", "gives no headers"),
        ("get_output['headers'] += 'x'", "gives no headers"),
        ("try:\n    return get_output.get('headers')['a']\nexcept Exception:\n    return 0", "gives no headers"),
        ("while True:\n    pass", "limit of 1 second"),
        ("try:\n    return 'x' * 10**9\nexcept Exception:\n    return 0", "limit of 64 MiB"),
        ("def f():\n    f()\nf()", "1,000 nested calls"),
    ],
)
def test_what_the_sandbox_cannot_tell_is_unknown(code, reason):
    simulation = run(code)
    assert simulation.outcome is Outcome.UNKNOWN
    assert reason in simulation.message


def test_the_clock_is_unknown_without_a_date():
    assert "gives no `today`" in run("return datetime.date.today()", "name: a").message


def test_a_change_to_an_input_lasts():
    assert run("ids.sort()").requests[-1].body == {"ids": "[0, 1, 3]"}


def test_code_that_uses_the_page_takes_the_cases_result():
    assert isinstance(run("return await page.title()").outputs["calc"], Unknown)
    assert run("return await page.title()", "blocks: {calc: {output: Shop}}").outputs["calc"] == "Shop"


def test_running_code_can_be_switched_off():
    simulation = run("return 1 / 0", run_code=False)
    assert simulation.outcome is Outcome.UNKNOWN
    assert "switched off" in simulation.message


CLICK = "await page.click('a')\n"


def run_with_login(code, case="{}"):
    login = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
    work = block("work", "code", code=code, parameter_keys=["username", "login"], error_code_mapping={"GONE": "Gone"})
    read = read_workflow(workflow(work, parameters=[parameter("username", "ana"), login]))
    return simulate_case(read, read_case(case, read))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (CLICK + "raise Exception('no way')", "no way"),
        (CLICK + "raise ErrorCode('GONE', 'it is gone')", "it is gone"),
        (CLICK + "raise ErrorCode('LOST', 'it is lost')", 'no error_code_mapping has "LOST"'),
        (CLICK + "if page.url:\n    raise ErrorCode('GONE')", "takes only"),
        (CLICK + "import os\nx = '{{ login.password }}'", 'imports "os"'),
        (CLICK + "x = '{{ workflow_run_id }}'\nraise Exception(x)", "line 3"),
        (CLICK + "return {'done': true}", '"true"'),
        (CLICK + "x = {{ [none] | tojson }}", '"null"'),
        (CLICK + "await asyncio.gather()", "asyncio.gather"),
        ("page = await open_page(page, '/a')", "before it is set"),
        ("await page.fill('#u', login['username'])", 'the credential "login"'),
        ("return login.email", 'the credential "login"'),
    ],
)
def test_code_that_cannot_be_run_still_fails_if_every_path_does(code, reason):
    simulation = run_with_login(code)
    assert simulation.outcome is Outcome.FAILED
    assert reason in simulation.message
    assert run_with_login(code, "blocks: {work: {output: 1}}").outcome is Outcome.COMPLETED


@pytest.mark.parametrize(
    "code",
    [
        CLICK + "if page.url:\n    raise Exception('x')",
        CLICK + "return page.url or missing",
        CLICK + "try:\n    x = login['username']\nexcept Exception:\n    pass",
        "async def go(page):\n    await page.click('a')\nawait go(page)",
    ],
)
def test_page_code_with_a_path_that_may_succeed_is_assumed_to(code):
    assert run_with_login(code).outcome is Outcome.COMPLETED


def test_a_declared_error_of_page_code_leaves_its_output():
    output = run_with_login(CLICK + "raise ErrorCode('GONE', f'{page.url} is gone')").outputs["work"]
    assert output["errors"][0]["error_code"] == "GONE"
    assert isinstance(output["failure_reason"], Unknown)


def test_a_field_of_a_credential_may_hide_a_parameter():
    assert isinstance(run_with_login("return username").outputs["work"], Unknown)


def test_annotations_are_not_evaluated():
    assert run("def f(n: Optional[int]) -> Any:\n    return n\nx: List[int] = f(2)\nreturn x").outputs["calc"] == 2


@pytest.mark.parametrize(
    ("reason", "has_output"), [("Page.click: Timeout 30000ms exceeded.", True), ("strict mode violation", False)]
)
def test_of_the_pages_failures_only_a_timeout_leaves_an_output(reason, has_output):
    simulation = run_with_login(CLICK, f"blocks: {{work: {{fails: '{reason}'}}}}")
    assert simulation.outcome is Outcome.FAILED
    assert ("failure_page_state" in (simulation.outputs.get("work") or {})) is has_output


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"error_code_mapping": {"GONE": "{{ no.such }} is gone"}}, Outcome.FAILED),
        ({"data_schema": "{{ no.such }}"}, Outcome.FAILED),
        ({"data_schema": {"description": "{{ no.such }}"}}, Outcome.COMPLETED),
    ],
)
def test_a_template_beside_the_code_can_end_the_run(fields, outcome):
    read = read_workflow(workflow(block("work", "code", code="return 1", continue_on_failure=True, **fields)))
    assert simulate_case(read, read_case("{}", read)).outcome is outcome
