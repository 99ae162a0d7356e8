import json
import textwrap

import pytest

from tests.support.generate import AWKWARD
from tests.support.sketch import block, fork, loop, parameter, sketch_of, wired, workflow
from workflow_copilot.workflow import EditError, Limits, apply_edits, check, editing, load, parse_edits

TEXT = """\
# The top.
title: 'Orders'
workflow_definition:
    parameters:
    -   parameter_type: workflow
        key: site   # where
        workflow_parameter_type: string
    blocks:
    # Step one.
    -   block_type: http_request
        label: fetch
        url: '{{ site }}/orders'  # the list
        headers: {Accept: text/html}

    # Step two.
    -   block_type: text_prompt
        label: sum_up
        prompt: >  # folded
            Sum up {{ fetch_output.body }}
            from the site {{ site }}.
# The end.
"""


def edit(text, *edits, **options):
    return apply_edits(text, parse_edits(list(edits)), **options)


def put(label, field, value):
    return {"op": "set", "label": label, "field": field, "value": value}


def add(item, **place):
    return {"op": "add_block", "block": block(item) if isinstance(item, str) else item, **place}


def remove(label):
    return {"op": "remove_block", "label": label}


def move(label, **place):
    return {"op": "move_block", "label": label, **place}


def rename(label, new):
    return {"op": "rename_block", "label": label, "new_label": new}


def setting(field, value):
    return {"op": "set_setting", "field": field, "value": value}


def blocks(text):
    return load(text)["workflow_definition"]["blocks"]


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (put("fetch", "url", "it's"), "'{{ site }}/orders'", "'it''s'"),
        (
            put("fetch", "url", "a\nb\n"),
            "'{{ site }}/orders'  # the list\n",
            "|  # the list\n            a\n            b\n",
        ),
        (put("fetch", "headers.X-Mode", "on"), "text/html}", 'text/html, X-Mode: "on"}'),
        (put("fetch", "timeout", 5), "text/html}\n", "text/html}\n        timeout: 5\n"),
        ({"op": "unset", "label": "fetch", "field": "headers"}, "        headers: {Accept: text/html}\n", ""),
        ({"op": "unset", "label": "fetch", "field": "timeout"}, "", ""),
        (remove("fetch"), TEXT[TEXT.index("# Step one") : TEXT.index("# Step two")], ""),
        (rename("fetch", "get"), "fetch", "get"),
        (setting("title", "Sales"), "'Orders'", "'Sales'"),
        (
            setting("workflow_system_prompt", "Be brief"),
            "    parameters:",
            "    workflow_system_prompt: Be brief\n    parameters:",
        ),
        ({"op": "put_parameter", "parameter": parameter("site", kind="file_url")}, "type: string", "type: file_url"),
        (add("w"), "# The end", "\n    -   block_type: wait\n        label: w\n        wait_sec: 1\n# The end"),
    ],
)
@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "bom-crlf"])
def test_an_edit_changes_only_what_it_names(change, old, new, dress):
    assert edit(dress(TEXT), change) == dress(TEXT.replace(old, new))


def test_a_moved_block_takes_its_comments_along():
    moved = edit(TEXT, move("sum_up", before="fetch"))
    assert sorted(moved.splitlines()) == sorted(TEXT.splitlines())
    assert moved.index("# Step two") < moved.index("sum_up") < moved.index("# Step one")
    nested = edit(TEXT, add(loop("each", "site")), move("sum_up", parent="each"))
    assert blocks(nested)[1]["loop_blocks"] == blocks(TEXT)[1:] and "# Step two" in nested and "# folded" in nested


@pytest.mark.parametrize("options", [{"indent": 2}, {"indent": "\t"}, {}, {"separators": (",", ":")}])
def test_json_stays_json_in_its_own_style(options):
    changes = [
        add(block("w", model={"a": [1, "é\n"]}), after="fetch"),
        remove("sum_up"),
        put("fetch", "headers.A", "b"),
    ]
    expected = json.dumps(load(edit(TEXT, *changes)), ensure_ascii=False, **options)
    assert edit(json.dumps(load(TEXT), **options), *changes) == expected


