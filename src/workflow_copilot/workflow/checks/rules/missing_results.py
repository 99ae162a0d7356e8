"""The rules on missing results."""

from collections.abc import Iterator
from itertools import chain, islice

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.parts import Block
from ...model.undefined import Effect, effect_of_missing
from ...wording import quote
from ..rule import rule

_MOST_TRIED = 50


@rule("output-not-ready", Severity.WARNING)
def output_not_ready(workflow: Analysis) -> Iterator[Finding]:
    """A block uses the result of a block that has not run yet."""
    judged = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing not in (Timing.NEVER, Timing.EARLIER_PASS) or (use.part, use.steps, use.name) in judged or not reader:
            continue
        if use.name in LOOP_VARIABLES or (use.attributes and use.attributes[0] in LOOP_VARIABLES):
            continue  # loop-variable judges these.
        judged.add((use.part, use.steps, use.name))
        if timing is Timing.NEVER and producer in reader.loops:
            yield use.finding(f'but {producer} has not finished by then; inside it, the item is "current_value"')
        elif timing is Timing.NEVER:
            yield use.finding(f"but {producer} has not run by then; use it only in a block that comes after that one")
        elif _is_missed_at_first(workflow, use, reader) and not _is_behind_a_test(
            workflow, producer, reader, "current_index"
        ):
            is_loop_condition = use.part.shape is CRITERIA and reader.type == "while_loop"
            hint = 'begin with "current_index == 0 or"' if is_loop_condition else f"write {quote(_guarded(use))}"
            yield use.finding(f"but on the loop's first pass {producer} has not run by then; {hint}")


def _is_missed_at_first(workflow: Analysis, use: Use, reader: Block) -> bool:
    """Carrying a result from one pass to the next is what loops are for, if the first pass is allowed for."""

    def has_not_run(name: str) -> bool:
        producer = None if name in workflow.by_key else workflow.output_of(name) or workflow.by_label.get(name)
        return producer is not None and workflow.timing(producer, reader) in (Timing.NEVER, Timing.EARLIER_PASS)

    least = Effect.FAILS if use.part.shape is CRITERIA else Effect.EMPTY
    return (
        use.in_template
        and effect_of_missing(workflow.template_to_parse(use), use.name, first_pass=has_not_run) >= least
    )


@rule("output-may-be-missing", Severity.WARNING)
def output_may_be_missing(workflow: Analysis) -> Iterator[Finding]:
    """A block uses a result that exists on only some of the paths to it."""
    judged = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing not in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY, Timing.UNLESS_FAILED) or reader is None:
            continue
        if (use.part, use.steps, use.name) in judged or use.steps[0] == "parameter_keys":
            continue
        judged.add((use.part, use.steps, use.name))
        effect = effect_of_missing(workflow.template_to_parse(use), use.name) if use.in_template else Effect.EMPTY
        is_harmless_if_empty = timing is not Timing.ON_SOME_PATHS or use.part.shape is CRITERIA
        if effect < (Effect.FAILS if is_harmless_if_empty else Effect.EMPTY) or _is_behind_a_test(
            workflow, producer, reader
        ):
            continue
        if use.attributes and use.attributes[0] in LOOP_VARIABLES:
            continue  # loop-variable judges these.
        if timing is Timing.UNLESS_FAILED:
            fault = f"the finally block also runs after a failure, when {producer} may not have run"
        elif timing is Timing.UNLESS_EMPTY:
            fault = f"{producer} does not run when its loop's list is empty"
        else:
            fault = f"{producer} runs on only some of the paths that lead here"
        if _shared_loop(producer, reader):
            hint = ", and then it is missing or left over from an earlier pass; use it only where that block has run"
        else:
            hint = f"; write {quote(_guarded(use))}" if use.in_template else "; use it only where that block has run"
        yield use.finding(f"but {fault}{hint}")


@rule("stale-output", Severity.WARNING)
def stale_output(workflow: Analysis) -> Iterator[Finding]:
    """In a loop, a default or test is meant for a block that was skipped, but finds its result of an earlier pass."""
    reported = set()
    for use, producer, timing in workflow.result_uses:
        reader = use.part.block
        if timing is Timing.BEFORE or reader is None or (use.part, use.steps) in reported:
            continue
        if fault := _skipped(workflow, use, producer, reader, timing) or _started_again(
            workflow, use, producer, reader, timing
        ):
            reported.add((use.part, use.steps))
            yield use.finding(fault)


def _skipped(workflow: Analysis, use: Use, producer: Block, reader: Block, timing: Timing) -> str:
    loop = _shared_loop(producer, reader)
    if not loop or not _may_be_skipped(workflow, producer, reader, timing):
        return ""
    if effect_of_missing(workflow.template_to_parse(use), use.name) is not Effect.ALLOWED_FOR:
        return ""
    fault = f"but in a pass of {loop} that skips {producer}, its result is left over from an earlier pass"
    return f"{fault}; use it only where that block has run, or test the condition that leads to it"


def _started_again(workflow: Analysis, use: Use, producer: Block, reader: Block, timing: Timing) -> str:
    """A while_loop that polls or pages for each item of an outer loop begins with the last item's result."""
    loop = reader if reader in producer.loops else _shared_loop(producer, reader)
    if timing is not Timing.EARLIER_PASS or not loop or loop.type != "while_loop" or not loop.scope.loop:
        return ""
    if (
        effect_of_missing(workflow.template_to_parse(use), use.name, first_pass=lambda _: False)
        is not Effect.ALLOWED_FOR
    ):
        return ""
    fault = (
        f"but when {loop} starts again, the result of {producer} is left over from the last pass of {loop.scope.loop}"
    )
    return f'{fault}; tell the first pass by "current_index == 0"'


def _may_be_skipped(workflow: Analysis, producer: Block, reader: Block, timing: Timing) -> bool:
    """Not if `producer` comes later in the pass: then the earlier pass's result is what is wanted."""
    if timing is Timing.EARLIER_PASS:
        is_apart = producer not in (reader, *reader.loops) and reader not in producer.loops
        return is_apart and workflow.timing(reader, producer) is Timing.EARLIER_PASS
    return timing in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY)


def _guarded(use: Use) -> str:
    """The spelling that works. A `default` at the end does not, once a field is taken from the missing name."""
    if not use.attributes:
        return f"{use.name} | default('')"
    return f"{use.path} if {use.name} is defined else ''"


def _shared_loop(producer: Block, reader: Block) -> Block | None:
    around_reader = reader.loops
    return next((loop for loop in producer.loops if loop in around_reader), None)


def _is_behind_a_test(workflow: Analysis, producer: Block, reader: Block, *names: str) -> bool:
    """Whether a conditional before `reader` may keep the run away from it when `producer` has not run.

    It may if it reads the result or one of the `names`, or decides as one before `producer` did.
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
