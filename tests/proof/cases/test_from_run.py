"""Cases with pages from each kind of run, and what they then say of changed code."""

import pytest
import yaml

from tests.support.page_replay import LINES, OPEN, READ, SIGN_IN, as_run, booked, booking, code, text_of
from tests.support.portal import PASSWORD, SITE, RecordedRun, invoice, portal_run
from tests.support.runs import ran
from workflow_copilot.browser.chain import Chain, RecordedPage, Source, pack
from workflow_copilot.browser.tokens import TYPED
from workflow_copilot.proof.cases.from_run import case_with_pages
from workflow_copilot.proof.cases.suite import Item, Suite, run_one
from workflow_copilot.workflow import WorkflowText, apply_edits, parse_edits
from workflow_copilot.workflow.secrets.masking import mask
from workflow_copilot.workflow.simulation.cases.editing import follow_renames

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("browser")]

MODEL_DRIVEN = text_of(SIGN_IN, OPEN, READ, booking("read_output.extracted_information"))
WRONG_COLUMN, STALE = {"#amount": "#tax"}, {'name="Sign in"': 'name="Log in"'}
AS_EXTRACTED = {'return {"amount": await': 'return {"extracted_information": {"amount": await', "()}": "()}}"}


class Written:
    """The case that is written from a run of a text."""

    def __init__(self, that_ran, run, chain, **options):
        self._that_ran = WorkflowText(that_ran)
        self.cases, self._pages = case_with_pages(run, pack(chain), self._that_ran, "it", "it.pages.json", **options)

    def result(self, text):
        text = WorkflowText(text)
        cases = follow_renames(self.cases, self._that_ran.workflow, text.workflow, text.limits)
        return run_one(Suite(text, WorkflowText(cases)), Item(0, self._pages, has_chromium=True))

    def verdicts(self, *texts):
        return " ".join(self.result(text).verdict for text in texts)


def all_code(*changes):
    return [text_of(code(replacements=one), booking("fast_output")) for one in changes]


def code_first(replacements=None):
    edit = {"op": "try_code_first", "first": "sign_in", "last": "read"}
    block = code(replacements=AS_EXTRACTED | (replacements or {}))
    return apply_edits(MODEL_DRIVEN, parse_edits([edit | {"block": block}]))


def test_the_join_after_a_fallback_does_not_take_the_models_result():
    run = portal_run()
    case = Written(MODEL_DRIVEN, as_run(run, booked()), run.chain())
    assert case.verdicts(code_first(), code_first(WRONG_COLUMN), code_first(STALE)) == "passed failed failed"
    case.cases = case.cases.replace("    blocks:\n", "    blocks:\n      fast: {fails: true}\n")
    assert case.verdicts(code_first(STALE)) == "passed"


def test_data_that_no_request_has_is_expected_of_the_code():
    run, other = portal_run(), booking("read_output") | {"body": {"amount": "fixed"}}
    sent = booked()
    sent.output = sent.output.replace("87.00", "fixed")
    case = Written(text_of(SIGN_IN, OPEN, READ, other), as_run(run, sent), run.chain())
    assert case.verdicts(text_of(code(), other), text_of(code(replacements=WRONG_COLUMN), other)) == "passed failed"


@pytest.mark.parametrize(
    ("later", "status"),
    [
        (booked(), "completed"),
        (ran("book", "skipped", block_type="http_request"), "completed"),
        (ran("copilot_stop_1", "cancelled", block_type="terminate"), "cancelled"),
    ],
    ids=["whole", "held back", "stopped"],
)
def test_a_test_run_makes_a_case_for_code(later, status):
    chain = portal_run().chain()
    pages = tuple(page.model_copy(update={"block": "fast", "styles": ""}) for page in chain.pages)
    recorded = RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", output={"amount": "87.00"})
    run = as_run(recorded, later, status=status, copilot_test=True)
    case = Written(*all_code({}), run, chain.model_copy(update={"pages": pages, "source": Source.TEST}))
    assert case.verdicts(*all_code({}, WRONG_COLUMN, STALE)) == "passed failed failed"


def test_code_that_fell_back_must_work_on_the_fallbacks_pages():
    run, broken = portal_run(), code_first(STALE)
    chain, real = run.chain(), as_run(run, booked())
    real.blocks[2].label = "read_by_model"
    real.blocks.insert(3, ran("read", block_type="code", output='{"extracted_information": {"amount": "87.00"}}'))
    real.blocks.insert(0, ran("fast_worked", block_type="conditional", output='{"branch_index": 1}'))
    real.blocks.insert(0, ran("fast", "failed", block_type="code", failure_reason="Timeout"))
    first, *middle, last = chain.pages
    pages = (
        RecordedPage(block="fast", url="", html="", missing="Skyvern keeps no pages of code"),
        first.model_copy(update={"follows_gap": True}),
        *middle,
        last.model_copy(update={"block": "read_by_model"}),
    )
    case = Written(broken, real, chain.model_copy(update={"pages": pages}))
    assert case.verdicts(broken, code_first(), code_first(WRONG_COLUMN)) == "failed passed failed"