def test_any_string_reads_back():
    for text in (TEXT, json.dumps(load(TEXT))):
        for value in AWKWARD:
            first, second = blocks(
                edit(text, put("fetch", "url", value), put("fetch", "headers.A", value), put("sum_up", "prompt", value))
            )
            assert first["url"] == first["headers"]["A"] == second["prompt"] == value


SHARED = """\
title: t
workflow_definition:
  parameters: []
  blocks:
    - &first
      block_type: http_request
      label: a
      headers: &headers {Accept: x}
    - <<: *first
      label: b
    - {block_type: http_request, label: c, headers: *headers}
"""


@pytest.mark.parametrize("label", "abc")
def test_an_edit_through_an_alias_changes_one_place(label):
    for change, headers in (
        (put(label, "headers.Accept", "y"), {"Accept": "y"}),
        ({"op": "unset", "label": label, "field": "headers"}, None),
    ):
        found = {item["label"]: item.get("headers") for item in blocks(edit(SHARED, change))}
        assert found == {name: {"Accept": "x"} for name in "abc"} | {label: headers}
    assert blocks(edit(SHARED, remove(label))) == [item for item in blocks(SHARED) if item["label"] != label]


def test_a_merge_is_kept_and_overridden():
    assert edit(SHARED, put("b", "method", "PUT")) == SHARED.replace("label: b\n", "label: b\n      method: PUT\n")


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a>b b", [add("n")], "a>b b>n n"),
        ("a>b b", [add("n", before="a")], "n>a a>b b"),
        ("a>b b>c c", [remove("b")], "a>c c"),
        ("a>b b>c c", [move("c", before="a")], "c>a a>b b"),
        ("a>b b>c c", [move("a")], "b>c c>a a"),
        ("c?x,y>m x y m", [add("n", after="x")], "c?x,y>m x>n n y m"),
        ("c?x,y>m x y m", [add("n", after="c", branch=1)], "c?x,n>m x n>y y m"),
        ("c?x,y>m x>m y m", [add("n", after="c")], "c?x,y>n x>n y n>m m"),
        ("c?x,y>m x>m y m", [add("n", before="m")], "c?x,y>n x>n y n>m m"),
        ("c?x,y x>m y>m m", [add("n")], "c?x,y x>m y>m m>n n"),
        ("c?x,y x y", [add("n")], "c?x,y>n x y n"),
        ("c?x,y>m x y m", [remove("x")], "c?m,y>m y m"),
        ("c?x,y>m x y m", [remove("m")], "c?x,y x y"),
        ("a>c c?x,m>m x m", [remove("c")], "a>x x>m m"),
        ("a>c c?x,y>m x y m", [remove("c"), remove("x")], "a>y y>m m"),
        ("a>c c?x,y>m x>m y m", [move("c", before="a")], "c?x,y>a x>a y a>m m"),
        (
            "a>b b",
            [add(fork("c", "{{ 1 }}", None, None), after="a"), add("n", after="c", branch=0)],
            "a>c c?n,b>b n>b b",
        ),
        (
            "a>b b",
            [add(fork("c", "{{ 1 }}", "x", "y"), after="a"), add("x", after="c"), add("y", after="x")],
            "a>c c?x,y>b x y b",
        ),
        ("a>b b>d d", [add(fork("c", "{{ 1 }}", "b", "d"), after="a")], "a>c c?b,d b>d d"),
        ("a>b b", [add(fork("c", "{{ 1 }}", "b", None), after="a")], "a>c c?b, b"),
        ("a>ghost b", [add("ghost")], "a>ghost ghost>b b"),
        ("a>b b>c c", [setting("finally_block_label", "b")], "a>c b c"),
        ("c?x,y>x x y", [rename("x", "n")], "c?n,y>n n y"),
        ("a>b b>a", [move("b")], "a>b b"),
        ("a>b b>c c>a", [move("c", after="a")], "a>c c>b b"),
        ("a>b b>c c", [put("c", "next_block_label", "b"), move("c", after="a")], "a>c c>b b"),
        ("c?x,e>x x>e e?,", [add("n", before="c")], "n>c c?x,e>x x>e e?,"),
        ("a>b b b", [rename("b#2", "c")], "a>b b c"),
    ],
)
def test_links_follow(before, changes, after):
    assert sketch_of(edit(wired(before), *changes)) == after


