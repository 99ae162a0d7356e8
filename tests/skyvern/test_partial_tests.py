"""A scratch copy sends no write that was not asked for, and goes no further than it may. The simulator runs each."""

import json
import random

import pytest

from tests.support import sound_workflows
from tests.support.sketch import block, fork, loop, wired, workflow
from workflow_copilot.skyvern.documents import Unsendable
from workflow_copilot.skyvern.partial_tests import Reach, Stop, restrict
from workflow_copilot.workflow import check, load, read_workflow
from workflow_copilot.workflow.model.blocks.effects import writes
from workflow_copilot.workflow.simulation.cases.case import Case, simulate_case

API = "https://api.example"
ANSWER = "{{ post_output.body.id }}"


def get(label, path="", **fields):
    return block(label, "http_request", url=f"{API}/{path}", **fields)


POST = get("post", method="POST")


def restricted(text, **reach):
    document = json.loads(json.dumps(load(text)))
    return document, restrict(document, Reach(**reach))


def really_run(text, **reach):
    """The labels of the draft's blocks that its copy runs as they are written, and the stop at which it ends."""
    document, plan = restricted(text, **reach)
    path = simulate_case(read_workflow(json.dumps(document)), Case(), optimistic=True).path
    ran = [label for label in path if label not in plan.stand_ins and label not in plan.stops]
    return " ".join(ran), next((plan.stops[label] for label in path if label in plan.stops), None)


@pytest.mark.parametrize(
    ("method", "is_sent"),
    [("GET", True), ("head", True), (None, True), ("POST", False), ("delete", False), ("{{ how }}", False)],
)
def test_only_a_request_that_is_sure_to_read_is_sent(method, is_sent):
    assert bool(really_run(workflow(get("call", **({"method": method} if method else {}))))[0]) == is_sent


def test_every_type_that_writes_is_held_back_and_no_copy_gains_an_error():
    rng, held = random.Random(0), set()
    for _ in range(60):
        draft = read_workflow(text := json.dumps(sound_workflows.workflow(rng, 12)))
        document, plan = restricted(text, stop_after=rng.choice(["", *draft.by_label]))
        copy = read_workflow(json.dumps(document))
        assert not list(filter(writes, copy.blocks)) and draft.by_label.keys() <= copy.by_label.keys()
        assert not [
            error
            for error in check(json.dumps(document, ensure_ascii=False)).errors
            if error.block_label not in plan.stand_ins
        ]
        held |= {draft.by_label[label].type for label in plan.held}
    assert held == {
        *("http_request", "send_email", "human_interaction", "google_sheets_write", "workflow_trigger"),
        *("file_upload", "upload_to_s3", "file_download"),
    }


def test_a_download_runs_without_its_upload():
    download = block("save", "file_download", url=API, navigation_goal="Download it", download_target="s3")
    document, plan = restricted(workflow(download))
    assert document["workflow_definition"]["blocks"] == [download | {"download_target": "website"}]
    assert plan.held == {"save"}


def test_only_the_writes_that_are_named_are_sent():
    text = workflow(POST, get("read", ANSWER), get("other", method="PUT"))
    assert really_run(text, send=["post"]) == ("post read", None)
    assert really_run(text, send=["*"]) == ("post read other", None)


CONTEXT = {"parameter_type": "context", "key": "body", "source_parameter_key": "post_output"}


@pytest.mark.parametrize(
    "reader",
    [
        get("read", ANSWER),
        get("read", "{{ post.body.id }}"),
        get("read", "{{ body }}"),
        get("read", "{{ workflow_run_outputs | length }}"),
        get("read", "{{ each_output[0][0].output_value.body }}"),
        block("read", "code", code="return post_output", parameter_keys=["post_output"]),
    ],
)
def test_what_needs_an_answer_is_skipped_with_all_that_needs_it_in_turn(reader):
    blocks = loop("each", "[1]", POST), reader, get("then", "{{ read_output }}"), get("end")
    assert really_run(workflow(*blocks, parameters=[CONTEXT])) == ("each end", None)


@pytest.mark.parametrize(
    "reader",
    [
        block("read", "goto_url", url=f"{API}/{ANSWER}"),
        block("read", "code", code="await page.goto(post_output['url'])", parameter_keys=["post_output"]),
        block("read", "terminate", reason=ANSWER),
        block("read", "code", code="if post_output['body']: raise Exception('Paid')", parameter_keys=["post_output"]),
        block("read", "human_interaction", recipients=["ann@mail.example"], instructions=ANSWER),
        loop("read", "post_output.body.rows", get("inner")),
        fork("read", "{{ post_output.status_code == 200 }}", "end", "end"),
    ],
)
def test_the_test_stops_where_the_page_or_the_way_needs_an_answer(reader):
    link = {"next_block_label": "read"} if "branch_conditions" in reader else {}
    assert really_run(workflow(POST | link, reader, get("end")), send=["read"]) == (
        "",
        Stop(before="read", needs="post"),
    )


def test_nothing_runs_behind_an_approval_that_was_not_asked_for():
    approval = block("ask", "human_interaction", recipients=["ann@mail.example"])
    assert really_run(workflow(get("a"), approval, get("pay"))) == ("a", Stop(after="ask", needs="ask"))


def test_a_finally_block_that_needs_an_answer_is_skipped():
    tidy = block("tidy", "goto_url", url=f"{API}/{ANSWER}")
    assert really_run(workflow(POST, get("b"), tidy, last="tidy")) == ("b", None)


OVER = {"next_loop_on_failure": True, "continue_on_failure": True}
LOOPS = workflow(get("a"), loop("out", "[1, 2]", loop("in", "[1, 2]", get("b"), **OVER), get("c"), **OVER), get("d"))
IN_A_LOOP = workflow(
    loop("each", "[1, 2, 3]", fork("c", "{{ current_index == 1 }}", "a", None), get("a"), next_block_label="z"),
    get("z"),
)


@pytest.mark.parametrize(
    ("text", "label", "ran", "stop"),
    [
        (LOOPS, "a", "a", Stop(after="a")),
        (LOOPS, "b", "a out in b", Stop(after="b")),
        (LOOPS, "in", "a out in b b", Stop(after="in")),
        (LOOPS, "out", "a out in b b c in b b c", Stop(after="out")),
        (LOOPS, "d", "a out in b b c in b b c d", None),
        (IN_A_LOOP, "a", "each c c a", Stop(after="a")),
        (IN_A_LOOP, "c", "each c", Stop(after="c")),
        (wired("b>c a>b c"), "b", "a b", Stop(after="b")),
        (wired("c?a,b>m a b m"), "a", "c a", Stop(after="a")),
        (wired("c?a,b>m a b m"), "b", "c", Stop(before="a")),
        (wired("c?,b>m b m"), "b", "c", Stop(before="m")),
        (wired("c?a,b>m a b m>z z"), "m", "c a m", Stop(after="m")),
        (wired("c?a,b>m a b m"), "c", "c", Stop(after="c")),
        (wired("a>b b f", last="f"), "a", "a", Stop(after="a")),
        (wired("a>b b f", last="f"), "b", "a b", None),
        (wired("a>b b f", last="f"), "f", "a b f", None),
    ],
)
def test_only_what_leads_to_the_named_block_runs(text, label, ran, stop):
    assert really_run(text, stop_after=label) == (ran, stop)


@pytest.mark.parametrize("reach", [{"stop_after": "pots"}, {"send": ["pots"]}])
def test_a_wrong_label_is_refused(reach):
    with pytest.raises(Unsendable, match='no block "pots"; did you mean "post"'):
        restricted(workflow(POST), **reach)
