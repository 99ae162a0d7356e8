"""A dry run follows Skyvern's branches, loops and failures, and describes them within bounds."""

import json

import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.secrets.masking import mask
from workflow_copilot.workflow.simulation import jinja
from workflow_copilot.workflow.simulation.dry_run import SampleError, dry_run
from workflow_copilot.workflow.simulation.steps import Outcome

BROKEN = "{{ nothing.here }}"


def visit(label, url="x", **fields):
    return block(label, "goto_url", url=url, **fields)


def run(*blocks, given=None, outputs=None, **more):
    return dry_run(workflow(*blocks, **more), given or {}, outputs or {})


def path(result):
    return " ".join(step.label for step in result.steps)


def texts(result):
    return [rendered.text for step in result.steps for rendered in step.rendered]


def test_what_the_model_reads():
    result = run(
        block("rows", "extraction", url="x", data_extraction_goal="List the {{ kind }} of {{ year }}{{ typo }}"),
        loop("each", "{{ rows.output }}", visit("open", "/{{ current_value.id }}/{{ current_index }}")),
        parameters=[parameter("kind", "bills"), parameter("year")],
        outputs={"rows": {"extracted_information": [{"id": 7}, {"id": 8}]}},
    )
    assert str(result).splitlines() == [
        "Outcome: completed. Every block on the path ran.",
        "Steps:",
        "rows (extraction)",
        '    data_extraction_goal = "List the bills of {{ year }}" [unknown: year] [undefined, so empty: typo]',
        "each (for_loop): 2 passes",
        "  open (goto_url, pass 0)",
        '      url = "/7/0"',
        "  open (goto_url, pass 1)",
        '      url = "/8/1"',
    ]


def branching(expression, otherwise="b"):
    arms = [visit("a"), *([visit("b")] if otherwise else [])]
    return [fork("f", expression, "a", otherwise, next_block_label="end"), *arms, visit("end", "x/{{ a_output }}")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("1", "f a end"), ("text", "f a end"), *[(v, "f b end") for v in ("0.0", "No", " ", "None")]],
)
def test_a_branch_goes_by_the_rendered_text(value, expected):
    result = run(*branching("{{ n }}"), parameters=[parameter("n")], given={"n": value})
    assert (path(result), result.outcome) == (expected, Outcome.COMPLETED)


def test_a_branch_without_a_target_goes_to_the_merge_point():
    assert path(run(*branching("{{ false }}", otherwise=None))) == "f end"


def test_a_branch_that_fails_to_render_is_passed_over():
    result = run(*branching(BROKEN))
    assert path(result) == "f b end"
    assert "'nothing' is undefined" in result.steps[0].rendered[0].error


@pytest.mark.parametrize("expression", ["the page shows a total", "{{ n > 1 }}", "{{ 1 }} and {{ 1 }}"])
def test_what_only_a_model_or_a_missing_value_decides_is_unknown(expression):
    settings = {"parameters": [parameter("n")], "reuse_browser_session": True}  # A model needs an open page.
    result = run(*branching(expression), **settings)
    assert (path(result), result.outcome) == ("f end", Outcome.UNKNOWN)
    assert result.steps[-1].rendered[0].unknown_names == ("a_output",)
    chosen = run(*branching(expression), **settings, outputs={"f": {"branch_index": 1}})
    assert (path(chosen), chosen.outcome) == ("f b end", Outcome.COMPLETED)
    assert chosen.steps[-1].rendered[0].empty_names == ("a_output",)


def test_a_branch_that_a_model_judges_is_passed_over_with_no_page_whatever_the_sample_says():
    result = run(*branching("the total is high"), outputs={"f": {"branch_index": 0}})
    assert path(result) == "f b end"
    assert "needs an open page" in result.simulation.message


def test_a_list_that_a_model_finds_on_the_open_page_is_unknown():
    result = run(visit("open"), loop("a", "the rows of the table", visit("x")))
    assert (path(result), result.outcome) == ("open a x", Outcome.UNKNOWN)