@pytest.mark.parametrize("depth", [1, 2])
def test_a_block_with_no_place_goes_to_the_loop_in_which_a_link_names_it(depth):
    def nested(*body):
        inner = loop("inner", "{{ [1] }}", *body)
        return workflow(inner if depth == 1 else loop("outer", "{{ [1] }}", inner), block("z"))

    conditional = fork("c", "{{ 1 }}", "x", "y")
    added = edit(nested(conditional), add("x"), add("y"))
    assert load(added) == load(nested(conditional, block("x"), block("y")))
    assert load(edit(nested(block("w", next_block_label="x")), add("x"))) == load(
        nested(block("w", next_block_label="x"), block("x"))
    )


BRANCHING = add(fork("c", "{{ 1 }}", "x", "y"), after="w")


@pytest.mark.parametrize(
    ("early", "link"),
    [
        ([add("x"), add("y")], BRANCHING),
        ([add("x"), put("x", "wait_sec", 5), add("x2", after="x"), add("x3", after="x2"), add("y")], BRANCHING),
        ([add(block("x", next_block_label="x2")), add("x2"), add("y")], BRANCHING),
        ([add("x")], put("w", "next_block_label", "x")),
    ],
)
def test_a_block_with_no_place_may_come_before_the_link_in_a_loop_that_names_it(early, link):
    text = workflow(loop("each", "{{ [1] }}", block("w")), block("z"))
    result = edit(text, *early, link)
    assert result == edit(text, link, *early) and check(result).valid
    assert [each["label"] for each in blocks(result)] == ["each", "z"]


def test_a_branch_without_a_target_still_goes_on_when_it_moves_into_a_loop():
    text = workflow(fork("c", "{{ 1 }}", "x", None, next_block_label="l"), block("x"), loop("l", "rows", block("y")))
    conditional = blocks(edit(text, move("c", before="y")))[0]["loop_blocks"][0]
    assert [branch["next_block_label"] for branch in conditional["branch_conditions"]] == ["x", "y"]


def test_a_conditional_with_two_ways_out_is_not_moved():
    with pytest.raises(EditError, match='other blocks also lead to block "y"'):
        edit(wired("c?x,y>x x>y y"), move("c"))


BODY = "blocks:\n- block_type: http_request\n  label: call\n  body:\n"
REST = "- {block_type: wait, label: rest, wait_sec: 3}\n"


def with_body(body):
    return BODY + textwrap.indent(body, "    ") + "\n"


