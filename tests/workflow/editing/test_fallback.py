"""`try_code_first` keeps the old blocks as the code's fallback. The simulator runs what it builds."""

import pytest

from tests.support.sketch import block, findings, fork, loop, workflow
from workflow_copilot.workflow import EditError, apply_edits, parse_edits, read_workflow
from workflow_copilot.workflow.model.fallbacks import fallbacks
from workflow_copilot.workflow.simulation.dry_run import dry_run

SITE = "https://portal.example/"
OPEN = block("open", "navigation", url=SITE, navigation_goal="Open the invoice")
READ = block("read", "extraction", data_extraction_goal="Read it", data_schema={"properties": {"total": {}}})
POST = block(
    "post", "http_request", method="POST", url=SITE, body={"n": "{{ read_output.extracted_information.total }}"}
)
CODE = {"label": "fast", "code": 'return {"extracted_information": {"total": await page.inner_text("#total")}}'}
BY_MODEL = 'read_by_model: {output: {extracted_information: {total: it\'s "2"}}}'
WORKS = "fast: {output: {extracted_information: {total: '1'}}}"


def with_code(text, first="open", last="read", code=CODE):
    return apply_edits(text, parse_edits([{"op": "try_code_first", "block": code, "first": first, "last": last}]))


def simulated(text, *results):
    return dry_run(text, {}, {}, "blocks:\n" + "".join(f"  {result}\n" for result in results)).simulation


@pytest.mark.parametrize(
    "text",
    [
        workflow(OPEN, READ, POST),
        workflow(block("first"), OPEN, READ, POST, block("tidy"), last="tidy"),
        workflow(loop("each", "[1]", OPEN, READ, POST)),
        workflow(
            fork("c", "{{ true }}", "open", "stop", next_block_label="post"),
            OPEN | {"next_block_label": "read"},
            READ,
            block("stop", "terminate", reason="No"),
            POST,
        ),
    ],
)
@pytest.mark.parametrize(
    ("code", "total"),
    [
        (WORKS, "1"),
        ("fast: {fails: no such element}", 'it\'s "2"'),
        ("fast: {fails: Timeout 5000ms exceeded}", 'it\'s "2"'),
    ],
)
def test_later_blocks_get_the_data_of_whichever_ran(text, code, total):
    edited = with_code(text)
    assert not findings(edited)
    assert [block.label for block in fallbacks(read_workflow(edited))] == ["open", "read_by_model"]
    simulation = simulated(edited, code, BY_MODEL)
    assert [request.body for request in simulation.requests] == [{"n": total}]
    assert ("open" in simulation.path) == (code != WORKS)


def test_a_case_from_before_the_code_still_tests_the_old_blocks():
    edited = with_code(workflow(OPEN, READ, POST))
    simulation = simulated(edited, "read: {output: {extracted_information: {total: 5}}}")
    assert (simulation.outcome.value, [request.body for request in simulation.requests]) == ("completed", [{"n": "5"}])
    assert simulated(edited, "open: {fails: no invoice}").outcome.value == "failed"


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        (workflow(OPEN), []),
        (workflow(OPEN, block("end")), ["end"]),
        (workflow(loop("each", "[1]", OPEN), block("end")), ["end"]),
        (
            workflow(
                loop("each", "[1]", fork("c", "{{ true }}", "open", "end", next_block_label="end"), OPEN, block("end"))
            ),
            ["end"],
        ),
    ],
)
def test_blocks_that_extract_nothing_need_no_join(text, rest):
    edited = with_code(text, last="")
    assert not findings(edited)
    for result, between in ((WORKS, []), ("fast: {fails: no such element}", ["open"])):
        path = simulated(edited, result).path
        assert path[path.index("fast") :] == ["fast", "fast_worked", *between, *rest]


@pytest.mark.parametrize(
    ("blocks", "edit", "problem"),
    [
        ((OPEN, READ), {"first": "read"}, "has no url"),
        ((OPEN, POST, READ), {}, '"post" is no browser block'),
        ((READ, OPEN), {}, '"read" does not follow "open"'),
        ((fork("c", "{{ true }}", "open", "read"), OPEN | {"next_block_label": "read"}, READ), {}, "other blocks lead"),
        ((OPEN, READ), {"code": CODE | {"label": "open"}}, "is taken"),
        ((OPEN, READ), {"code": block("fast")}, "must be a code block"),
    ],
)
def test_what_cannot_have_a_fallback_is_refused(blocks, edit, problem):
    with pytest.raises(EditError, match=problem):
        with_code(workflow(*blocks), **edit)
