"""Lists the block types that steer a run."""

from ...wording import Path
from ..loops import REFERENCE, is_a_description
from ..parts import Part
from ..shapes import (
    BOOLEAN,
    MAPPING,
    NUMBER,
    TEXT,
    UNKNOWN,
    list_of,
    record,
)
from ..templates import is_one_expression
from .browser_state import A_TASK
from .row import BlockType, Browser, Demand, Ending, Left, Situation, Unmet

_PASSES_IN_WORDS = (
    "a list of passes, each a list with {loop_value, output_value} for every block that ran in it, so "
    "[0][1].output_value is the result of the second block in the first pass"
)
_LOOP_RULES = (
    "Links cannot leave loop_blocks. At most 1000 passes. A block that a pass skips keeps its result of an earlier "
    "pass. continue_on_failure on the loop ends the loop at a failure; next_loop_on_failure goes on to the next pass."
)
_LOOP_ENTRY = {"output_parameter": MAPPING, "output_value": UNKNOWN}


def _no_page(now: Situation, at: Path, purpose: str, left: Left = Left.NOTHING, consequence: str = "") -> Unmet | None:
    """The model works in an extraction task with no url, which fails on a blank page even if it needs only data."""
    if now.may_have(Browser.PAGE):
        return None
    ending = Ending(left, opens=Browser.NOTHING if now.may_have(Browser.WINDOW) else A_TASK)
    fault = f"needs an open page for a model to {purpose}, and none is open"
    advice = "write a Jinja expression, or open a page first, as with a goto_url block"
    return Unmet(at, fault, advice, ending=ending, excuse=Browser.SESSION, consequence=consequence)


def _can_find_its_list(now: Situation) -> Unmet | None:
    return _no_page(now, (REFERENCE,), "find its list") if is_a_description(now.block.text(REFERENCE)) else None


def _can_judge_its_condition(now: Situation) -> Unmet | None:
    condition = now.block.data.get("condition")
    if not isinstance(condition, dict) or condition.get("criteria_type") != "prompt":
        return None
    return _no_page(now, ("condition", "expression"), "judge its condition", Left.NULL)


def _is_judged(branch: Part) -> bool:
    criteria = branch.data.get("criteria")
    expression = criteria.get("expression") if isinstance(criteria, dict) else None
    return isinstance(expression, str) and not is_one_expression(expression)


def _can_judge_its_branches(now: Situation) -> Unmet | None:
    judged = next((index for index, branch in enumerate(now.block.branches or ()) if _is_judged(branch)), None)
    if judged is None:
        return None
    at = ("branch_conditions", judged, "criteria", "expression")
    return _no_page(now, at, "judge a branch", consequence="Skyvern never takes that branch")


ROWS = (
    BlockType(
        "for_loop",
        "runs its blocks for each item of a list",
        main_fields="loop_variable_reference loop_over_parameter_key complete_if_empty",
        notes=(
            "One source is needed: loop_over_parameter_key (a key, or <label>_output) or loop_variable_reference (a "
            "Jinja expression that gives a list; put brackets around one with an operator, and end map, select or "
            "range with | list). One that does not resolve, or is null, has a model guess the list from the page. A "
            "value that is no list is one item. An empty list terminates the run unless complete_if_empty is set. "
            "Inside, current_value and current_index are the innermost loop's. " + _LOOP_RULES
        ),
        demands=(Demand("A list that is described in words needs an open page.", _can_find_its_list, "no-page"),),
        result=list_of(list_of(record(loop_value=UNKNOWN, **_LOOP_ENTRY))),
        result_in_words=_PASSES_IN_WORDS,
    ),
    BlockType(
        "while_loop",
        "repeats its blocks while condition.expression holds; the only way to retry or page",
        notes=(
            "The condition is tested before each pass. A jinja2_template expression needs its {{ }}: bare text is "
            "always true. To read a result of its own blocks, begin it with `current_index == 0 or`. Inside there is "
            "current_index, but no current_value, not even an outer loop's. " + _LOOP_RULES
        ),
        demands=(Demand("A prompt condition needs an open page.", _can_judge_its_condition, "no-page"),),
        result=list_of(list_of(record(**_LOOP_ENTRY))),
        result_in_words=_PASSES_IN_WORDS,
    ),
    BlockType(
        "conditional",
        "takes the first true branch; its own next_block_label is where the branches meet again",
        main_fields="branch_conditions",
        notes=(
            "At least one branch is needed. At most one is_default, which has no criteria; every other needs "
            "criteria. An expression is Jinja only if it is exactly one {{ ... }}; any other text is judged by a "
            "model. With no match and no default, the block fails. A branch whose expression raises an error is "
            "passed over. In a loop, a branch with no next_block_label ends the pass."
        ),
        demands=(Demand("With no page open, a model's branch is passed over.", _can_judge_its_branches, "no-page"),),
        result=record(
            {"evaluation_error": UNKNOWN},
            branch_taken=TEXT,
            branch_index=NUMBER,
            next_block_label=TEXT,
            evaluations=list_of(MAPPING),
            branch_id=TEXT,
            branch_description=TEXT,
            criteria_type=TEXT,
            criteria_expression=TEXT,
            llm_response=UNKNOWN,
            llm_prompt=TEXT,
        ),
        result_in_words="{branch_taken, branch_index, next_block_label, evaluations}",
    ),
    BlockType(
        "wait",
        "pauses",
        main_fields="wait_sec",
        notes="wait_sec is needed.",
        result=record(success=BOOLEAN),
        result_in_words="{success}",
    ),
    BlockType(
        "terminate",
        "ends the run as terminated",
        main_fields="error_code",
        notes="reason cannot be blank. error_code is a template, or 1 to 128 of A-Z a-z 0-9 _ . : -",
        result=record({"error_code_dropped": BOOLEAN}, reason=TEXT),
        result_in_words="{reason}",
    ),
)
