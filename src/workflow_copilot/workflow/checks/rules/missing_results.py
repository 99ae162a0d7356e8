"""These rules find uses of a block's result at a time when that block may not have run.

A result that may be missing is reported only where the template is sure to read it. So `current_index == 0 or
poll_output.body.state != 'done'` passes. So does a use after a conditional that tests for the result, or that has the
same condition as the one which led to that block.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.parts import Block
from ...model.undefined import Effect, effect_of_missing
from ...wording import quote
from ..rule import rule

# Below, `producer` is the block that makes a result, `reader` is the block that uses it, and a pass is one iteration
# of a loop.

_MOST_TRIED = 50


@rule("output-not-ready", Severity.WARNING)
def output_not_ready(workflow: Analysis) -> Iterator[Finding]:
    """A block uses the result of a block that has not run yet.

    The name renders as empty text, and taking a field from it fails the block.

    Example:
          blocks:
        -   - {block_type: task, label: buy, navigation_goal: "Buy {{ find_output }}"}
            - {block_type: task, label: find}
        +   - {block_type: task, label: buy, navigation_goal: "Buy {{ find_output }}"}
    """
    seen = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing not in (Timing.NEVER, Timing.EARLIER_PASS) or (use.part, use.steps, use.name) in seen or not reader:
            continue
        if use.name in LOOP_VARIABLES or (use.attributes and use.attributes[0] in LOOP_VARIABLES):
            continue  # loop-variable reports these.
        seen.add((use.part, use.steps, use.name))
        if timing is Timing.NEVER and producer in reader.loops:
            yield use.finding(f'but {producer} has not finished by then; inside it, the item is "current_value"')
        elif timing is Timing.NEVER:
            yield use.finding(f"but {producer} has not run by then; use it only in a block that comes after that one")
        elif _is_missing_on_first_pass(workflow, use, reader):
            if _is_behind_test(workflow, producer, reader, "current_index"):
                continue
            is_loop_condition = use.part.shape is CRITERIA and reader.type == "while_loop"
            hint = (
                'begin it with "current_index == 0 or"' if is_loop_condition else f"write {quote(_with_fallback(use))}"
            )
            yield use.finding(f"but on the loop's first pass {producer} has not run by then; {hint}")


def _is_missing_on_first_pass(workflow: Analysis, use: Use, reader: Block) -> bool:
    """Return whether a template that reads a result from a loop's previous iteration goes wrong in the first one."""

    def has_not_run(name: str) -> bool:
        producer = workflow.producer_of(name)
        return producer is not None and not workflow.may_precede(producer, reader)

    least = Effect.FAILS if use.part.shape is CRITERIA else Effect.EMPTY
    return use.in_template and _effect(workflow, use, first_pass=has_not_run) >= least


@rule("output-may-be-missing", Severity.WARNING)
def output_may_be_missing(workflow: Analysis) -> Iterator[Finding]:
    """A block uses a result that exists on only some of the paths to it, or only if a loop had items.

    The workflow passes a test that takes one path, and fails or sends empty text on another.

    Example:
          finally_block_label: log
          blocks:
            - {block_type: task, label: find}
            - {block_type: task, label: buy}
        -   - {block_type: task, label: log, navigation_goal: "Log {{ buy.status }}"}
        +   - {block_type: task, label: log, navigation_goal: "Log {{ buy.status if buy is defined else '' }}"}
    """
    seen = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing not in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY, Timing.UNLESS_FAILED) or reader is None:
            continue
        if (use.part, use.steps, use.name) in seen or use.steps[0] == "parameter_keys":
            continue
        seen.add((use.part, use.steps, use.name))
        effect = _effect(workflow, use) if use.in_template else Effect.EMPTY
        is_harmless_if_empty = timing is not Timing.ON_SOME_PATHS or use.part.shape is CRITERIA
        least = Effect.FAILS if is_harmless_if_empty else Effect.EMPTY
        if effect < least or _is_behind_test(workflow, producer, reader):
            continue
        if use.attributes and use.attributes[0] in LOOP_VARIABLES:
            continue  # loop-variable reports these.
        if timing is Timing.UNLESS_FAILED:
            fault = f"the finally block also runs after a failure, when {producer} may not have run"
        elif timing is Timing.UNLESS_EMPTY:
            fault = f"{producer} does not run when its loop's list is empty"
        else:
            fault = f"{producer} runs on only some of the paths that lead here"
        if _shared_loop(producer, reader):
            hint = ", and then it is missing or left over from an earlier pass; use it only where that block has run"
        else:
            hint = (
                f"; write {quote(_with_fallback(use))}" if use.in_template else "; use it only where that block has run"
            )
        yield use.finding(f"but {fault}{hint}")


