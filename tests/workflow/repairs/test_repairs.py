import json

import pytest

from tests.support.sketch import block, fork, loop, parameter, sketch_of, wired, workflow
from workflow_copilot.workflow import Form, Limits, RepairMode, check, convert, load, repair

HEAD = "title: t\nworkflow_definition:\n  parameters: []\n  blocks:\n"
GOAL = HEAD + "    - block_type: navigation  # first\n      label: a\n      navigation_goal: "


@pytest.mark.parametrize(
    ("broken", "repaired"),
    [
        ("a b c", "a>b b>c c"),
        ("a>b b c>d d", "a>b b>c c>d d"),
        ("c b>c a>b", "a>b b>c c"),
        ("submit login>submit report", "submit>report login>submit report"),
        ("a>a", "a"),
        ("a>b b>c c>b d", "a>b b>c c>d d"),
        ("start>Log-In log_in", "start>log_in log_in"),
        ("start>fetch_output fetch", "start>fetch fetch"),
        ("start>donwload download>None", "start>download download"),
        ("start>submot_form submit_form>pprove approve", "start>submit_form submit_form>approve approve"),
        ("start>gte_rows get_rows>sendmial send_mail", "start>get_rows get_rows>send_mail send_mail"),
        ("a c?x,y>m x y m z", "a>c c?x,y>m x y m>z z"),
        ("c?x,y x>m y>m m z", "c?x,y x>m y>m m>z z"),
        ("c?x,y>finsh x y finish", "c?x,y>finish x y finish"),
        ("c?x,y>m x>x y m", "c?x,y>m x y m"),
        ("a>c c?x,y>m x y m>a", "a>c c?x,y>m x y m"),
        ("c?,>m m", "c?m,m>m m"),
    ],
)
def test_safe_repair_of_links(broken, repaired):
    result = repair(wired(broken))
    assert (sketch_of(result.text), result.valid) == (repaired, True)


@pytest.mark.parametrize(
    ("broken", "guessed"),
    [
        ("step_1>step_2 step_3", "step_1>step_3 step_3"),
        ("start>plan_a plan_b", "start>plan_b plan_b"),
        ("start>unlock lock", "start>lock lock"),
        ("start>sand send sane", "start>send send>sane sane"),
        ("a>c b c", "a>b b>c c"),
        ("a>c c b>c", "a>b b>c c"),
        ("c?x,y>m x x2 y m", "c?x,y>m x>x2 x2>m y m"),
        ("c?x,y x>m x2 y>m m", "c?x,y x>x2 x2>m y>m m"),
        ("c?,y y z", "c?z,y y z"),
        ("c?x,y x>c y", "c?x,y x y"),
        ("login>fetch fetch>logn", "login>fetch fetch"),
    ],
)
def test_only_best_effort_chooses_between_readings(broken, guessed):
    text = wired(broken)
    assert repair(text).text == text
    result = repair(text, RepairMode.BEST_EFFORT)
    assert (sketch_of(result.text), result.valid, result.repairs[0].guessed) == (guessed, True, True)


@pytest.mark.parametrize(
    "labels",
    [
        "deactivate_user reactivate_user", "sign_in sign_up", "end send", "buy_btc buy_eth", "logon logoff",
        "set_min_price set_max_price", "getAddress setAddress", "ship_to_us ship_to_uk", "report_jan report_jun",
    ],
)  # fmt: skip
def test_another_word_is_not_a_slip(labels):
    assert [error.rule for error in repair(wired(f"start>{labels}")).errors] == ["unknown-target"]


