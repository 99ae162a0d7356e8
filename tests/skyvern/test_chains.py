"""How a timeline and its artifacts become a chain. Nothing that Skyvern did in the browser may be left out silently."""

import pytest

from tests.support.portal import PASSWORD, SITE, RecordedRun, act, document, portal_run
from tests.support.sketch import block, workflow
from workflow_copilot.browser.dom import by_stamp, parse
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.skyvern import chain_steps

FORM = document("""<input id="name"><input id="day" type="date"><button id="go">Go</button><div id="menu">Pick</div>
<select id="size"><option value="s">Small</option><option>Large</option></select>
<input id="agree" type="checkbox"><label id="its_label" for="agree">Agree</label>
<div id="switch" role="switch" aria-checked="true">On</div>""")
DONE = document("<p>Done</p>")
CLICK = act("click", "//button")
OTHER = ("other", "")


def on(name, action_type="click", **fields):
    return act(action_type, f"//*[@id='{name}']", **fields)


def text_of(*labels, with_url=("a",), more=()):
    blocks = [block(label, "navigation", navigation_goal="Go", url=SITE * (label in with_url)) for label in labels]
    return workflow(*blocks, *more)


def done(*actions, answers=()):
    """The kind, the element's id and the value of what one step did."""
    page = RecordedRun().block("a").step(SITE, FORM, *actions, answers=answers).chain(text_of("a")).pages[0]
    root = parse(page.html)
    return [
        OTHER if one.kind == "other" else (one.kind, one.element and by_stamp(root, one.element).get("id"), one.value)
        for one in page.actions
    ]


def outline(run, text):
    """Each page's block, with > if it opened an address, ~ after a gap, ? if missing, and its number of actions."""
    return " ".join(
        f"{'~' * page.follows_gap}{'>' * bool(page.goto)}{page.block}{'?' if page.missing else len(page.actions)}"
        for page in run.chain(text).pages
    )


def test_a_good_run_is_its_pages_with_what_was_done_on_them():
    chain = portal_run("INV-1003").chain()
    assert [(page.block, page.goto, page.url) for page in chain.pages] == [
        ("sign_in", f"{SITE}/login", f"{SITE}/login"),
        ("open_invoice", "", f"{SITE}/invoices"),
        ("read", "", f"{SITE}/invoices/INV-1003"),
    ]
    name, password, click = chain.pages[0].actions
    assert (name.value, chain.secrets[password.value], click.kind) == ("ana", "password", "click")
    assert click.element in chain.pages[0].visible and PASSWORD not in chain.model_dump_json()


FILLED = ("fill", "name", "Ana")


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (on("name", "input_text", text="Ana"), [FILLED]),
        (on("name", "input_text", text="Ana", has_mini_agent=True), [FILLED, OTHER]),
        (on("day", "input_text", text="2026-01-05", has_mini_agent=True), [("fill", "day", "2026-01-05")]),
        (on("day", "input_text", text="5 Jan", has_mini_agent=True), [("fill", "day", "5 Jan"), OTHER]),
        (on("menu", "input_text", text="Ana"), [OTHER]),
        (on("size", "select_option", option={"label": "Small"}, has_mini_agent=True), [("select", "size", "s")]),
        (on("size", "input_text", text="Large"), [("select", "size", "Large")]),
        (on("size", "select_option", option={"label": "Smallish"}), [OTHER]),
        (on("size", "select_option", option={"label": "Large", "value": "s"}), [OTHER]),
        (on("menu", "select_option", option={"label": "Small"}), [OTHER]),
        (on("agree", "select_option"), [("check", "agree", "")]),
        (on("agree", "checkbox", is_checked=False), [("uncheck", "agree", "")]),
        (on("agree"), [("click", "agree", "")]),
        (on("its_label", click_context={"desired_state": True}), [("check", "agree", "")]),
        (on("switch", click_context={"desired_state": False}), [("click", "switch", "")]),
        (on("switch", click_context={"desired_state": True}), [OTHER]),
        (on("go", file_url="https://files.example/a.pdf"), [OTHER]),
        (on("go", download_triggered=True), [("click", "go", ""), OTHER]),
        (on("go", downloaded_files=["a.pdf", "b.pdf"]), [("click", "go", ""), OTHER]),
        (on("go", status="failed"), [OTHER]),
        (on("go", status="pending"), [OTHER]),
        (on("go", status="skipped"), []),
        (on("go", element_id="ZZZZ"), [OTHER]),
        (on("go", skyvern_element_data={"frame": "AAAB"}), [OTHER]),
        (on("go", element_id="A000", skyvern_element_data={"id": "A000", "tagName": "button"}), [OTHER]),
        (on("go", element_id="A003"), [("click", "menu", "")]),
        (act("click"), [OTHER]),
        (act("wait", status="failed"), []),
        *((act(kind), [OTHER]) for kind in ("hover", "scroll", "goto_url", "reload_page", "keypress", "of_next_year")),
    ],
)
def test_an_action_is_understood_or_is_marked_as_other(action, expected):
    assert done(action) == expected


def test_a_click_has_the_name_of_its_download():
    run = RecordedRun().block("a").step(SITE, FORM, on("go", downloaded_files=["a.pdf"]))
    assert [action.download for action in run.chain().pages[0].actions] == ["a.pdf"]


