"""The verdict on changed page code, given one run and its pages."""

import json
import time

import pytest

from tests.support.page_replay import (
    LINES,
    OPEN,
    READ,
    SIGN_IN,
    as_run,
    booked,
    booking,
    code,
    on_pages,
    text_of,
    with_fallback,
)
from tests.support.portal import (
    CODE,
    INVOICES,
    LIST,
    PASSWORD,
    SITE,
    WORKFLOW,
    RecordedRun,
    act,
    document,
    invoice,
    portal_run,
)
from tests.support.replay import changed, judge, name, post, requested
from tests.support.runs import ran
from workflow_copilot.browser.chain import Chain, RecordedPage, Source, pack
from workflow_copilot.browser.tokens import TYPED
from workflow_copilot.proof.pages.judging import judge_each
from workflow_copilot.proof.replay.judging import Candidate
from workflow_copilot.proof.report import make_report
from workflow_copilot.v1.replay_pb2 import PageSource
from workflow_copilot.workflow import WorkflowText

pytestmark = pytest.mark.usefixtures("browser")

WRONG_COLUMN = {"#amount": "#tax"}
WRONG_ROW = {"name=number": 'name="INV-1001"'}
STALE = {'name="Sign in"': 'name="Log in"'}
PAYS = {"return": 'await page.click("form button")\nreturn'}


def words(replay):
    return " ".join([replay.difference, replay.reason, *replay.assumptions])


@pytest.mark.parametrize(
    "blocks",
    [
        [code()],
        [code(LINES[:4], label="enter"), OPEN, READ],
        [SIGN_IN, code(LINES[4:5]), READ],
        [SIGN_IN, OPEN, code(LINES[5:])],
        [code(LINES[:2], label="a"), code(LINES[2:5], label="b"), code(LINES[5:], label="c")],
        [code(replacements={"return {": 'return {"extracted_information": {', "()}": "()}}"})],
    ],
    ids=["all", "the first", "the middle", "the last", "split otherwise", "wrapped"],
)
def test_code_may_stand_in_for_any_of_the_blocks(blocks):
    replay = on_pages(text_of(*blocks), portal_run())
    assert name(replay) == "SAME", words(replay)
    assert replay.pages.block_labels == [block["label"] for block in blocks if block["block_type"] == "code"]
    assert replay.pages.blocks_differ and replay.pages.source == PageSource.PAGE_SOURCE_MODEL
    assert "finds the page as it was" not in words(replay)


def test_a_stale_selector_is_broken_at_its_line():
    text = changed(CODE, STALE)
    replay = on_pages(text, portal_run())
    assert (name(replay), replay.failed_block_label, replay.pages.code_line) == ("BROKEN", "read", 4)
    assert "Log in" in text.splitlines()[replay.pages.line - 1] and replay.pages.url == f"{SITE}/login"
    assert "Sign in" in replay.reason and not replay.pages.block_labels


@pytest.mark.parametrize(
    ("block", "line", "found"),
    [
        (code(replacements=WRONG_ROW), 5, "INV-1001"),
        (code(replacements={'"ana"': '"bob"'}), 4, "bob"),
        (code(replacements=PAYS), 6, "Pay"),
        (code([*LINES[:4], 'return {"amount": "87.00"}']), 0, "INV-1002"),
        (code(replacements=WRONG_COLUMN), 6, 'was "87.00" and would be "0.00"'),
        (code(replacements={'{"amount"': '{"total"'}), 0, "output.amount"),
        (code(replacements={'{"amount"': '{"paid": True, "amount"'}), 0, "output.paid"),
        (code(LINES[:5]), 0, "87.00"),
    ],
    ids=["row", "value", "extra write", "left undone", "column", "other name", "more", "nothing"],
)
def test_code_that_does_something_else_differs(block, line, found):
    replay = on_pages(text_of(block), portal_run())
    assert (name(replay), replay.pages.differs, replay.pages.code_line) == ("CHANGED", True, line), words(replay)
    assert found in words(replay) and PASSWORD not in str(replay)