def test_the_finally_block_stays_out_of_the_chain():
    assert sketch_of(repair(wired("a z b", last="z")).text) == "a>b z b"
    assert sketch_of(repair(wired("z>a a>b b", last="z")).text) == "z a>b b"
    assert sketch_of(repair(wired("b z a>b", last="z")).text) == "a>b z b"
    assert not repair(wired("a>z b z", last="z")).valid
    assert sketch_of(repair(wired("a>z z>b b", last="z"), RepairMode.BEST_EFFORT).text) == "a>b z b"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Step 1: open it. Step 2: close it", "Step 1: open it. Step 2: close it"),
        ("Do this:", "Do this:"),
        ("{{ current_date }} is today  # why", "{{ current_date }} is today"),
        ("{% if 1 %}a{% endif %}", "{% if 1 %}a{% endif %}"),
        ("Open it,\n        then enter: 5", "Open it, then enter: 5"),
        ("Note: order #42", "Note: order #42"),
        ('"Save" or "Cancel"', '"Save" or "Cancel"'),
        ('"Click "Save" now"', 'Click "Save" now'),
        ("'It's here'", "It's here"),
        ('"Open C:\\Users\\me"', "Open C:\\Users\\me"),
        ('"Open C:\\temp\\new\\docs"', "Open C:\\temp\\new\\docs"),
        ('"One\\nIt\\\'s done"', "One\nIt's done"),
        ("'It\\'s done'", "It's done"),
        ('"Smile \\ud83d\\ude00"', "Smile 😀"),
        ("Go on\t# why", "Go on"),
        ('"Go\t#1" \t# why', "Go\t#1"),
        ("Fill in the form.\n        Name: Ana", "Fill in the form. Name: Ana"),
        ("@ana gets it", "@ana gets it"),
        ("*Always* confirm", "*Always* confirm"),
        ("[Urgent] pay it", "[Urgent] pay it"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_value_that_cannot_be_read_is_quoted(written, meant, newline):
    result = repair(f"{GOAL}{written}\n      title: |\n        kept: as: it is\n".replace("\n", newline))
    (repaired,) = load(result.text)["workflow_definition"]["blocks"]
    assert (repaired["navigation_goal"], repaired["title"]) == (meant, "kept: as: it is\n")
    assert [item.line for item in result.repairs] == [7]
    assert result.text.startswith(GOAL.replace("\n", newline)) and ("# why" in result.text) == ("# why" in written)


@pytest.mark.parametrize("written", ["Go\n        max_retries: 2", "Go max_retries: 2", '"never closed'])
def test_a_misplaced_field_is_not_taken_for_text(written):
    assert [error.rule for error in repair(GOAL + written).errors] == ["yaml-syntax"]


@pytest.mark.parametrize(
    "written", ['"a\\tb": "c"', '"Match \\d+\\nthen stop"', '"Say \\"\\d\\""', "|#note\n        Go"]
)
def test_a_value_with_two_readings_is_left_as_it_is(written):
    assert [error.rule for error in repair(GOAL + written).errors] == ["yaml-syntax"]


def test_a_tab_before_a_comment_changes_no_value():
    text = HEAD + "    - block_type: http_request\n      label: a\t# one\n      body:\n        live: false\t# two\n"
    assert repair(text).text == text.replace("\t", " ")


@pytest.mark.parametrize(
    ("broken", "repaired"),
    [
        (
            "{block_type: goto_url, label: a, url: {{ current_date }}}",
            '{block_type: goto_url, label: a, url: "{{ current_date }}"}',
        ),
        (
            "{block_type: goto_url, url: http://x/?a=1, label: a}",
            '{block_type: goto_url, url: "http://x/?a=1", label: a}',
        ),
        ("{block_type: Goto-URL, label: a, url: 1.10}", '{block_type: goto_url, label: a, url: "1.10"}'),
        ("{type: task, label: a, engine: skyvern_v1}", "{block_type: task, label: a, engine: skyvern-1.0}"),
        ("{block_type: wait, label: a, wait_secs: 1}", "{block_type: wait, label: a, wait_sec: 1}"),
        ("{label: a, wait_sec: 1}", "{block_type: wait, label: a, wait_sec: 1}"),
        ("{block_type: wait, wait_sec: 1}", "{block_type: wait, label: wait, wait_sec: 1}"),
        (
            "{block_type: navigaton, label: a, navigation_gaol: x}",
            "{block_type: navigation, label: a, navigation_goal: x}",
        ),
        (
            "{block_type: task, label: a, error_code_mapping: {404: no}}",
            '{block_type: task, label: a, error_code_mapping: {"404": "no"}}',
        ),
        ("{block_type: task, label: a, parameter_keys: A}", "{block_type: task, label: a, parameter_keys: [a_output]}"),
        ("{block_type: task, label: a, max_retries: null}", "{block_type: task, label: a}"),
    ],
)
def test_safe_repair_of_a_block(broken, repaired):
    result = repair(f"{HEAD}  - {broken}  # kept\n")
    assert (result.text, result.valid) == (f"{HEAD}  - {repaired}  # kept\n", True)


def test_wrappings_are_taken_off():
    text = GOAL + "|\n        ```\n        \tindented\n        ```\n"
    for wrapped in (
        f"Here it is:\n\n```yaml\n{text}```\nEnjoy!",
        f"```\n{text}",
        f"{text}---\n",
        text.replace("  label", "\xa0\xa0label"),
    ):
        assert repair(wrapped).text == text


def test_a_fault_inside_a_fence_is_reported_at_its_own_line():
    (error,) = repair(f'```yaml\n{GOAL}"never closed\n```').errors
    assert (error.line, "fence" in error.message) == (8, False)


def test_a_sentence_that_was_read_as_a_mapping_is_quoted():
    assert repair(GOAL + "\n        Fill in: name\n").text == GOAL + '"Fill in: name"\n'


def test_blocks_at_the_top_level_move_into_the_definition():
    result = repair(
        "title: t\nworkflow_definition:\n  version: 1\nblocks:\n# kept\n- {block_type: goto_url, label: a, url: x}\n"
    )
    assert result.diagnostics == () and "# kept" in result.text


def test_an_unquoted_template_in_json_is_quoted():
    text = json.dumps(load(workflow(block("a", "goto_url", url="{{ current_date }}"), block("b"))), indent=2)
    assert repair(text.replace('"{{ current_date }}"', "{{ current_date }}")).text == text


def test_json_is_rewritten_so_that_yaml_reads_it_alike():
    data = load(workflow(block("a", "terminate", reason="😀\t")))
    result = repair(json.dumps(data, indent="\t"))
    assert (result.text, result.valid) == (json.dumps(data, indent=2, ensure_ascii=False), True)


def test_an_empty_value_is_filled_in_without_a_trailing_space():
    assert repair(GOAL.replace(" []", " ") + "Go").text == GOAL + "Go"


def test_tabs_in_the_indentation_become_spaces_and_those_in_code_stay():
    text = "title: t\nworkflow_definition:\n\tparameters: []\n\tblocks:\n"
    text += "\t- block_type: code\n\t  label: a\n\t  code: |\n\t    if 1:\n\t    \tx = 1\n"
    assert load(repair(text).text)["workflow_definition"]["blocks"][0]["code"] == "if 1:\n\tx = 1\n"


def test_a_renamed_label_and_key_take_their_references_along():
    text = workflow(
        fork("c", "{{ my-rows }}", "Get it", None),
        block("Get it", next_block_label="Get_it"),
        loop("Get_it", "my-rows", block("b", "task", url="{{ Get it_output }} Get it", parameter_keys=["my-rows"])),
        parameters=[parameter("my-rows")],
    )
    expected = (
        text.replace("my-rows", "my_rows").replace(": Get it", ": Get_it_2").replace("Get it_output", "Get_it_2_output")
    )
    assert repair(text).text == expected


def test_user_data_is_never_repaired():
    body = {
        "block_type": "Browser_Task",
        "label": "a b",
        "next_block_label": "x",
        "flag": False,
        "loop_blocks": [{"label": 1}],
    }
    result = repair(workflow(block("a b", "HTTP_Request", body=body)), RepairMode.BEST_EFFORT)
    assert result.valid and load(result.text)["workflow_definition"]["blocks"][0]["body"] == body


def test_positions_are_in_the_text_that_was_sent():
    text = (
        "```\n"
        + HEAD
        + "  - {block_type: goto_url, label: b, url: '{{ nope }}'}\n"
        + "  - {block_type: task, label: a, url: x, next_block_label: b}\n```"
    )
    (warning,) = repair(text).diagnostics
    assert text.splitlines()[warning.line - 1][warning.column - 1 : warning.end_column - 1] == "nope"
    assert [(node.label, node.line) for node in convert(text).blocks] == [("a", 7), ("b", 6)]


def test_mode_none_changes_nothing():
    result = repair(wired("a b"), RepairMode.NONE)
    assert (result.text, result.repairs, result.valid) == (wired("a b"), (), False)


def test_a_bare_definition_is_wrapped_only_when_a_whole_workflow_is_needed():
    text = "# mine\nparameters: []\nblocks:\n- block_type: code  # kept\n  label: a\n  code: |\n    x = 1\n"
    assert (check(text).form, repair(text).text) == (Form.DEFINITION, text)
    assert [error.rule for error in check(text, whole=True).errors] == ["workflow-form"]
    indented = "".join(f"  {line}" for line in text.splitlines(keepends=True)[1:])
    assert repair(text, whole=True).text == f"# mine\ntitle: Untitled workflow\nworkflow_definition:\n{indented}"
    whole = json.loads(repair(json.dumps(load(text), indent=2), whole=True).text)
    assert whole == {"title": "Untitled workflow", "workflow_definition": load(text)}


def test_a_repair_that_would_pass_a_limit_is_not_made():
    text = wired("a b")
    result = repair(text, limits=Limits(max_bytes=len(text)))
    assert (result.text, result.repairs, result.valid) == (text, (), False)


def test_a_chain_of_five_thousand_blocks_is_repaired():
    blocks = [block(f"b{number}", next_block_label=f"b{(number + 1) % 5000}") for number in range(5000)]
    result = repair(json.dumps({"parameters": [], "blocks": blocks}))
    assert result.valid and len(result.repairs) == 1