def test_no_match_and_no_default_fails():
    conditional = fork("f", "{{ false }}", "a", None)
    del conditional["branch_conditions"][1]
    assert run(conditional, visit("a")).outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("first", "expected", "outcome"),
    [
        (visit("a", BROKEN), "a tidy", Outcome.FAILED),
        (visit("a", BROKEN, continue_on_failure=True), "a b tidy", Outcome.COMPLETED),
        (block("a", "terminate", reason="stop"), "a tidy", Outcome.TERMINATED),
        (loop("a", "{{ [] }}", visit("x")), "a tidy", Outcome.TERMINATED),
        (loop("a", "{{ [] }}", visit("x"), complete_if_empty=True), "a b tidy", Outcome.COMPLETED),
        (loop("a", "{{ 'one' }}", visit("x")), "a x b tidy", Outcome.COMPLETED),
        (loop("a", "the rows of the table", visit("x")), "a tidy", Outcome.FAILED),
        (loop("a", "{{ [1, 2] }}", visit("x", BROKEN), visit("y")), "a x tidy", Outcome.FAILED),
        (
            loop("a", "{{ [1, 2] }}", visit("x", BROKEN, next_loop_on_failure=True), visit("y")),
            "a x x b tidy",
            Outcome.COMPLETED,
        ),
    ],
)
def test_failures_loops_and_the_finally_block(first, expected, outcome):
    result = run(visit("tidy"), first, visit("b"), last="tidy")
    assert (path(result), result.outcome) == (expected, outcome)


def test_a_while_loop_tests_before_each_pass_and_has_a_limit():
    def repeat(expression):
        body = [visit("x", "{{ current_index }}")]
        return run(block("w", "while_loop", condition={"expression": expression}, loop_blocks=body))

    assert texts(repeat("{{ current_index < 2 }}")) == ["True", "True", "False", "0", "1"]
    endless = repeat("{{ true }}")
    assert (endless.outcome, len(endless.steps), endless.omitted_steps) == (Outcome.FAILED, 4, 997)


def test_a_late_pass_that_fails_is_shown():
    result = run(loop("each", "{{ range(50) | list }}", visit("x", "{{ 1 // (40 - current_value) }}")))
    assert result.steps[-1].passes == (40,)
    assert "ZeroDivisionError" in result.steps[-1].rendered[0].error


def test_steps_and_output_are_bounded():
    inner = loop("b", "{{ range(999) | list }}", visit("x", "{{ 'y' * 5000 }}"))
    result = run(loop("a", "{{ range(999) | list }}", inner))
    assert result.outcome is Outcome.UNKNOWN
    assert "limit of 10,000 steps" in result.simulation.message
    assert len(texts(result)[0]) == 2000
    assert len(str(run(*(visit(f"b{n}", "{{ 'y' * 5000 }}") for n in range(300))))) < 21_000


def test_secrets_are_unknown_and_values_have_their_declared_type():
    secret = {"parameter_type": "aws_secret", "key": "key", "aws_key": "K"}
    context = {"parameter_type": "context", "key": "name", "source_parameter_key": "row"}
    parameters = [secret, parameter("n", kind="integer"), parameter("row", {"name": "Ann"}, "json"), context]
    post = block("p", "http_request", url="{{ n + 1 }}/{{ name }}", body={"a": ["{{ key }}", "{{ row | json }}"]})
    assert texts(run(post, parameters=parameters, given={"n": "2"})) == ["3/", "{{ key }}", '{"name": "Ann"}']


def test_the_sandbox_refuses_python_internals():
    result = run(visit("a", "{{ ''.__class__.__name__ }}"))
    assert "SecurityError" in result.steps[0].rendered[0].error


@pytest.mark.parametrize(
    ("samples", "complaint"),
    [
        ({"given": {"cuont": 1}}, 'no parameter "cuont"; did you mean "count"'),
        ({"given": {"count": "many"}}, 'is of type integer, and "many" is not'),
        ({"outputs": {"ende": 1}}, 'no block "ende"; did you mean "end"'),
        ({"outputs": {"f": {"branch_index": 2}}}, "no branch with the index 2"),
    ],
)
def test_samples_that_do_not_fit(samples, complaint):
    with pytest.raises(SampleError, match=complaint):
        run(*branching("{{ count }}"), parameters=[parameter("count", kind="integer")], **samples)


def test_a_workflow_with_errors_is_not_walked():
    result = run(visit("a", next_block_label="a"))
    assert (result.outcome, result.steps) == (Outcome.INVALID, [])
    assert "[cycle]" in str(result)