def test_code_that_depends_on_the_time_of_day_is_unknown():
    by_the_hour = {'"ana"': '"ana" if datetime.datetime.now().hour > 12 else "night"'}
    recorded = portal_run()
    run = as_run(recorded, start_time={"seconds": 1_800_000_000})
    replay = on_pages(text_of(code(replacements=by_the_hour)), recorded, run=run)
    assert name(replay) == "UNKNOWN" and "time of day" in replay.reason, words(replay)


def test_a_later_block_that_would_start_on_another_page_differs():
    replay = on_pages(text_of(code(LINES[:4]), READ), portal_run())
    assert (name(replay), replay.pages.differs, replay.block_label) == ("CHANGED", True, "read")


def test_code_after_a_changed_goal_is_unknown():
    replay = on_pages(text_of(SIGN_IN, OPEN | {"navigation_goal": "Open the orders."}, code(LINES[5:])), portal_run())
    assert (name(replay), replay.block_label, replay.pages.block_labels) == ("UNKNOWN", "open_invoice", [])


def test_a_secret_that_the_code_respells_is_not_shown():
    replay = on_pages(text_of(code(replacements={'fill("ana")': "fill(password[::-1])"})), portal_run())
    assert name(replay) == "CHANGED" and PASSWORD[::-1] not in str(replay) and PASSWORD not in str(replay)


@pytest.mark.parametrize("field", ['get_by_label("Password")', 'locator("input").nth(2)'])
def test_a_password_that_is_written_out_does_not_hide_the_reason(field):
    recorded, that_ran = portal_run(), changed(WORKFLOW, {"{{ password }}": PASSWORD})
    recorded.inputs["password"] = "unused-value"
    chain = recorded.chain(that_ran)
    chain = chain.model_copy(update={"secrets": dict.fromkeys(chain.secrets, f"{TYPED}.0")})
    block = code(replacements={'get_by_label("Password").fill(password)': f'{field}.fill("{PASSWORD}")'} | WRONG_COLUMN)
    replay = on_pages(text_of(block), recorded, that_ran, as_run(recorded, typed_passwords=[PASSWORD]), chain)
    assert 'was "87.00" and would be "0.00"' in replay.difference and PASSWORD not in str(replay)


def test_a_caller_who_may_not_see_secrets_cannot_try_out_passwords():
    recorded = portal_run()
    stored = as_run(recorded, typed_passwords=[PASSWORD]).SerializeToString(), WorkflowText(WORKFLOW)

    def masked(typed):
        candidate = Candidate(WorkflowText(text_of(code(replacements={"(password)": f"({typed})"}))), None, True, True)
        return name(*judge_each(candidate, [(stored, pack(recorded.chain()))], time.monotonic() + 60))

    assert masked("password") == "SAME"
    assert masked(repr(PASSWORD)) == masked("'another'") == "CHANGED"


def test_the_base_is_judged_on_the_pages_too():
    broken, wrong = (text_of(code(replacements=one)) for one in (STALE, WRONG_COLUMN))
    retitled = [changed(text, {"Read an invoice": "Invoices"}) for text in (broken, wrong)]
    assert on_pages(retitled[0], portal_run(), base=broken).already_broken
    assert on_pages(retitled[1], portal_run(), base=wrong).already_broken
    assert not on_pages(text_of(code(replacements=WRONG_ROW)), portal_run(), base=wrong).already_broken
    assert not on_pages(broken, portal_run(), base=text_of(code())).already_broken


# What is sent on

BOOKS = text_of(SIGN_IN, OPEN, READ, booking("read_output.extracted_information"))


def on_a_booking(*blocks, **settings):
    recorded = portal_run()
    return on_pages(text_of(*blocks, **settings), recorded, BOOKS, as_run(recorded, booked()))


def test_data_that_is_sent_on_may_have_any_shape_on_the_way():
    block = code(replacements={'{"amount"': '{"id": 7, "sum"'})
    assert name(on_a_booking(block, booking("fast_output") | {"body": {"amount": "{{ fast_output.sum }}"}})) == "SAME"


