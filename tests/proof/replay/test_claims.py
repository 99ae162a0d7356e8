"""No verdict claims more than the record shows."""

import json

import pytest

from tests.support.replay import (
    API,
    BOTH_FORMATS,
    NEW_FORMAT_ONLY,
    ORDERS,
    SHIPS_NOTHING,
    changed,
    completed,
    extract,
    extracted,
    get,
    judge,
    lasting,
    name,
    parameter,
    post,
    recorded,
    requested,
    workflow,
)
from tests.support.runs import ran, run_of
from workflow_copilot.proof.report import make_report

HOOK = "https://hooks.example/done"


def with_settings(text, **settings):
    return json.dumps(json.loads(text) | settings, indent=1)


def credential(key, credential_id):
    return {"parameter_type": "credential", "key": key, "credential_id": credential_id}


def code(label, text, *keys):
    return {"block_type": "code", "label": label, "code": text, "parameter_keys": list(keys)}


def wait(seconds):
    return {"block_type": "wait", "label": "pause", "wait_sec": seconds}


def each(reference, *blocks, **fields):
    loop = {"block_type": "for_loop", "label": "each", "loop_variable_reference": reference}
    return {**loop, "loop_blocks": list(blocks), **fields}


# SAME


@pytest.mark.parametrize(("timeout", "verdict"), [(1, "BROKEN"), (44, "BROKEN"), (50, "SAME"), (90, "SAME")])
def test_a_timeout_is_held_to_the_time_that_the_request_took(timeout, verdict):
    run = completed(lasting(45, requested("read", "GET", f"{API}/a")))
    replay = judge(workflow(get("read", "/a", timeout=timeout)), run, workflow(get("read", "/a", timeout=60)))
    assert (name(replay), replay.assumptions) == (verdict, [])
    assert verdict == "SAME" or "it took 45.0 seconds" in replay.reason


def test_with_no_recorded_times_a_shorter_limit_is_an_assumption():
    run, old = completed(requested("read", "GET", f"{API}/a")), workflow(get("read", "/a"))
    for new in (workflow(get("read", "/a", timeout=1)), with_settings(old, max_elapsed_time_minutes=1)):
        replay = judge(new, run, old)
        assert name(replay) == "SAME" and "time limit" in make_report([replay], 1, [], stopped_early=False).summary


def test_the_workflows_time_limit_is_held_to_the_time_that_the_run_would_take():
    def text(minutes, seconds=5, *more):
        return with_settings(workflow(wait(seconds), *more), max_elapsed_time_minutes=minutes)

    slow = get("read", "/a", timeout=900)
    run = lasting(300, completed(ran("pause"), lasting(290, requested("read", "GET", f"{API}/a"))))
    texts = [text(4, 5, slow), text(6, 5, slow), text(10, 400, slow), text(1)]
    assert [name(judge(new, run, text(10, 5, slow))) for new in texts] == ["BROKEN", "SAME", "BROKEN", "CHANGED"]


@pytest.mark.parametrize(
    ("token", "credential_id", "verdict"),
    [
        ("{{shop.password}}", "cred_1", "SAME"),
        ("{{ shop['password'] }}", "cred_2", "UNKNOWN"),
        ("{{ bank.password }}", "cred_1", "CHANGED"),
        ("{{ shop.username }}", "cred_1", "CHANGED"),
        ("{{ shop.password | upper }}", "cred_1", "CHANGED"),
        ("{% set word = bank.password %}{{ word }}", "cred_1", "CHANGED"),
    ],
)
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_secret_goes_by_its_source(method, token, credential_id, verdict):
    def text(token, credential_id):
        request = get("call", "/a", method=method, headers={"Authorization": f"Bearer {token}"})
        logins = [credential("shop", credential_id), credential("bank", "cred_9")]
        return workflow(request | {"parameter_keys": ["shop", "bank"]}, parameters=logins)

    run = completed(requested("call", method, f"{API}/a", headers={"Authorization": "Bearer *****"}))
    replay = judge(text(token, credential_id), run, text("{{ shop.password }}", "cred_1"))
    assert name(replay) == "SAME" if verdict == "SAME" else name(replay) in ("CHANGED", "UNKNOWN")
    assert verdict != "CHANGED" or "headers" in replay.difference


def test_two_secrets_of_one_answer_are_told_apart():
    def text(which):
        enter = post("enter", "/session", secret_response_paths=["access", "refresh"])
        return workflow(enter, post("send", "/out", {"with": f"{{{{ enter_output.body.{which} }}}}"}))

    entered = requested("enter", "POST", f"{API}/session", answer={"access": "*****", "refresh": "*****"})
    run = completed(entered, requested("send", "POST", f"{API}/out", {"with": "*****"}))
    assert [name(judge(text(which) + " ", run, text("access"))) for which in ("access", "refresh")] == [
        "SAME",
        "CHANGED",
    ]


