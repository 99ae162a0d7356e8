"""These rules find faults in the branches of conditionals, and in the conditions of branches and loops."""

import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA
from ...model.analysis import Analysis, Finding, Timing
from ...model.names import survives_failure
from ...model.parts import NEXT, Block
from ...model.paths import OPERATORS, Comparison, comparisons, is_plain
from ...model.templates import TAG, has_template, is_one_expression
from ...wording import quote
from ..rule import rule


@rule("invalid-branches", Severity.ERROR)
def invalid_branches(workflow: Analysis) -> Iterator[Finding]:
    """A conditional has no branches, two defaults, or a branch that is neither a default nor has criteria.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: conditional, label: pick, branch_conditions: [{is_default: true}, {is_default: true}]}]
        + blocks: [{block_type: conditional, label: pick, branch_conditions: [{is_default: true}]}]
    """
    for block in workflow.of_type("conditional"):
        if block.data.get("branch_conditions", []) == []:
            yield Finding(block, ("branch_conditions",), f"{block} has no branches; list them under branch_conditions")
        has_default = False
        for branch in block.branches or ():
            is_default, has_criteria = branch.flag("is_default"), branch.data.get("criteria") is not None
            if is_default and has_criteria:
                yield Finding(
                    branch,
                    ("criteria",),
                    f"{branch} is the default and so cannot have criteria; remove them or is_default",
                    at_key=True,
                )
            elif is_default and has_default:
                yield Finding(branch, ("is_default",), f"{branch} is a second default; keep one")
            elif not is_default and not has_criteria:
                yield Finding(branch, (), f'{branch} needs criteria with an expression, or "is_default: true"')
            has_default = has_default or (is_default and not has_criteria)


@rule("no-default-branch", Severity.WARNING)
def no_default_branch(workflow: Analysis) -> Iterator[Finding]:
    """A conditional has no default branch.

    The run fails when no branch matches.

    Example:
          blocks:
            - block_type: conditional
              label: pick
              branch_conditions:
                - criteria: {expression: The cart is empty}
        +       - is_default: true
    """
    for block in workflow.of_type("conditional"):
        if block.branches and all(
            b.data.get("criteria") is not None and not b.flag("is_default") for b in block.branches
        ):
            message = (
                f'{block} has no default branch, so it fails when no branch matches; add one with "is_default: true"'
            )
            yield Finding(block, ("branch_conditions",), message, at_key=True)


_LOOKS_LIKE_CODE = re.compile(r"[=!<>]=|^\s*[\w.\[\]]+\s*(?:[<>|]\s*[\w.]+\s*)*$|\}\}\s*(?:[<>]|(?:and|or)\s*\{\{)|\{%")


@rule("model-judged-branch", Severity.WARNING)
def model_judged_branch(workflow: Analysis) -> Iterator[Finding]:
    """A branch's expression looks like Jinja, but is not one `{{ ... }}`.

    Skyvern has a model judge it, which is slower and may give another answer.

    Example:
          blocks:
            - block_type: conditional
              label: pick
        -     branch_conditions: [{criteria: {expression: "{{ current_date }} > '2030'"}}, {is_default: true}]
        +     branch_conditions: [{criteria: {expression: "{{ current_date > '2030' }}"}}, {is_default: true}]
    """
    for block in workflow.of_type("conditional"):
        for branch in block.branches or ():
            criteria = branch.data.get("criteria")
            if not isinstance(criteria, dict) or not isinstance(text := criteria.get("expression"), str):
                continue
            declared = criteria.get("criteria_type")
            if is_one_expression(text) or declared == "prompt":
                continue
            looks_like_code = _LOOKS_LIKE_CODE.search(text[:1000])
            if declared == "jinja2_template" or looks_like_code:
                suggestion = f"{{{{ {text.strip()} }}}}" if looks_like_code and not has_template(text) else ""
                hint = f"write {quote(suggestion)}" if suggestion else "write it as a single {{ ... }}"
                message = f"a model, and not Jinja, will judge {quote(text)} in {branch}"
                yield Finding(
                    branch, ("criteria", "expression"), f'{message}; {hint}, or set "criteria_type: prompt"', suggestion
                )


_LONGEST_PATH = 500
_FALSE = re.compile(r"[-+0.]*|false|no?|off|null|none", re.IGNORECASE)


@rule("constant-condition", Severity.WARNING)
def constant_condition(workflow: Analysis) -> Iterator[Finding]:
    """A Jinja condition is a list or a mapping, or that of a `while_loop` has text outside `{{ ... }}`.

    Such a condition is always true, even if the list or mapping is empty.

    Example:
          blocks:
            - block_type: while_loop
              label: retry
        -     condition: {expression: "{{ current_index }} < 3"}
        +     condition: {expression: "{{ current_index < 3 }}"}
              loop_blocks: [{block_type: task, label: buy}]
    """
    yield from _text_outside_braces(workflow)
    for use in workflow.template_uses:
        if use.part.shape is not CRITERIA or use.part.text("criteria_type") == "prompt":
            continue
        if (
            len(use.template) < _LONGEST_PATH
            and is_one_expression(use.template)
            and is_plain(use.template.strip()[2:-2])
        ):
            shape = workflow.shapes.of_path(use.path, use.part.block)
            if shape.type == "array" or (shape.type == "object" and not shape.fields):
                suggestion = f"{{{{ {use.path} | length > 0 }}}}"
                fault = f"the condition {quote(use.template)} of {use.part.block} is {shape.in_words}"
                message = f"{fault}, which counts as true even when it is empty; write {quote(suggestion)}"
                yield Finding(use.part, use.steps, message, suggestion)