def test_a_wrong_column_is_traced_from_the_request_to_its_line():
    replay = on_a_booking(code(replacements=WRONG_COLUMN), booking("fast_output"))
    assert replay.difference == 'In "book", body.amount was "87.00" and would be "0.00".'
    assert (replay.block_label, replay.pages.code_line, replay.pages.url) == ("fast", 6, f"{SITE}/invoices/INV-1002")


def test_a_request_that_now_comes_before_the_work_on_the_site_differs():
    replay = on_a_booking(booking("x") | {"body": {"amount": "87.00"}}, code())
    assert name(replay) == "CHANGED" and "another point" in replay.difference


def test_with_a_webhook_other_blocks_are_a_change_but_not_a_fault():
    hook = {"webhook_callback_url": "https://hooks.example/done"}
    right, wrong = (
        on_pages(text_of(code(replacements=one), **hook), portal_run(), text_of(SIGN_IN, OPEN, READ, **hook))
        for one in ({}, WRONG_COLUMN)
    )
    assert (name(right), right.pages.differs) == ("CHANGED", False) and "webhook" in right.difference
    assert wrong.pages.differs


def test_an_extraction_that_found_nothing_is_data_too():
    recorded = portal_run()
    recorded.timeline[0]["block"]["output"]["extracted_information"] = None
    assert on_pages(text_of(code()), recorded).pages.differs
    assert name(on_pages(text_of(code([*LINES[:5], "return None"])), recorded)) == "SAME"


@pytest.mark.parametrize(("link", "verdict"), [("PDF", "SAME"), ("Terms", "CHANGED")])
def test_a_file_that_is_sent_on_must_be_the_one_that_the_run_downloaded(link, verdict):
    url, recorded = "file:///downloads/invoice.pdf", RecordedRun(number="INV-1002", password=PASSWORD)
    files = {"downloaded_files": [{"url": url, "filename": "invoice.pdf"}], "downloaded_file_urls": [url]}
    page = document('<a href="/invoice.pdf">PDF</a> <a href="/terms.pdf">Terms</a>')
    click = act("click", "//a[.='PDF']", download=True, downloaded_files=["invoice.pdf"])
    recorded.block("get", "file_download", output={"status": "completed"} | files).step(SITE + "/", page, click)
    get = {"block_type": "file_download", "label": "get", "url": SITE + "/", "navigation_goal": "Download the PDF."}
    send = post("send", "/files", {"file": "{{ get_output.downloaded_file_urls[0] }}"})
    run = as_run(recorded, requested("send", "POST", "https://api.example/files", {"file": url}))
    block = code([f'await page.goto("{SITE}/")\nawait click_and_claim_download(page, "text={link}")'], label="get")
    replay = on_pages(text_of(block, send), recorded, text_of(get, send), run)
    assert name(replay) == verdict, words(replay)
    assert ("name of a downloaded file" in words(replay)) == (verdict == "SAME")


def with_a_last_block(block, **fields):
    recorded = portal_run().block(block["label"], block["block_type"], output={"status": "completed"}, **fields)
    return recorded.step(f"{SITE}/invoices/INV-1002", invoice("INV-1002"), act("complete")), text_of(
        SIGN_IN, OPEN, READ, block
    )


def test_a_validation_that_is_dropped_is_a_change():
    recorded, that_ran = with_a_last_block({"block_type": "validation", "label": "check", "complete_criterion": "Paid"})
    replay = on_pages(text_of(code()), recorded, that_ran)
    assert name(replay) == "CHANGED" and 'check of "check"' in replay.difference


def test_data_that_was_read_before_the_last_block_counts():
    recorded, that_ran = with_a_last_block({"block_type": "navigation", "label": "idle", "navigation_goal": "Stay."})
    assert name(on_pages(text_of(code()), recorded, that_ran)) == "SAME"
    assert on_pages(text_of(code(replacements=WRONG_COLUMN)), recorded, that_ran).pages.differs