@pytest.mark.parametrize(
    "body",
    [
        "tags:\n  ? red\n  ? blue",
        "? a\n? b  # note\n\n# more",
        "? |\n  long",
        "a: &v x\n? *v",
        "&k size: &v big\n*v : *k",
        "? !!str &k a\n: 1\nb: {*k : 2, c: [*k]}",
        "a: [&k x: &v 1, *k, *v]",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_rare_spellings_elsewhere_keep_their_bytes(body, newline):
    for text in (with_body(body) + REST, with_body(body).replace("blocks:\n", "blocks:\n" + REST)):
        text = text.replace("\n", newline)
        assert edit(text, put("rest", "wait_sec", 4)) == text.replace("wait_sec: 3", "wait_sec: 4")


@pytest.mark.parametrize(
    ("body", "change", "after"),
    [
        ("? a  # note\n? b", put("call", "body.a", 1), "? a  # note\n: 1\n? b"),
        ("? a\n? b", put("call", "body.c", 1), "? a\n? b\nc: 1"),
        ("a: &v x\n*v : 1", put("call", "body.a", "z"), "a: &v z\nx: 1"),
        ("&k a: 1\nb: *k", {"op": "unset", "label": "call", "field": "body.a"}, "b: a"),
    ],
)
def test_rare_spellings_can_be_edited(body, change, after):
    assert edit(with_body(body) + REST, change) == with_body(after) + REST


@pytest.mark.parametrize("header", ["|", ">", "|+", "|2"])
def test_a_text_that_ends_the_file_without_a_line_end_changes_only_its_header(header):
    text = with_body(f"a: |+\n  kept\n\nb: {header}\n  one\n  two").removesuffix("\n")
    stripped = text.replace(f"b: {header}", f"b: {header.rstrip('+')}-")
    assert edit(text, add("w")) == stripped + "\n- block_type: wait\n  label: w\n  wait_sec: 1\n"


def test_the_end_of_the_run_is_before_the_finally_block():
    text = wired("a z", last="z")
    assert sketch_of(edit(text, add("n"))) == "a>n n z"
    assert sketch_of(edit(text, {"op": "unset_setting", "field": "finally_block_label"})) == "a>z z"
    assert load(edit(text, rename("z", "tidy")))["workflow_definition"]["finally_block_label"] == "tidy"
    assert "finally_block_label" not in edit(text, remove("z"))


def test_version_1_gets_links_only_when_it_needs_them():
    text = workflow(block("a"), loop("l", "rows", block("x"), block("y"))).replace(
        "  parameters", "  version: 1\n  parameters"
    )
    assert "next_block_label" not in edit(text, add("n", after="x"), move("a"))
    linked = edit(text, add(fork("c", "{{ 1 }}", None, None), after="a"))
    assert "version: 2" in linked and check(linked).valid
    assert (sketch_of(linked), blocks(linked)[2]["loop_blocks"][0]["next_block_label"]) == ("a>c c?l,l>l l", "y")


def test_a_rename_follows_every_reference_and_nothing_else():
    def text(key, label):
        code = (
            f"# rows\nprint({key}, f'{{{key}}} rows', page.rows, dict(rows={label}_output), {{{{ {key} | length }}}})"
        )
        goal = f"rows get {{{{ {key}[0].rows | default('rows') }}}}"
        goal += f"{{% for rows in {label}.rows %}}{{{{ rows }}}}{{% endfor %}}"
        return workflow(
            block(label, "task", url=f"{{{{ workflow_run_outputs.{label} }}}}"),
            block("b", "code", code=code, parameter_keys=[key, f"{label}_output"]),
            block("c", "for_loop", loop_over_parameter_key=key, loop_blocks=[block("d", "task", navigation_goal=goal)]),
            loop("e", f"{label}_output.rows", block("f", "http_request", body={"rows": [f"{{{{{key}}}}}", "rows"]})),
            block(
                "g",
                "while_loop",
                condition={"expression": f"{{{{ {key} }}}}"},
                loop_blocks=[block("h", "code", code="rows = 1")],
            ),
            parameters=[parameter(key), {"parameter_type": "context", "key": "k", "source_parameter_key": key}],
            cache_key=f"{{{{ {key} }}}}",
        )

    renamed = edit(
        text("rows", "get"), {"op": "rename_parameter", "key": "rows", "new_key": "items"}, rename("get", "fetch")
    )
    assert load(renamed) == load(text("items", "fetch"))


def test_a_rename_follows_into_keys_and_derived_names():
    def text(key, label):
        body = {"a": 1, f"{{{{ {key}.name }}}}": f"{{{{ {key}_real_password }}}}", "z": 2}
        return workflow(
            block(label),
            block("b", "http_request", url=f"{{{{ workflow_run_outputs.get('{label}') }}}}", body=body),
            block("c", "http_request", headers={f"X-{{{{ {label}_output }}}}": "1"}),
            block("d", "http_request", url=f"{{{{ {key}_real_username }}}}"),
            parameters=[{"parameter_type": "credential", "key": key, "credential_id": "cred_1"}],
        )

    renames = {"op": "rename_parameter", "key": "cr", "new_key": "login"}, rename("ex", "read")
    assert json.dumps(load(edit(text("cr", "ex"), *renames))) == json.dumps(load(text("login", "read")))


@pytest.mark.parametrize(
    "user",
    [
        block("a", "code", code="row = 5\nreturn row + p", parameter_keys=["p"]),
        block("a", "http_request", body={"{{ p }}": 1, "{{ row }}": 2}),
        block("a", "task", url="{% for row in range(2) %}{{ row }} {{ p }}{% endfor %}"),
    ],
)
def test_a_rename_to_a_variable_in_use_is_refused(user):
    with pytest.raises(EditError, match='taken by a variable in the code or a template of block "a"'):
        edit(workflow(user, parameters=[parameter("p")]), {"op": "rename_parameter", "key": "p", "new_key": "row"})


def test_what_is_removed_leaves_parameter_keys_unless_it_comes_back():
    text = workflow(block("a"), block("b", "task", parameter_keys=["k", "a_output"]), parameters=[parameter("k")])
    drop = {"op": "remove_parameter", "key": "k"}
    assert blocks(edit(text, remove("a"), drop))[0]["parameter_keys"] == []
    assert blocks(edit(text, remove("a"), add("a", before="b"), drop))[1]["parameter_keys"] == ["a_output"]


def test_an_empty_text_and_a_bare_definition_can_be_built_on():
    for text in ("", "blocks: []\nparameters: []\n"):
        assert load(edit(text, setting("title", "Test"), add("a"))) == load(workflow(block("a")))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"op": "add_blok"}, 'did you mean "add_block"?'),
        ({"op": "set", "label": "x", "feld": "a"}, '"field" is missing'),
        (put("chek", "wait_sec", 1), 'did you mean "check"?'),
        (put("x", "wait_secs", 1), 'did you mean "wait_sec"?'),
        (put("check", "branch_conditions[5].description", ""), "a list of 2"),
        (put("x", "wait_sec.a", 1), "single value"),
        (put("x", "a[", 1), "not a field"),
        (put("x", "model.a", "\ud800"), "surrogate"),
        (add("x"), 'already a block "x"'),
        (add({"label": "n"}), "block_type"),
        (add("n", after="x", before="y"), "not both"),
        (add("n", parent="check"), "after and branch"),
        (add("n", after="check", branch=2), "0 to 1"),
        (move("check", after="x"), "moves with it"),
        (remove("check"), 'nothing would lead to block "'),
        (rename("x", "log in"), '"log_in"'),
        (rename("x", "y"), "taken"),
        (rename("x", "current_value"), "reserved"),
        ({"op": "remove_parameter", "key": "k"}, "has none"),
        (setting("titel", "a"), 'did you mean "title"?'),
        (setting("finally_block_label", "nope"), 'no block "nope"'),
    ],
)
def test_a_refusal_says_which_edit_and_how_to_repair_it(change, words):
    with pytest.raises(EditError) as refusal:
        edit(wired("check?x,y x y"), put("x", "wait_sec", 2), change)
    assert refusal.value.index == 1 and words in refusal.value.message


def test_limits_hold_for_the_result():
    with pytest.raises(EditError, match="max_blocks"):
        edit(TEXT, add("n"), limits=Limits(max_blocks=2))


def test_a_batch_reads_and_writes_the_text_once(monkeypatch):
    calls = []
    monkeypatch.setattr(editing, "rewrite", lambda *args, real=editing.rewrite: calls.append(1) or real(*args))
    text = wired(" ".join(f"b{number}>b{number + 1}" for number in range(999)) + " b999")
    renamed = edit(text, *(rename(f"b{number}", f"step{number}") for number in range(1000)))
    assert renamed == text.replace("label: b", "label: step") and calls == [1]