def test_the_page_of_a_failure_lets_a_fix_pass_only_as_an_assumption():
    that_ran, fixed = (text_of(code([f'await page.click("{selector}")'])) for selector in ("#pay", "form button"))
    page = RecordedPage(block="fast", url=f"{SITE}/invoices/INV-1002", html=invoice("INV-1002"))
    recorded = RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", status="failed")
    case = Written(that_ran, as_run(recorded, status="failed"), Chain(source=Source.FAILURE, pages=(page,)))
    assert case.verdicts(that_ran, fixed) == "failed passed"
    assert all(words in case.result(fixed).assumption for words in ("only assumed", '"Pay"'))


SIGN_IN_FIRST = 'await page.get_by_role("button", name="Sign in").click()\n'
TIMEOUT = 'Timeout 30000ms exceeded. waiting for locator("#pay")'


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ([SIGN_IN_FIRST, 'await page.get_by_role("button", name="Pay").click()'], "passed"),
        ([SIGN_IN_FIRST, 'button = "form button"\n', "await page.click(button)"], "passed"),
        ([SIGN_IN_FIRST, 'await page.click("#pay-now")'], "failed"),
        ([SIGN_IN_FIRST, 'await page.locator("body *").click()'], "failed"),
        ([SIGN_IN_FIRST, 'button = page.locator("#pay-now")\n', "await button.click()"], "failed"),
        ([SIGN_IN_FIRST, 'await page.click("body *")'], "undecided"),
        ([SIGN_IN_FIRST, 'await page.click("form button")\n', 'await page.click("#confirm")'], "undecided"),
        ([SIGN_IN_FIRST, "title = await page.title()\n", 'await page.click("#pay-now")'], "undecided"),
        ([SIGN_IN_FIRST.replace("Sign in", "Log in"), 'await page.click("#pay")'], "undecided"),
    ],
    ids=["one", "by name", "none", "several", "held", "the first", "a later page", "not tried", "an earlier page"],
)
def test_a_new_selector_passes_only_if_it_finds_one_element_on_the_page_of_the_failure(lines, verdict):
    that_ran = text_of(code([SIGN_IN_FIRST, 'await page.click("#pay")']))
    page = RecordedPage(block="fast", url=f"{SITE}/invoices/INV-1002", html=invoice("INV-1002"))
    run = as_run(
        RecordedRun(number="INV-1002", password=PASSWORD).block("fast", "code", status="failed"), status="failed"
    )
    run.blocks[0].failure_reason = TIMEOUT
    result = Written(that_ran, run, Chain(source=Source.FAILURE, pages=(page,))).result(text_of(code(lines)))
    assert (result.verdict, result.needs_browser) == (verdict, verdict == "undecided"), result


@pytest.mark.parametrize("label", ["sign_in", "open_invoice", "read"])
def test_a_run_with_a_retried_block_passes_as_it_ran(label):
    run = portal_run()
    pages = list(run.chain().pages)
    first = next(index for index, page in enumerate(pages) if page.block == label)
    earlier_try = RecordedPage(block=label, url="", html="", missing="the block was retried")
    pages[first : first + 1] = earlier_try, pages[first].model_copy(update={"follows_gap": True})
    chain, failed = run.chain().model_copy(update={"pages": tuple(pages)}), as_run(run, status="failed")
    failed.blocks[-1].status = failed.status
    again = MODEL_DRIVEN.replace('"blocks":', '"retry_policy": {"retry_on": [{"status": "failed"}]}, "blocks":')
    for text, real in [(MODEL_DRIVEN, as_run(run, booked())), (MODEL_DRIVEN, failed), (again, failed)]:
        assert Written(text, real, chain, as_it_ran=True).verdicts(text) == "passed"


def test_a_password_that_is_written_in_the_code_is_assumed_to_be_the_runs():
    run = portal_run()
    chain = run.chain()
    chain = chain.model_copy(update={"secrets": dict.fromkeys(chain.secrets, f"{TYPED}.0")})
    case = Written(MODEL_DRIVEN, as_run(run, booked()), chain)
    (text,) = all_code({"fill(password)": f'fill("{PASSWORD}")'})
    for one in (text, mask(text)):
        result = case.result(one)
        assert result.verdict == "passed" and "is the one that the run typed" in result.assumption


def test_a_credential_follows_its_rename():
    def with_login(text, key):
        data = yaml.safe_load(text)
        data["workflow_definition"]["parameters"].append(
            {"key": key, "parameter_type": "credential", "credential_id": "cred_1"}
        )
        return yaml.safe_dump(data)

    def typing(key, field):
        block = code(LINES, {"fill(password)": f"fill({key}.{field})"}, parameter_keys=["number", key])
        return with_login(text_of(block, booking("fast_output")), key)

    run = portal_run()
    chain = run.chain()
    chain = chain.model_copy(update={"secrets": dict.fromkeys(chain.secrets, "login.password")})
    case = Written(with_login(MODEL_DRIVEN, "login"), as_run(run, booked()), chain)
    assert case.verdicts(typing("login", "password"), typing("account", "password")) == "passed passed"
    assert case.verdicts(typing("login", "username")) != "passed"
