"""`add-case` writes a run's pages beside its case, and `test` runs page code on them."""

import asyncio
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from tests.support import portal
from tests.support.page_cases import (
    CASES,
    CODE,
    MODEL_DRIVEN,
    NAME,
    WRONG_SELECTOR,
    pages_text,
    posting_run,
    with_fallback,
)
from workflow_copilot.browser import chromium
from workflow_copilot.cli.commands import add_case, test
from workflow_copilot.cli.files import workflows_under
from workflow_copilot.workflow import load

WORKFLOW, CASES_FILE = Path("w.yaml"), Path("w.cases.yaml")
FLAG = "--fail-on-unrun-code"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    monkeypatch.chdir(tmp_path / "folder")


def run_test(text, *options, cases=CASES, pages=None):
    WORKFLOW.write_text(text)
    if cases:
        CASES_FILE.write_text(cases)
        Path(NAME).write_bytes(pages or pages_text().encode())
    return CliRunner().invoke(test.app, ["w.yaml", *options], catch_exceptions=False)


@pytest.fixture
def add(command, connected, skyvern, tmp_path):
    """Runs `add-case` on a file with this text, for a run in Skyvern of the workflow `that_ran`."""

    async def add(text, run, *options, that_ran=None):
        if not isinstance(run, str):
            skyvern_id = skyvern.save(load(that_ran or text))
            await command("pull", tmp_path / "account")
            run = run.add_to(skyvern, skyvern_id)
        WORKFLOW.write_text(text)
        words = ["w.yaml", run, "--server", connected.address, *options]
        result = await asyncio.to_thread(CliRunner().invoke, add_case.app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return run, " ".join(result.output.split())

    return add


async def run_again(text, *options):
    return await asyncio.to_thread(run_test, text, *options, cases=None)


def line_of(text, words):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


async def test_add_case_writes_the_pages_without_secrets_and_never_over_others(add):
    run_id, said = await add(MODEL_DRIVEN, posting_run())
    first = Path(f"w.{run_id}.pages.json")
    assert f"the run's pages to {first}" in said and "passed" in said
    written = first.read_text() + CASES_FILE.read_text()
    assert "INV-1003" in written and portal.PASSWORD not in written and portal.CSRF not in written
    assert json.loads(first.read_text())["format"] == 1

    first.unlink()  # The first case still names it.
    await add(MODEL_DRIVEN, run_id, "--name", "second")
    await add(MODEL_DRIVEN, run_id, "--name", "third", "--no-pages")
    names = [case.get("pages") for case in yaml.safe_load(CASES_FILE.read_text())["cases"]]
    assert names == [first.name, f"w.{run_id}-2.pages.json", None] and not first.exists()


async def test_add_case_says_why_there_are_no_pages(add):
    run = posting_run()
    run.artifacts.clear()
    _, said = await add(MODEL_DRIVEN, run)
    assert "The case has no pages to run page code on, since" in said and "passed" in said
    assert not list(Path().glob("*.pages.json"))


async def test_a_secret_that_only_the_file_knows_is_taken_out_of_the_pages(add):
    key, run = "Hq7Lm2Xv9Rt4Kp8W", portal.RecordedRun(number="1", password=portal.PASSWORD)
    page = portal.document(f"<p>{key}</p>")
    run.block("sign_in", output={"status": "completed"}).step(f"{portal.SITE}/login", page, portal.act("complete"))
    that_ran = portal.WORKFLOW[: portal.WORKFLOW.index("    - label: open_invoice")]
    own = f"    - {{key: api_key, parameter_type: workflow, workflow_parameter_type: string, default_value: {key}}}\n"
    await add(that_ran.replace("  blocks:", f"{own}  blocks:"), run, that_ran=that_ran)
    (pages,) = Path().glob("*.pages.json")
    assert key not in pages.read_text() + CASES_FILE.read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("browser")
class TestInChromium:
    async def test_a_case_outlives_its_blocks_and_catches_a_wrong_selector(self, add):
        await add(MODEL_DRIVEN, posting_run())
        assert (await run_again(CODE, FLAG)).exit_code == 0
        result = await run_again(WRONG_SELECTOR)
        assert result.exit_code == 1 and "failed" in result.stdout and '"Sign in"' in result.stdout
        assert f"{portal.SITE}/login" in result.stdout
        assert f"fetch, w.yaml:{line_of(WRONG_SELECTOR, 'Log in')}" in result.stdout

    async def test_a_run_from_before_the_code_makes_a_case_for_it(self, add):
        _, said = await add(CODE, posting_run(), that_ran=MODEL_DRIVEN)
        assert "passed" in said and "fails until" not in said

    async def test_a_new_case_that_fails_on_its_pages_says_what_will_make_it_pass(self, add):
        _, said = await add(WRONG_SELECTOR, posting_run(), that_ran=MODEL_DRIVEN)
        assert "fails until the code does what the run's pages show" in said

    async def test_what_was_read_last_is_expected_of_the_code_that_replaces_it(self, add):
        await add(portal.WORKFLOW, portal.portal_run())
        renamed = portal.CODE.replace("label: read", "label: fetch")
        for text in (portal.CODE, renamed):
            assert (await run_again(text)).exit_code == 0
            wrong = await run_again(text.replace("#amount", "#tax"))
            assert wrong.exit_code == 1 and '"0.00"' in wrong.stdout

    async def test_two_masked_secrets_are_told_apart(self, add):
        more = "    - {key: api_token, parameter_type: workflow, workflow_parameter_type: string}\n  blocks:"
        run = posting_run()
        run.inputs["api_token"] = "Vn3Jd8Qs5Zb1Wc7Y"
        await add(MODEL_DRIVEN.replace("  blocks:", more), run)
        code = CODE.replace("  blocks:", more).replace("[number, ", "[number, api_token, ")
        assert (await run_again(code)).exit_code == 0
        assert "failed" in (await run_again(code.replace("fill(password)", "fill(api_token)"))).stdout

    @pytest.mark.parametrize(
        ("old", "new", "shown"),
        [
            ("#amount", "#tax", "expect.requests[0].body.amount"),
            ("name=number", 'name="INV-1001"', "INV-1001"),
            ('fill("ana")', 'fill("bob")', "bob"),
            ('        return {"a', '        await page.click("button")\n        return {"a', "Pay"),
        ],
    )
    def test_code_that_does_something_else_fails(self, old, new, shown):
        result = run_test(CODE.replace(old, new))
        assert result.exit_code == 1 and "1 failed" in result.stdout and shown in result.stdout

    def test_code_that_depends_on_the_time_of_day_is_undecided(self):
        code = CODE.replace('"ana"', '"ana" if datetime.datetime.now().hour > 12 else "night"')
        result = run_test(code, cases=CASES.replace("    blocks:", "    today: 2026-01-01\n    blocks:"))
        assert "time of day" in result.stdout and "1 failed" not in result.stdout

    def test_neither_a_given_result_nor_a_fallback_hides_broken_code(self):
        given = CASES.replace("    blocks:\n", '    blocks:\n      fetch: {output: {amount: "87.00"}}\n')
        assert run_test(CODE, FLAG, cases=given).exit_code == 0
        assert "1 failed" in run_test(WRONG_SELECTOR, cases=given).stdout
        assert run_test(with_fallback()).exit_code == 0
        assert "1 failed" in run_test(with_fallback(WRONG_SELECTOR)).stdout

    def test_each_format_has_the_finding(self):
        line = line_of(WRONG_SELECTOR, "Log in")
        (case,) = json.loads(run_test(WRONG_SELECTOR, "--format", "json").stdout)["workflows"][0]["cases"]
        found = case["mismatches"][0]["on_page"]
        assert (found["url"], found["line"], case["pages"]) == (f"{portal.SITE}/login", line, NAME)
        failure = ElementTree.fromstring(run_test(WRONG_SELECTOR, "--format", "junit").stdout).find(".//failure")
        assert "Sign in" in failure.get("message")
        assert run_test(WRONG_SELECTOR, "--format", "github").stdout.startswith(f"::error file=w.yaml,line={line},")


@pytest.fixture
def _no_chromium(monkeypatch):
    monkeypatch.setenv(chromium.PATH_VARIABLE, "/no/such/program")


@pytest.mark.usefixtures("_no_chromium")
class TestWithoutChromium:
    def test_a_case_with_no_page_code_needs_none(self):
        assert run_test(MODEL_DRIVEN).exit_code == 0

    def test_page_code_is_undecided_and_fails_the_job(self):
        result = run_test(CODE)
        assert result.exit_code == 1 and "1 undecided" in result.stdout and chromium.why_unavailable() in result.stdout
        assert ElementTree.fromstring(run_test(CODE, "--format", "junit").stdout).get("errors") == "1"

    def test_a_case_can_try_the_fallback_by_saying_that_the_code_fails(self):
        result = run_test(
            with_fallback(), cases=CASES.replace("    blocks:\n", "    blocks:\n      fetch: {fails: true}\n")
        )
        assert result.exit_code == 0 and "a case gives its result" in result.stdout

    def test_the_pages_miss_a_block_that_was_dropped_or_added(self):
        start, end = (MODEL_DRIVEN.index(f"    - label: {label}") for label in ("open_invoice", "read"))
        assert run_test(MODEL_DRIVEN[:start] + MODEL_DRIVEN[end:]).exit_code == 1
        added = "    - {label: pay, block_type: navigation, navigation_goal: Pay it.}\n"
        assert "1 undecided" in run_test(MODEL_DRIVEN[:end] + added + MODEL_DRIVEN[end:]).stdout

    def test_a_block_that_is_renamed_by_hand_is_known_by_its_place(self):
        text, cases = (one.replace("open_invoice", "open") for one in (MODEL_DRIVEN, CASES))
        assert run_test(text, cases=cases).exit_code == 0

    def test_only_a_recorded_block_may_be_gone(self):
        result = run_test(MODEL_DRIVEN, cases=CASES.replace("sign_in:", "sing_in:"))
        assert result.exit_code == 2 and 'did you mean "sign_in"' in result.stdout

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_a_file_that_an_editor_or_git_converted_is_read(self, encoding):
        assert run_test(MODEL_DRIVEN, pages=pages_text().replace("\n", "\r\n").encode(encoding)).exit_code == 0

    @pytest.mark.parametrize(
        ("content", "said"),
        [
            (lambda: pages_text()[:200].encode(), "is damaged"),
            (lambda: pages_text().replace('"url"', '"address"').encode(), 'is damaged (at "pages[0]'),
            (lambda: b"[" * 100_000, "is damaged"),
            (lambda: b'{"source": "model", "pages": []}', "has no page"),
            (lambda: b'{"format": 2, "frames": []}', "has format 2, which a later release wrote"),
            (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
            (lambda: b"\x1f\x8b\x08\xff", "is not UTF-8"),
            (lambda: b" " * (17 << 20), "over the limit of 16 MiB"),
        ],
    )
    def test_a_bad_file_makes_its_case_invalid(self, content, said):
        result = run_test(MODEL_DRIVEN, cases=CASES + "  - {name: other}\n", pages=content())
        assert result.exit_code == 2 and "1 passed, 1 invalid" in result.stdout
        assert "w.cases.yaml:8:" in result.stdout and said in result.stdout

    @pytest.mark.parametrize("name", [f"../{NAME}", f"/tmp/{NAME}", f"..\\{NAME}", "w.yaml", "[a]", "link.pages.json"])
    def test_a_name_stays_in_its_folder(self, name):
        Path("..", NAME).write_text(pages_text())
        Path("link.pages.json").symlink_to(f"../{NAME}")
        assert run_test(MODEL_DRIVEN, cases=CASES.replace(NAME, name)).exit_code == 2

    def test_a_missing_file_is_named(self):
        result = run_test(MODEL_DRIVEN, cases=CASES.replace(NAME, "other.pages.json"))
        assert result.exit_code == 2 and "other.pages.json is not beside w.cases.yaml" in result.stdout

    def test_a_file_of_pages_is_no_workflow_and_stands_for_the_cases_that_name_it(self):
        run_test(MODEL_DRIVEN, pages=pages_text().replace("Invoices", "block_type: x").encode())
        assert workflows_under(".") == [WORKFLOW]
        assert "1 passed" in CliRunner().invoke(test.app, [NAME]).stdout
