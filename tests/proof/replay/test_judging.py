"""The verdict on one run. Those in runs.json are Skyvern's own; the rest are written as it would record them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.replay import (
    API,
    BOTH_FORMATS,
    NEW_FORMAT_ONLY,
    ORDERS,
    SIGNED_IN,
    changed,
    completed,
    extract,
    extracted,
    get,
    judge,
    name,
    parameter,
    post,
    recorded,
    requested,
    workflow,
)
from tests.support.runs import ran, run_of
from workflow_copilot.runs.record import shrink


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        (ORDERS, ["SAME", "SAME", "SAME"]),
        (NEW_FORMAT_ONLY, ["BROKEN", "BROKEN", "FIXED"]),
        (BOTH_FORMATS, ["SAME", "SAME", "FIXED"]),
        (changed(ORDERS, {"list_orders": "fetch", "key: shop": "key: site", "{ shop }": "{ site }"}), ["SAME"] * 3),
        (changed(ORDERS, {"/orders": "/v2/orders"}), ["UNKNOWN"] * 3),
        (changed(ORDERS, {"/ship": "/send"}), ["CHANGED", "CHANGED", "SAME"]),
        ("title: [", ["UNKNOWN"] * 3),
    ],
    ids=["as it is", "new format", "both formats", "renames", "a new read", "another write", "not YAML"],
)
def test_runs_in_two_formats(text, verdicts):
    assert [name(judge(text, run, ORDERS)) for run in recorded(ORDERS)] == verdicts


def test_a_verdict_says_where_and_how_and_what_it_assumed():
    good, _, failed = recorded(ORDERS)
    broken = judge(NEW_FORMAT_ONLY, good, ORDERS)
    assert (broken.block_label, broken.failed_block_label, broken.line) == ("each_order", "each_order", 12)
    assert "a model guess the list" in broken.reason and not broken.already_broken
    assert judge(NEW_FORMAT_ONLY + "# Later\n", good, ORDERS, base=NEW_FORMAT_ONLY).already_broken
    assert judge(BOTH_FORMATS, failed, ORDERS).assumptions == [
        'For "ship", it is assumed that what it now sends is accepted.'
    ]
    difference = judge(changed(ORDERS, {".id }}": ".id | upper }}"}), good, ORDERS).difference
    assert difference == 'In "ship" (pass 0), body.order was "a1" and would be "A1".'


@pytest.mark.parametrize(
    ("replacements", "verdict", "label"),
    [
        ({"title: Ship": "title: Send"}, "SAME", ""),
        ({"list_orders": "fetch", "sign_in": "enter", "login": "account"}, "SAME", ""),
        ({"len(orders)": "len(orders) * 2"}, "CHANGED", "report"),
        ({"== 'gift'": "== 'present'"}, "CHANGED", "ship"),
        ({"failure: true": "failure: false"}, "BROKEN", "ship"),
        ({'"Bearer ': '"Token '}, "CHANGED", "list_orders"),
    ],
)
def test_a_run_with_credentials_code_and_branches(replacements, verdict, label):
    (run,) = recorded(SIGNED_IN)
    assert "*****" in run.blocks[0].output
    replay = judge(changed(SIGNED_IN, replacements), run, SIGNED_IN)
    assert (name(replay), replay.block_label) == (verdict, label)


def test_with_code_switched_off_only_the_same_code_has_a_result():
    (run,) = recorded(SIGNED_IN)
    texts = [SIGNED_IN + "# Later\n", changed(SIGNED_IN, {"len(orders)": "1"})]
    assert [name(judge(text, run, SIGNED_IN, run_code=False)) for text in texts] == ["SAME", "UNKNOWN"]


def spoil(field, value):
    return lambda run: setattr(run, field, value)


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (spoil("engine", "temporal"), 'It ran on "temporal"'),
        (spoil("status", "RUN_STATUS_CANCELLED"), "stopped from outside (cancelled)"),
        (spoil("status", "RUN_STATUS_FAILED"), "it ends as completed, but the run failed"),
        (spoil("inputs_json", '{"shop": "https://other.example"}'), "differs from the recorded one in its url"),
        (spoil("inputs_json", ""), "cut or left out"),
        (lambda run: run.blocks.pop(), 'it goes to "ship" where the record ends'),
        (lambda run: run.blocks.append(run.blocks[-1]), 'it ends where the record goes to "ship"'),
        (lambda run: setattr(run.blocks[2], "output", run.blocks[3].output), "in its body"),
    ],
)
def test_a_run_that_the_simulator_does_not_reproduce_is_unknown(damage, why):
    run = recorded(ORDERS)[0]
    damage(run)
    replay = judge(NEW_FORMAT_ONLY, run, ORDERS)
    assert name(replay) == "UNKNOWN" and why in replay.reason


def test_a_run_of_an_unknown_or_unsound_version_is_unknown():
    run = recorded(ORDERS)[0]
    assert judge(ORDERS, run, None).reason == "The version that ran is not known."
    unsound = workflow({"block_type": "while_loop", "label": "list_orders"})
    assert [name(judge(ORDERS, run, text)) for text in ("", "a: [", unsound)] == ["UNKNOWN"] * 3


def test_a_cut_matters_only_to_what_depends_on_it():
    def text(body):
        return workflow(get("read", "/big"), post("send", "/out", body))

    def run(body):
        big = requested("read", "GET", f"{API}/big", answer={"text": "x" * 9000, "id": "7"})
        return shrink(completed(big, requested("send", "POST", f"{API}/out", body)), 2000)

    uses, ignores = text({"id": "{{ read_output.body.id }}"}), text({"id": "7"})
    assert name(judge(ignores + " ", run({"id": "7"}), ignores)) == "SAME"
    for new, old in ((uses, ignores), (ignores, uses), (uses, uses)):
        replay = judge(new, run({"id": "7"}), old)
        assert name(replay) == "UNKNOWN" and "cut" in replay.reason


def test_a_browser_blocks_result_answers_only_the_same_fields():
    def text(*blocks):
        return workflow(*blocks, post("send", "/out", {"total": f"{{{{ {blocks[-1]['label']}.output.total }}}}"}))

    run = completed(extracted("read", total=3), requested("send", "POST", f"{API}/out", {"total": "3"}))
    pause = {"block_type": "wait", "label": "pause", "wait_sec": 1}
    texts = [text(extract("look", max_retries=0)), text(pause, extract("read")), text(extract("read", "Read the sum"))]
    same, paused, other = (judge(new, run, text(extract("read"))) for new in texts)
    assert [name(same), name(paused), name(other)] == ["SAME", "CHANGED", "UNKNOWN"]
    assert paused.difference == 'It would go to "pause" where the run went to "read". Its requests are the same.'
    assert "no result of it with these fields" in other.reason


def test_the_same_question_on_another_page_gets_that_pages_answer():
    def text(reference):
        inner = [
            {"block_type": "goto_url", "label": "open", "url": API + "/{{ current_value }}"},
            extract("read"),
            post("send", "/out", {"total": "{{ read.output.total }}"}),
        ]
        loop = {"block_type": "for_loop", "label": "each", "loop_variable_reference": reference, "loop_blocks": inner}
        return workflow(loop, parameters=[parameter("pages", "json")])

    blocks = [ran("each")]
    for total in (1, 2):
        blocks += [ran("open"), extracted("read", total=total)]
        blocks += [requested("send", "POST", f"{API}/out", {"total": str(total)})]
    run = completed(*blocks, inputs_json='{"pages": ["a", "b"]}')
    replay = judge(text("pages[1:]"), run, text("pages"))
    assert name(replay) == "CHANGED" and not any("send" in assumption for assumption in replay.assumptions)
    assert replay.difference == f'In "open" (pass 0), url was "{API}/a" and would be "{API}/b".'


def test_a_sign_in_with_another_credential_is_another_question():
    def text(key, credential_id):
        login = {"block_type": "login", "label": "enter", "parameter_keys": [key]}
        return workflow(
            login, parameters=[{"parameter_type": "credential", "key": key, "credential_id": credential_id}]
        )

    run = run_of(ran("enter", "failed", failure_reason="Wrong password"))
    texts = [text("account", "cred_1"), text("login", "cred_2")]
    assert [name(judge(new, run, text("login", "cred_1"))) for new in texts] == ["SAME", "UNKNOWN"]


def test_what_a_model_decided_is_replayed_while_it_is_asked_the_same():
    def text(question="Is there a next page?", path="/next"):
        condition = {"criteria_type": "prompt", "expression": question}
        return workflow(
            {"block_type": "while_loop", "label": "pages", "condition": condition, "loop_blocks": [post("turn", path)]}
        )

    turn = requested("turn", "POST", f"{API}/next")
    judged = ran("skyverns_own", parent_label="pages")
    run = completed(ran("pages"), judged, turn, judged, turn, judged)
    texts = [text() + " ", text(path="/more"), text("Is there more?")]
    assert [name(judge(new, run, text())) for new in texts] == ["SAME", "CHANGED", "UNKNOWN"]


@pytest.mark.parametrize(
    ("blocks", "status", "verdict"),
    [
        ([get("read", "/a"), get("again", "/a")], 200, "CHANGED"),
        ([get("read", "/a", continue_on_failure=True), get("again", "/a")], 503, "UNKNOWN"),
        ([get("read", "/a", headers={"X-Team": "a"})], 401, "UNKNOWN"),
        ([get("read", "/a", headers={"X-Team": "a"})], 503, "CHANGED"),
        ([get("read", "/a", continue_on_failure=True)], 503, "CHANGED"),
    ],
)
def test_a_read_is_not_taken_to_get_a_better_answer(blocks, status, verdict):
    read = requested("read", "GET", f"{API}/a", status=status)
    run = completed(read) if status == 200 else run_of(read)
    assert name(judge(workflow(*blocks), run, workflow(get("read", "/a")))) == verdict


def test_a_longer_timeout_or_a_new_retry_policy_cannot_be_told():
    old = workflow(get("read", "/a"))
    run = run_of(ran("read", "failed", output='{"error": "Timed out", "error_type": "timeout"}'))
    policy = {"retry_on": [{"status": "failed"}]}
    texts = [old + " ", workflow(get("read", "/a", timeout=90)), workflow(get("read", "/a"), retry_policy=policy)]
    assert [name(judge(new, run, old)) for new in texts] == ["SAME", "UNKNOWN", "UNKNOWN"]
    assert name(judge(texts[2] + " ", run, texts[2])) == "SAME"


def test_a_write_that_is_sent_twice_or_an_email_that_differs_is_a_change():
    def mail(subject):
        fields = {"recipients": ["a@shop.example"], "subject": subject, "body": "Hello"}
        return {"block_type": "send_email", "label": "mail", **fields}

    old = workflow(post("pay", "/pay"), mail("Paid"))
    run = completed(requested("pay", "POST", f"{API}/pay"), ran("mail"))
    twice = judge(workflow(post("pay", "/pay"), post("again", "/pay"), mail("Paid")), run, old)
    assert (name(twice), twice.block_label) == ("CHANGED", "again") and "the same" not in twice.difference
    other = judge(workflow(post("pay", "/pay"), mail("Done")), run, old)
    assert (name(other), other.difference) == ("CHANGED", 'In "mail", subject was "Paid" and would be "Done".')


def test_parameters_are_those_of_the_run():
    def text(*parameters):
        return workflow(post("send", "/out", {"n": "{{ n }}"}), parameters=parameters)

    old = text(parameter("n", default_value="x"))
    run = completed(requested("send", "POST", f"{API}/out", {"n": "x"}), inputs_json='{"n": "x"}')
    required = judge(text(parameter("n"), parameter("more", "integer")), run, old)
    assert name(required) == "BROKEN" and 'parameter "more" needs a value' in required.reason
    assert name(judge(text(parameter("n", "integer")), run, old)) == "BROKEN"
    default = judge(text(parameter("n", default_value="y")), run, old)
    assert name(default) == "SAME" and "would not take its new default" in default.assumptions[0]


def test_a_block_that_could_not_render_takes_no_other_passs_answer():
    inner = [get("read", "/{{ current_value.a.b }}", continue_on_failure=True)]
    loop = {"block_type": "for_loop", "label": "each", "loop_over_parameter_key": "rows", "loop_blocks": inner}
    old = workflow(loop, parameters=[parameter("rows", "json")])
    blocks = [ran("each"), ran("read", "failed"), requested("read", "GET", f"{API}/1")]
    assert name(judge(old + " ", completed(*blocks, inputs_json='{"rows": [{}, {"a": {"b": 1}}]}'), old)) == "SAME"


@pytest.mark.parametrize(
    "now", ["{{ read_output.body.access_token }}", "{{ api_key }}", "Bearer q7Zk29xWm4Lp8Rt5Vb1N", "{{ pin | json }}"]
)
@pytest.mark.parametrize("field", ["note", "password"])
def test_no_secret_is_in_the_words(now, field):
    def text(value):
        parameters = [parameter("api_key"), parameter("pin", "integer")]
        return workflow(get("read", "/a"), post("send", "/out", {field: value}), parameters=parameters)

    read = requested("read", "GET", f"{API}/a", answer={"access_token": "plainword"})
    inputs = json.dumps({"api_key": "otherword", "pin": 48213})
    run = completed(read, requested("send", "POST", f"{API}/out", {field: "none"}), inputs_json=inputs)
    replay = judge(text(now), run, text("none"))
    assert name(replay) == "CHANGED" and f"body.{field}" in replay.difference
    assert not any(secret in str(replay) for secret in ("plainword", "otherword", "q7Zk29", "48213"))


JSON = st.recursive(
    st.sampled_from([None, True, 0, 200, 302, -1.5, "", "*****", "x", "\ud83d", "{{ a }}"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "orders", "token"]), inner),
    max_leaves=4,
)
OUTPUT_FIELDS = ["status_code", "body", "headers", "request_method", "request_url", "request_headers", "request_body"]


@settings(max_examples=40)
@given(index=st.integers(0, 11), field=st.sampled_from([None, *OUTPUT_FIELDS]), value=JSON)
def test_whatever_was_recorded_a_text_that_says_the_same_is_same_or_unknown(index, field, value):
    (run,) = recorded(SIGNED_IN)
    block = run.blocks[index]
    block.output = json.dumps({**json.loads(block.output), field: value} if field and index != 3 else value)
    replay = judge(SIGNED_IN + "# Later\n", run, SIGNED_IN)
    assert name(replay) in ("SAME", "UNKNOWN") and "simulator cannot" not in replay.reason