@rule("stale-output", Severity.WARNING)
def stale_output(workflow: Analysis) -> Iterator[Finding]:
    """In a loop, a `default` or `is defined` allows for a block not having run, but finds an earlier pass's result.

    Skyvern keeps results from pass to pass, so one item gets the data of another.

    Example:
          blocks:
            - block_type: for_loop
              label: each
              loop_variable_reference: every order
              loop_blocks:
                - block_type: while_loop
                  label: poll
        -         condition: {expression: "{{ get is not defined or get.body.busy }}"}
        +         condition: {expression: "{{ current_index == 0 or get.body.busy }}"}
                  loop_blocks: [{block_type: http_request, label: get, url: example.com}]
    """
    reported = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing is Timing.BEFORE or reader is None or (use.part, use.steps) in reported:
            continue
        fault = _stale_when_skipped(workflow, use, producer, reader, timing)
        if fault := fault or _stale_on_restart(workflow, use, producer, reader, timing):
            reported.add((use.part, use.steps))
            yield use.finding(fault)


def _stale_when_skipped(workflow: Analysis, use: Use, producer: Block, reader: Block, timing: Timing) -> str:
    """Return a message if a loop's iteration can skip `producer`, so that `use` gets an older result. Else ""."""
    loop = _shared_loop(producer, reader)
    if not loop or not _may_be_skipped(workflow, producer, reader, timing):
        return ""
    if _effect(workflow, use) is not Effect.ALLOWED_FOR:
        return ""
    fault = f"but in a pass of {loop} that skips {producer}, its result is left over from an earlier pass"
    return f"{fault}; use it only where that block has run, or test the condition that leads to it"


def _stale_on_restart(workflow: Analysis, use: Use, producer: Block, reader: Block, timing: Timing) -> str:
    """Return a message if a nested while_loop starts with a result from the outer loop's last iteration. Else ""."""
    loop = reader if reader in producer.loops else _shared_loop(producer, reader)
    if timing is not Timing.EARLIER_PASS or not loop or loop.type != "while_loop" or not loop.scope.loop:
        return ""
    if _effect(workflow, use, first_pass=lambda _: False) is not Effect.ALLOWED_FOR:
        return ""
    fault = (
        f"but when {loop} starts again, the result of {producer} is left over from the last pass of {loop.scope.loop}"
    )
    return f'{fault}; test for the first pass with "current_index == 0"'


def _may_be_skipped(workflow: Analysis, producer: Block, reader: Block, timing: Timing) -> bool:
    """Return whether a loop's iteration can run `reader` without running `producer`, either before or after it."""
    if timing is Timing.EARLIER_PASS:
        is_apart = producer not in (reader, *reader.loops) and reader not in producer.loops
        return is_apart and workflow.timing(reader, producer) is Timing.EARLIER_PASS
    return timing in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY)


def _effect(workflow: Analysis, use: Use, first_pass: Callable[[str], bool] | None = None) -> Effect:
    return effect_of_missing(workflow.template_to_parse(use), use.name, first_pass)


def _with_fallback(use: Use) -> str:
    """Return a Jinja expression to suggest in place of a use, which gives '' if its name is undefined."""
    if not use.attributes:
        return f"{use.name} | default('')"
    return f"{use.path} if {use.name} is defined else ''"


def _shared_loop(producer: Block, reader: Block) -> Block | None:
    around_reader = reader.loops
    return next((loop for loop in producer.loops if loop in around_reader), None)


def _is_behind_test(workflow: Analysis, producer: Block, reader: Block, *names: str) -> bool:
    """Return whether a conditional probably keeps `reader` from running when `producer` has not run.

    That is assumed if a conditional before `reader` reads the producer's result or one of `names`, or has the same
    condition as one before `producer`.
    """
    tests = workflow.conditionals_reading

    def precedes(conditional: Block, block: Block) -> bool:
        return conditional is not block and workflow.timing(conditional, block) is Timing.BEFORE

    conditionals = chain.from_iterable(
        tests.get(name, ()) for name in (producer.label, f"{producer.label}_output", *names)
    )
    return any(precedes(conditional, reader) for conditional in islice(conditionals, _MOST_TRIED)) or any(
        precedes(first, producer) and precedes(second, reader) and not precedes(second, producer)
        for first, second in workflow.repeated_decisions[:_MOST_TRIED]
    )
