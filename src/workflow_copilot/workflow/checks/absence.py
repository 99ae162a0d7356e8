"""What the rules on a result that may not be there share."""

from itertools import chain, islice

from ..model.analysis import Analysis, Timing, Use
from ..model.parts import Block

_MOST_TRIED = 50


def guard_for(use: Use) -> str:
    """The spelling that works. A `default` at the end does not, once a field is taken from the missing name."""
    if not use.attributes:
        return f"{use.name} | default('')"
    return f"{use.path} if {use.name} is defined else ''"


def shared_loop(maker: Block, user: Block) -> Block | None:
    around_user = user.loops
    return next((loop for loop in maker.loops if loop in around_user), None)


def is_behind_a_test(workflow: Analysis, maker: Block, user: Block, *names: str) -> bool:
    """Whether a conditional before `user` may keep the run away from it when `maker` has not run.

    It may if it reads the result or one of the `names`, or decides as one before `maker` did.
    """
    tests = workflow.conditionals_reading

    def precedes(conditional: Block, block: Block) -> bool:
        return conditional is not block and workflow.timing(conditional, block) is Timing.BEFORE

    readers = chain.from_iterable(tests.get(name, ()) for name in (maker.label, f"{maker.label}_output", *names))
    return any(precedes(reader, user) for reader in islice(readers, _MOST_TRIED)) or any(
        precedes(first, maker) and precedes(second, user) and not precedes(second, maker)
        for first, second in workflow.repeated_decisions[:_MOST_TRIED]
    )