# Loops


def loop(*blocks):
    over = {"block_type": "for_loop", "label": "each", "loop_variable_reference": "{{ number.split() }}"}
    return over | {"loop_blocks": list(blocks)}


def in_a_loop(*blocks):
    numbers, done = ["INV-1001", "INV-1003"], {"status": "completed"}
    recorded = RecordedRun(number=" ".join(numbers), password=PASSWORD)
    for number in numbers:
        recorded.block("open_invoice", output=done, url=f"{SITE}/invoices")
        recorded.step(f"{SITE}/invoices", LIST, act("click", f"//a[.='{number}']"), after=invoice(number))
        recorded.block("read", "extraction", output=done | {"extracted_information": {"amount": INVOICES[number]}})
        recorded.step(f"{SITE}/invoices/{number}", invoice(number), act("extract"))
    that_ran = text_of(loop(OPEN | {"url": f"{SITE}/invoices", "navigation_goal": "Open {{ current_value }}."}, READ))
    run = as_run(recorded, before=[ran("each", block_type="for_loop", loop_values_json=json.dumps(numbers))])
    return on_pages(text_of(*blocks), recorded, that_ran, run)


ONE = [f'await page.goto("{SITE}/invoices")\n', 'await page.get_by_role("link", name=one).click()\n']
EACH_PASS = ['one = "{{ current_value }}"\n', *ONE, LINES[5]]
ALL_AT_ONCE = ["found = []\nfor one in number.split():\n", *(f"    {line}" for line in ONE)]
ALL_AT_ONCE += ['    found.append({"amount": await page.text_content("#amount")})\nreturn found\n']


def test_code_may_stand_in_within_a_loop_or_for_all_of_it():
    assert name(in_a_loop(loop(code(EACH_PASS)))) == name(in_a_loop(code(ALL_AT_ONCE))) == "SAME"


@pytest.mark.parametrize(
    "block",
    [
        loop(code(EACH_PASS, WRONG_COLUMN)),
        loop(code(EACH_PASS, {"{{ current_value }}": "INV-1001"})),
        code(ALL_AT_ONCE, {"return found": "return found[:1]"}),
        code(ALL_AT_ONCE, {"split()": "split()[:1]"}),
    ],
)
def test_each_pass_of_a_loop_counts(block):
    assert in_a_loop(block).pages.differs


# Fallbacks and failures


def test_a_fallback_that_is_not_needed_is_no_loss():
    assert name(on_pages(with_fallback(code()), portal_run())) == "SAME"


def test_without_pages_a_fallback_is_not_taken_for_a_skipped_write():
    text = changed(with_fallback(code()), {"not (fast_output | default(none))": "number == ''"})
    replay = judge(text, as_run(portal_run()), text_of(SIGN_IN, OPEN, READ))
    assert (name(replay), replay.needs_pages, replay.recorded_as_code) == ("UNKNOWN", True, False)


def test_code_whose_failure_the_fallback_catches_does_less():
    replay = on_pages(with_fallback(code(replacements=STALE)), portal_run())
    assert (name(replay), replay.does_less, replay.pages.code_line) == ("CHANGED", True, 4)
    assert "pass over a failure" in replay.reason and not replay.pages.block_labels


def after_falling_back(block):
    recorded, that_ran = portal_run(), with_fallback(code(replacements=STALE))
    before = [ran("fast", "failed", block_type="code"), ran("choose", block_type="conditional")]
    run = as_run(recorded, ran("result", block_type="code", output='{"amount": "87.00"}'), before=before)
    first, *rest = (chain := recorded.chain()).pages
    gap = RecordedPage(block="fast", url="", html="", missing="Skyvern keeps no pages of a code block")
    chain = chain.model_copy(update={"pages": (gap, first.model_copy(update={"follows_gap": True}), *rest)})
    return on_pages(with_fallback(block), recorded, that_ran, run, chain)