def test_the_models_answers_tell_what_the_timeline_does_not():
    def plan(**press):
        return {"actions": [{"action_type": "INPUT_TEXT"}, {"action_type": "KEYPRESS", **press}]}

    typing = (on("name", "input_text", text="Ana"), act("keypress"))
    assert done(*typing, answers=[plan(key="Enter")]) == [FILLED, ("press", "name", "Enter")]
    assert (
        done(*typing, answers=[plan(key="Tab", repeat=2)]) == done(*typing, answers=[plan(key="7")]) == [FILLED, OTHER]
    )
    opened = [{"actions": []}, {"is_opened_dropdown_menu": True}, {"user_goal_achieved": False}]
    assert done(on("menu"), answers=opened) == [("click", "menu", "")]
    assert done(on("menu"), answers=[*opened, {"id": "B", "action_type": "CLICK"}]) == [("click", "menu", ""), OTHER]


def test_a_stored_credential_and_a_one_time_code_become_tokens():
    payload = {"login": {"username": "placeholder_aB3d_username"}}
    code = on("name", "input_text", text="481516", totp_timing_info={"is_totp_sequence": True})
    run = RecordedRun().block("a", "login", navigation_payload=payload)
    chain = run.step(SITE, FORM, on("name", "input_text", text="placeholder_aB3d_username"), code).chain()
    assert [chain.secrets[action.value] for action in chain.pages[0].actions[:2]] == ["login.username", ""]
    assert all(map(TOKEN.fullmatch, chain.secrets)) and "481516" not in chain.model_dump_json()


def clicking(*labels):
    run = RecordedRun()
    for label in labels:
        run.block(label).step(SITE, FORM, CLICK, act("complete"), after=DONE)
    return run


def test_the_page_after_a_blocks_last_action_is_kept_unless_the_next_block_saw_it():
    assert outline(clicking("a", "b"), text_of("a", "b")) == ">a1 b1 b0"
    assert outline(clicking("a", "b"), text_of("a", "b", with_url="ab")) == ">a1 a0 >b1 b0"
    assert outline(clicking("a", "b"), None) == ">a1 a0 ~b1 b0"
    last = clicking("a").chain().pages[-1]
    assert last.url_is_guess and last.visible is None and "Done" in last.html


def test_each_pass_of_a_loop_is_an_execution():
    pages = clicking("a", "b", "b").chain(text_of("a", "b")).pages
    assert [(page.block, page.execution) for page in pages] == [("a", 0), ("b", 0), ("b", 1), ("b", 1)]


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("code", {"code": "await page.click('a')"}, ">a1 a0 x? ~b1 b0"),
        ("code", {"code": "return 1"}, ">a1 b1 b0"),
        ("navigation", {"engine": "skyvern-3.0"}, ">a1 a0 x? ~b1 b0"),
        ("human_interaction", {}, ">a1 a0 x? ~b1 b0"),
        ("workflow_trigger", {"use_parent_browser_session": True}, ">a1 a0 x? ~b1 b0"),
        ("workflow_trigger", {}, ">a1 b1 b0"),
        ("of_next_year", {}, ">a1 a0 x? ~b1 b0"),
        ("http_request", {}, ">a1 b1 b0"),
        ("goto_url", {"url": SITE}, ">a1 a0 >x0 b1 b0"),
    ],
)
def test_a_block_that_may_have_used_the_browser_with_no_record_is_missing(kind, fields, expected):
    run = clicking("a").block("x", kind, **fields).block("b").step(SITE, FORM, CLICK)
    assert outline(run, text_of("a", "b", more=[block("x", kind, **fields)])) == expected


def test_a_page_that_was_opened_and_never_looked_at_is_missing():
    assert outline(clicking("a").block("x", "goto_url", url=SITE), text_of("a")) == ">a1 a0 >x?"


def test_what_a_cached_script_or_an_earlier_try_did_is_missing():
    run = clicking("a").block("b", script_run={"ai_fallback_triggered": True}).step(SITE, FORM, CLICK)
    assert outline(run, text_of("a", "b")) == ">a1 a0 b? ~b1 b0"
    run = clicking("a", "b")
    run.artifacts.append(run.artifacts[-1] | {"task_id": "tsk_first_try", "step_id": "stp_first_try"})
    assert outline(run, text_of("a", "b")) == ">a1 a0 b? ~b1 b0"


def test_an_expired_page_and_those_beyond_the_limit_are_missing(monkeypatch):
    run, text = clicking("a", "b", "c"), text_of("a", "b", "c")
    monkeypatch.setattr(chain_steps, "MAX_PAGES", 2)
    assert outline(run, text) == ">a1 b1 c?"
    run.artifacts[0]["content"] = ""
    assert outline(run, text) == ">a? ~b1 c?"


@pytest.mark.parametrize(
    ("action", "then", "expected"),
    [("wait", DONE, ">a0"), ("scroll", FORM, ">a0"), ("scroll", DONE, ">a1 a0"), ("hover", FORM, ">a1 a0")],
)
def test_a_step_that_only_waited_or_scrolled_to_no_effect_is_passed_by(action, then, expected):
    run = RecordedRun().block("a").step(SITE, FORM, act(action)).step(SITE, then, act("complete"))
    assert outline(run, text_of("a")) == expected


def test_the_steps_of_a_task_v2_are_the_pages_of_its_block():
    child = {"workflow_run_id": "wr_child"}
    run = RecordedRun().block("goto_url_aB3dE", "goto_url", url=SITE, **child)
    run.block("navigation_xY7zQ", **child).step(SITE, FORM, CLICK)
    run.state = {"output": {"plan_output": {"task_id": "tsk_v2_1", "status": "completed"}}}
    assert outline(run, workflow(block("plan", "task_v2", prompt="Go", url=SITE))) == ">plan1 plan0"