@pytest.mark.parametrize(("status", "verdict"), [("completed", "CHANGED"), ("failed", "SAME")])
def test_a_retry_policy_counts_where_it_would_apply(status, verdict):
    run = completed(requested("pay", "POST", f"{API}/pay"))
    new = workflow(post("pay", "/pay"), retry_policy={"retry_on": [{"status": status}]})
    assert name(judge(new, run, workflow(post("pay", "/pay")))) == verdict


def test_the_last_output_counts_and_with_a_webhook_every_output_and_label():
    def text(first="n = 1", last="m = 2", label="first", **settings):
        return with_settings(workflow(code(label, first), code("last", last)), **settings)

    run = completed(ran("first"), ran("last"))
    edits = [{"first": "n = 5"}, {"label": "early"}, {"last": "m = 1 + 1  # Two"}, {"last": "m = 3"}, {"last": "k = 2"}]
    assert [name(judge(text(**edit), run, text())) for edit in edits] == ["SAME", "SAME", "SAME", "CHANGED", "CHANGED"]
    hook = {"webhook_callback_url": HOOK}
    verdicts = [name(judge(text(**edit, **hook), run, text(**hook))) for edit in edits]
    assert verdicts == ["CHANGED", "CHANGED", "SAME", "CHANGED", "CHANGED"]
    assert judge(text(last="m = 3"), run, text()).difference == 'In "last", output.m was 2 and would be 3.'
    assert judge(text(), run, text(**hook)).difference == "It would no longer call a webhook."


def test_what_follows_a_shorter_wait_is_unknown():
    run, old = completed(ran("pause"), extracted("read", total=3)), workflow(wait(120), extract("read"))
    shorter, none, longer = (workflow(*waits, extract("read")) for waits in ([wait(1)], [], [wait(200)]))
    assert [name(judge(new, run, old)) for new in (shorter, none, longer)] == ["UNKNOWN", "UNKNOWN", "CHANGED"]
    assert judge(shorter, run, old).difference == 'In "pause", wait_sec was 120 and would be 1.'


def test_settings_that_are_spelled_out_or_hidden_are_no_change():
    old = workflow(extract("read"))
    spelled_out = {"mask_secrets": False, "extra_http_headers": {}, "run_with": "agent", "ai_fallback": True}
    as_skyvern_shows = with_settings(old, code_version=2, cdp_connect_headers={"X-Key": "***"}, folder_id="fld_1")
    run = completed(extracted("read"))
    for settings in (spelled_out, {"cdp_connect_headers": {"X-Key": "mine"}}):
        assert name(judge(with_settings(old, **settings), run, as_skyvern_shows)) == "SAME"


# FIXED


@pytest.mark.parametrize("status", [401, 422, 503])
@pytest.mark.parametrize(
    ("block", "verdict", "said"),
    [
        (post("pay", "/pay", {"n": "1"}, headers={"X-Note": "hi"}), "UNKNOWN", "test run"),
        (post("pay", "/pya", {"n": "1"}), "UNKNOWN", "test run"),
        (post("pay", "/pay", {"n": "2"}, continue_on_failure=True), "UNKNOWN", "test run"),
        (post("settle_it_otherwise", "/v2/accounts/settlements", {"all": "of it, at once"}), "UNKNOWN", "test run"),
        (post("pay", "/pay", {"n": "1"}, continue_on_failure=True), "CHANGED", "passed over"),
        (wait(1), "CHANGED", "removed"),
    ],
)
def test_nothing_offline_fixes_a_write_that_was_refused(status, block, verdict, said):
    run = run_of(requested("pay", "POST", f"{API}/pay", {"n": "1"}, status=status))
    replay = judge(workflow(block), run, workflow(post("pay", "/pay", {"n": "1"})))
    assert name(replay) == verdict and said in replay.reason


@pytest.mark.parametrize(
    ("loop", "verdict"),
    [
        (each("rows", post("send", "/out", {"id": "{{ (current_value.a | default(current_value)).id }}"})), "FIXED"),
        (each("rows | selectattr('a') | list", post("send", "/out", {"id": "{{ current_value.a.id }}"})), "CHANGED"),
        (each("rows", post("send", "/out", {"id": "{{ current_value.a.id }}"}), next_loop_on_failure=True), "CHANGED"),
    ],
    ids=["fixed", "filtered out", "passed over"],
)
def test_an_item_that_failed_must_itself_succeed(loop, verdict):
    rows = [parameter("rows", "json")]
    old = workflow(each("rows", post("send", "/out", {"id": "{{ current_value.a.id }}"})), parameters=rows)
    blocks = ran("each", "failed"), requested("send", "POST", f"{API}/out", {"id": "1"}), ran("send", "failed")
    run = run_of(*blocks, inputs_json='{"rows": [{"a": {"id": 1}}, {"id": 2}, {"a": {"id": 3}}]}')
    assert name(judge(workflow(loop, parameters=rows), run, old)) == verdict