def test_a_fix_is_proven_on_the_pages_that_the_fallback_recorded():
    assert name(after_falling_back(code())) == "FIXED"
    assert after_falling_back(code(replacements={'name="Sign in"': 'name="Enter"'})).does_less
    assert after_falling_back(code(replacements=WRONG_COLUMN)).pages.differs


@pytest.mark.parametrize("lines", [LINES[:4], LINES])
def test_the_pages_of_a_failed_run_prove_no_fix(lines):
    recorded = portal_run()
    del recorded.timeline[:2]
    recorded.block("open_invoice", status="failed").step(f"{SITE}/invoices", LIST, act("terminate"))
    replay = on_pages(text_of(code(lines)), recorded, run=as_run(recorded, status="failed"))
    assert (name(replay), replay.pages.differs, replay.pages.block_labels) == ("UNKNOWN", False, [])


@pytest.mark.parametrize(
    ("selectors", "tally"),
    [
        (["form button"], "the changed selector finds exactly one element"),
        (["#no-such-button"], "the changed selector finds nothing"),
        (["dd"], "the changed selector finds 2 elements"),
        (["#no-such-button", "form button"], "1 of 2 changed selectors finds exactly one element"),
    ],
)
def test_the_page_of_a_failure_shows_only_what_a_changed_selector_finds(selectors, tally):
    that_ran, text = (
        text_of(code([f'await page.click("{selector}")\n' for selector in ("h1", *middle, "#on-the-next-page")]))
        for middle in (["#pay"], selectors)
    )
    page = RecordedPage(block="fast", url=f"{SITE}/invoices/INV-1002", html=invoice("INV-1002"))
    recorded = RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", status="failed")
    chain = Chain(source=Source.FAILURE, pages=(page,))
    replay = on_pages(text, recorded, that_ran, as_run(recorded, status="failed"), chain)
    assert (name(replay), replay.pages.source) == ("UNKNOWN", PageSource.PAGE_SOURCE_FAILURE)
    assert "Only a test run" in replay.reason and not replay.pages.block_labels
    assert ("Pay" in replay.reason) == ("form button" in selectors) and "next-page" not in replay.reason
    assert replay.pages.code_line == 1 + len(selectors)
    assert make_report([replay], 1, [], stopped_early=False).summary.endswith(f"where the run failed, {tally}")


# Test runs


def on_a_test(blocks, *later, status="completed"):
    chain = portal_run().chain()
    pages = tuple(page.model_copy(update={"block": "fast", "styles": ""}) for page in chain.pages)
    chain = chain.model_copy(update={"pages": pages, "source": Source.TEST})
    recorded = RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", output={"amount": "87.00"})
    run = as_run(recorded, *later, status=status, copilot_test=True)
    return on_pages(text_of(*blocks), recorded, text_of(code(), booking("fast_output")), run, chain)


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (booked(), "completed"),
        (ran("book", "skipped", block_type="http_request"), "completed"),
        (ran("copilot_stop_1", "cancelled", block_type="terminate"), "cancelled"),
    ],
    ids=["whole", "held back", "stopped"],
)
def test_a_change_to_code_is_judged_on_the_pages_of_its_test(later, status):
    changes = [{'get_by_label("User name")': 'locator("#user")'}, WRONG_COLUMN, STALE]
    same, wrong, stale = (
        on_a_test([code(replacements=one), booking("fast_output")], later, status=status) for one in changes
    )
    assert [name(same), name(wrong), name(stale)] == ["SAME", "CHANGED", "BROKEN"], words(same)
    assert not same.pages.blocks_differ and ("where the test stopped" in words(same)) == (status == "cancelled")


def test_another_change_to_the_block_is_not_held_against_its_code():
    block = code(replacements={"text_content": "inner_text"}, error_code_mapping={"NONE": "There is no invoice."})
    replay = on_a_test([block, booking("fast_output")], booked())
    assert (name(replay), replay.pages.differs, replay.pages.block_labels) == ("CHANGED", False, ["fast"])