def test_a_block_sees_the_loops_item_under_its_own_label_only():
    body = [visit(label, "{{ x.current_value.id }}") for label in "xy"]
    assert texts(run(loop("each", "{{ [{'id': 4}] }}", *body), outputs={"x": {}})) == ["4", ""]


def test_a_masked_default_is_unknown_whatever_its_type():
    text = mask(workflow(visit("a", "{{ pin }}"), parameters=[parameter("pin", 4711, "integer")]))
    assert dry_run(text, {}, {}).steps[0].rendered[0].unknown_names == ("pin",)


def test_keys_are_rendered_and_a_stored_logins_fields_are_unknown():
    login = {"parameter_type": "credential", "key": "cr", "credential_id": "cred_1"}
    post = block("a", "http_request", body={"{{ field }}": "{{ cr_real_password }}"}, parameter_keys=["cr"])
    value, key = run(post, parameters=[login, parameter("field", "pw")]).steps[0].rendered
    assert (value.unknown_names, value.empty_names, key.text) == (("cr_real_password",), (), "pw")


def request(label, **fields):
    return block(label, "http_request", method="POST", url=f"https://x.example/{label}", **fields)


def told(*blocks, **http):
    case = {"http": {f"POST /{label}": answers for label, answers in http.items()}}
    return str(dry_run(workflow(*blocks), {}, {}, json.dumps(case)))


@pytest.mark.parametrize("value", ['"i1"', "7", '{"a": "b"}'])
def test_a_json_value_reads_the_same_in_the_steps_as_in_the_request(value):
    text = told(request("send", body={"invoice": f"{{{{ {value} | json }}}}"}))
    assert f'{{"invoice": {value}}}' in text and text.endswith(f"body.invoice = {value}")


@pytest.mark.parametrize("answer", [{"status": 404}, {"fails": "timeout"}, {"fails": "connection refused"}])
def test_a_failure_went_wrong_only_if_it_ends_the_run(answer):
    survived = told(request("look", continue_on_failure=True), look=answer)
    assert "Failures that did not end the run:\nlook (http_request) failed" in survived and "wrong" not in survived
    assert "What went wrong:\nlook (http_request) failed" in told(request("look"), look=answer)


def test_a_bad_template_went_wrong_wherever_it_is_and_a_terminate_block_did_not():
    text = told(visit("open", BROKEN, continue_on_failure=True), block("stop", "terminate", reason="Paid"))
    wrong, meant = text.split("Steps:")[0].split("What went wrong:\n")[1].split("ends the run itself:\n")
    assert wrong.startswith("open (goto_url) failed") and meant.startswith("stop (terminate)")


def test_a_branch_without_a_target_says_what_it_ends():
    choice = [fork("f", "{{ true }}", None, "a"), visit("a")]
    assert "takes branch 0, to the end of the workflow" in told(*choice)
    assert "takes branch 0, to the end of this pass" in told(loop("each", "[1]", *choice))


def test_comments_leave_no_blanks_in_the_code_that_is_shown():
    code = "# Add them up.\nx = {{ 1 + 1 }}  # Two.\nreturn x"
    assert 'code = "x = 2\\nreturn x"' in told(block("sum", "code", code=code))


def test_what_is_left_out_is_named():
    text = told(loop("each", "[1, 2, 3, 4]", request("send", body={f"f{n}": "{{ 1 }}" for n in range(15)})))
    assert "... and 5 more fields\n      body.f14" in text
    assert text.endswith("Also ran, but left out here for space: 1 of send")


@pytest.mark.parametrize(
    "endless",
    [
        "{% set all = range(99999) | list %}{% for a in all %}{% set b = all | sort %}{% endfor %}",
        "{{ range(99999) | select('in', range(99999) | list) | list }}",
    ],
)
def test_filters_stop_at_the_templates_own_limit(endless, monkeypatch):
    monkeypatch.setattr(jinja, "MAX_SECONDS", 0.05)
    assert run(visit("open", endless)).simulation.limit.of == jinja.TEMPLATE


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_reason_that_is_a_sentence_gets_no_second_period(goes_on):
    text = workflow(visit("a", continue_on_failure=goes_on))
    assert dry_run(text, {}, {}, "blocks: {a: {fails: It is down.}}").simulation.message.endswith(": It is down.")