def _text_outside_braces(workflow: Analysis) -> Iterator[Finding]:
    for block in workflow.of_type("while_loop"):
        condition = block.data.get("condition")
        if isinstance(condition, dict) and condition.get("criteria_type") != "prompt":
            text = condition.get("expression")
            if isinstance(text, str) and "{%" not in text and not _FALSE.fullmatch(TAG.sub("", text).strip()):
                message = f"the condition {quote(text)} of {block} is always true, since it has text outside braces"
                hint = 'put all of it in {{ ... }}, or set "criteria_type: prompt"'
                yield Finding(block, ("condition", "expression"), f"{message}; {hint}")


@rule("skipped-merge", Severity.WARNING)
def skipped_merge(workflow: Analysis) -> Iterator[Finding]:
    """In a loop, a branch has no `next_block_label`, although its conditional has one, where the branches meet again.

    That branch ends the pass, whereas outside a loop it would go on to that block.

    Example:
          blocks:
            - block_type: for_loop
              label: each
              loop_variable_reference: every product
              loop_blocks:
                - block_type: conditional
                  label: pick
                  next_block_label: log
                  branch_conditions:
                    - {criteria: {expression: It is in stock}, next_block_label: buy}
        -           - {is_default: true}
        +           - {is_default: true, next_block_label: log}
                - {block_type: task, label: buy}
                - {block_type: task, label: log}
    """
    for block in workflow.of_type("conditional"):
        graph = workflow.graphs[block.scope]
        merge = graph.target.get(block) if block.scope.loop and block in graph.written else None
        if merge is None or not graph.incoming[merge]:  # unreachable-block reports one that nothing leads to.
            continue
        for branch in block.branches or ():
            if branch not in graph.written:
                fault = f"{branch} has no target, which in a loop ends the pass, so {merge} is skipped"
                hint = f"set its {NEXT} to {quote(merge.label)}"
                other = f"or, to skip that block on purpose, link to it from the other branches and not from {block}"
                yield Finding(branch, (NEXT,), f"{fault}; {hint}, {other}", merge.label)


@rule("status-never-seen", Severity.WARNING)
def status_never_seen(workflow: Analysis) -> Iterator[Finding]:
    """A condition tests for an HTTP error status, but the request's block has no `continue_on_failure`.

    Such a status fails that block first, so the test is never reached with it.

    Example:
          blocks:
        -   - {block_type: http_request, label: get, url: a.com, next_block_label: pick}
        +   - {block_type: http_request, label: get, url: a.com, next_block_label: pick, continue_on_failure: true}
            - block_type: conditional
              label: pick
              branch_conditions: [{criteria: {expression: "{{ get.status_code == 404 }}"}}, {is_default: true}]
    """
    reported = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if (
            use.part.shape is not CRITERIA
            or producer.type != "http_request"
            or use.attributes not in ((), ("status_code",))
        ):
            continue
        if (
            reader is None
            or (reader, producer) in reported
            or _is_reached_after_failure(workflow, producer, reader, timing)
        ):
            continue
        tests = (
            test
            for test in comparisons(workflow.template_to_parse(use))
            if test.path[:2] == (use.name, ("status_code",))
        )
        if any(_tests_for_error_status(test, reader) for test in tests):
            reported.add((reader, producer))
            fault = f"to test for an error status, but a status outside 200 to 299 fails {producer} before this test"
            yield use.finding(f'{fault}; set "continue_on_failure: true" on {producer}')


@rule("rejection-never-seen", Severity.WARNING)
def rejection_never_seen(workflow: Analysis) -> Iterator[Finding]:
    """A condition tests whether a person approved, but it is reached only if they did.

    A rejection cancels the whole run, so no branch can handle one. A timeout can be handled, with
    `continue_on_failure`.

    Example:
          blocks:
            - block_type: human_interaction
              label: ask
              recipients: [ada@example.com]
        +     continue_on_failure: true
              next_block_label: pick
            - block_type: conditional
              label: pick
              branch_conditions: [{criteria: {expression: "{{ ask.success }}"}}, {is_default: true}]
    """
    reported = set()
    for use, producer, timing in workflow.result_uses if workflow.of_type("human_interaction") else ():
        reader = use.part.block
        if use.part.shape is not CRITERIA or producer.type != "human_interaction" or use.attributes != ("success",):
            continue
        # Where the block may be skipped, the test tells whether it ran at all.
        if reader is None or timing is not Timing.BEFORE or (reader, producer) in reported:
            continue
        if not _is_reached_after_failure(workflow, producer, reader, timing):
            reported.add((reader, producer))
            yield use.finding(
                f"to test for approval, but a rejection at {producer} cancels the run, so it is always true here; "
                'remove the test, or set "continue_on_failure: true" on that block to handle a timeout'
            )


def _is_reached_after_failure(workflow: Analysis, producer: Block, reader: Block, timing: Timing) -> bool:
    if producer.flag("continue_on_failure") or workflow.shapes.runs_finally(reader):
        return True
    is_same_pass = producer.scope.loop in reader.loops and timing is not Timing.EARLIER_PASS
    return survives_failure(producer) and not is_same_pass


def _tests_for_error_status(test: Comparison, reader: Block) -> bool:
    """Return whether a comparison, such as `status_code == 404`, can only tell an HTTP error from a 2xx status."""
    if (test.sign, test.constant) == ("ne", 200):
        return reader.type == "conditional"  # A loop may well be waiting for 202 to become 200.
    try:
        answers = [OPERATORS[test.sign](status, test.constant) for status in range(200, 600)]
    except TypeError:
        return False
    return len(set(answers[:100])) == 1 and len(set(answers)) == 2