@pytest.mark.parametrize(("answer", "verdict"), [({"data": {"orders": [1]}}, "CHANGED"), ({"count": 0}, "FIXED")])
def test_a_loop_over_nothing_is_a_fix_only_if_there_was_nothing(answer, verdict):
    def text(reference, **fields):
        return workflow(get("read", "/a"), each(reference, post("send", "/out"), **fields))

    run = run_of(requested("read", "GET", f"{API}/a", answer=answer), ran("each", "failed"))
    new = text("read_output.body.orders | default([])", complete_if_empty=True)
    assert name(judge(new, run, text("read_output.body.orders"))) == verdict


# UNKNOWN, and what it must not hide

PAGE_CODE = "await page.goto('https://shop.example')\nreturn {'title': await page.title()}"


def shop(*first, path="/orders", reference="orders"):
    ship = post("ship", "/ship", {"id": "{{ current_value }}"})
    return workflow(*first, get("list", path), each(f"list_output.body.{reference}", ship))


def shop_run(*first):
    listed = requested("list", "GET", f"{API}/orders", answer={"orders": ["a"]})
    return completed(*first, listed, ran("each"), requested("ship", "POST", f"{API}/ship", {"id": "a"}))


def navigate(goal):
    return {"block_type": "navigation", "label": "first", "url": API, "navigation_goal": goal}


@pytest.mark.parametrize(
    ("before", "after", "path"),
    [
        ([], [], "/orders?limit=100"),
        ([navigate("Open the shop")], [navigate("Open the shop.")], "/orders"),
        ([code("first", PAGE_CODE)], [code("first", PAGE_CODE.replace("goto", "wait_for_url"))], "/orders"),
        ([code("first", PAGE_CODE)], [code("first", PAGE_CODE.replace("'title'", "'name'"))], "/orders"),
        ([extract("first")], [extract("first", data_schema={"type": "object"})], "/orders"),
        ([], [get("new", "/health")], "/orders"),
        ([], [navigate("Open the shop")], "/orders"),
    ],
)
def test_an_unknown_step_hides_no_sure_break(before, after, path):
    run = shop_run(*(ran("first", output='{"title": "Shop"}') for _ in before))
    assert name(judge(shop(*after, path=path), run, shop(*before))) == "UNKNOWN"
    broken = judge(shop(*after, path=path, reference="data.orders"), run, shop(*before))
    assert (name(broken), broken.failed_block_label) == ("BROKEN", "each") and broken.assumptions


def test_an_unknown_setting_hides_no_sure_break():
    broken = judge(with_settings(shop(reference="data.orders"), proxy_location="NONE"), shop_run(), shop())
    assert name(broken) == "BROKEN" and "proxy_location" in broken.assumptions[-1]


def test_comments_layout_and_renames_in_code_are_no_change():
    def text(source, key="site"):
        return shop(code("first", source, key)).replace(
            '"parameters": []', f'"parameters": [{json.dumps(parameter(key))}]'
        )

    old = text("await page.goto(site)\nreturn {'title': await page.title()}")
    new = text('# Go there.\nawait page.goto( url )\n\nreturn {"title": await page.title()}  # Done', "url")
    run = shop_run(ran("first", output='{"title": "Shop"}'))
    run.inputs_json = '{"site": "https://shop.example"}'
    assert (name(replay := judge(new, run, old)), replay.assumptions) == ("SAME", [])


def test_a_failure_that_depends_on_what_a_changed_step_may_now_return_is_unknown():
    assert name(judge(shop(path="/v2/orders", reference="data.orders"), shop_run(), shop())) == "UNKNOWN"

    def text(*fields):
        schema = {"type": "object", "properties": {field: {"type": "object"} for field in fields}}
        body = {"id": f"{{{{ read_output.extracted_information.{fields[-1]}.id }}}}"}
        return workflow(extract("read", data_schema=schema), post("send", "/out", body))

    run = completed(extracted("read", order={"id": "7"}), requested("send", "POST", f"{API}/out", {"id": "7"}))
    assert name(judge(text("order", "customer"), run, text("order"))) == "UNKNOWN"


# Doing less


def test_a_text_that_ships_nothing_does_less_also_past_an_unknown_step():
    good, _, failed = recorded(ORDERS)
    for text in (SHIPS_NOTHING, changed(SHIPS_NOTHING, {'/orders"': '/orders?limit=100"'})):
        replay = judge(text, good, ORDERS, base=ORDERS)
        assert (name(replay), replay.does_less, replay.already_broken) == ("CHANGED", True, False)
        assert 'leave out 2 executions of "ship"' in replay.reason
    assert judge(SHIPS_NOTHING + "# Later\n", good, ORDERS, base=SHIPS_NOTHING).already_broken
    assert not judge(SHIPS_NOTHING, failed, ORDERS).does_less
    assert not judge(changed(SHIPS_NOTHING, {'/orders"': '/v2/orders"'}), good, ORDERS).does_less


def test_passing_over_a_new_failure_does_less_and_removing_a_block_does_not():
    good = recorded(ORDERS)[0]
    passes_over = changed(NEW_FORMAT_ONLY, {"label: each_order": "label: each_order\n      continue_on_failure: true"})
    replay = judge(passes_over, good, ORDERS)
    assert replay.does_less and "pass over a failure" in replay.reason
    removed = judge(ORDERS.partition("    - block_type: for_loop")[0], good, ORDERS)
    assert (name(removed), removed.does_less) == ("CHANGED", False)


# Words


def test_a_summary_puts_the_worst_first_and_keeps_every_kind_of_assumption():
    good, other, failed = recorded(ORDERS)
    texts = {BOTH_FORMATS: failed, SHIPS_NOTHING: other, NEW_FORMAT_ONLY: good, ORDERS: good}
    report = make_report([judge(text, run, ORDERS) for text, run in texts.items()], 4, [], stopped_early=False)
    assert report.does_less_count == 1 and report.summary.split("; ") == [
        "breaks 1, at each_order",
        "does less in 1 good run, at ship",
        "fixes 1 failed run",
        "1 good run unchanged",
        'for "ship", it is assumed that what it now sends is accepted',
    ]

    def text(path):
        return workflow(*(post(f"b{number}", f"{path}/{number}") for number in range(9)))

    run = completed(*(requested(f"b{number}", "POST", f"{API}/a/{number}") for number in range(9)))
    assert judge(text("/b"), run, text("/a")).assumptions == [
        'For "b0", "b1", "b2" and 6 more, it is assumed that what it now sends is accepted.'
    ]


def test_long_values_are_cut_around_the_place_where_they_differ():
    def text(end):
        return workflow(post("send", "/out", {"note": "Dear customer, " * 400 + end}))

    run = completed(requested("send", "POST", f"{API}/out", {"note": "Dear customer, " * 400 + "pay 10"}))
    was, would_be = judge(text("pay 99"), run, text("pay 10")).difference.split(" and would be ")
    assert was.endswith('pay 10"') and would_be.endswith('pay 99".')


@pytest.mark.parametrize("secret", ["password", "read_output.body.access_token", "login.api_key", "stored_token"])
@pytest.mark.parametrize(
    "respelled",
    ["X | reverse", "X | upper", "X[2:14]", "X | list | join(' ')", "X | replace('', '-')", "{}[X | reverse].a"],
)
@pytest.mark.parametrize("place", ["body", "key", "url", "code"])
def test_a_secret_that_a_template_respells_is_not_in_the_words(secret, respelled, place):
    word = "correcthorsebatterystaple"

    def text(value):
        blocks = {
            "body": post("send", "/out", {"note": value}),
            "key": post("send", "/out", {value: "x"}),
            "url": post("send", f"/{value}"),
            "code": code("send", f"raise Exception('{value}')" if "{" in value else "n = 1"),
        }
        given = [parameter("password"), parameter("login", "json"), parameter("stored_token", default_value=word)]
        return workflow(get("read", "/a"), blocks[place], parameters=given)

    sent = {"body": ("/out", {"note": "none"}), "key": ("/out", {"none": "x"}), "url": ("/none", None)}.get(place)
    last = requested("send", "POST", API + sent[0], sent[1]) if sent else ran("send")
    read = requested("read", "GET", f"{API}/a", answer={"access_token": word})
    run = completed(read, last, inputs_json=json.dumps({"password": word, "login": {"api_key": word}}))
    replay = judge(text("{{ " + respelled.replace("X", secret) + " }}"), run, text("none"))
    assert name(replay) in ("CHANGED", "BROKEN") and replay.block_label == "send"
    letters = "".join(filter(str.isalpha, str(replay).lower()))
    assert "horse" not in letters and "esroh" not in letters


@pytest.mark.parametrize("value", ["current_value.password | reverse", "current_value.password"])
def test_a_secret_that_only_a_loops_list_holds_is_not_in_the_words(value):
    def text(note):
        return workflow(each("every account on the page", post("send", "/out", {"note": note})))

    loop = ran("each", loop_values_json='[{"password": "correcthorsebatterystaple"}]')
    run = completed(loop, requested("send", "POST", f"{API}/out", {"note": "none"}))
    replay = judge(text("{{ " + value + " }}"), run, text("none"))
    assert (name(replay), replay.block_label) == ("CHANGED", "send")
    assert "horse" not in str(replay) and "esroh" not in str(replay)
