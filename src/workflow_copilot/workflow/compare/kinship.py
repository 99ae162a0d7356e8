"""Whether two texts are likely to be versions of one workflow."""

from ..model.parts import NEXT, Workflow

# Unrelated workflows agree on these, too.
_COMMONPLACE = ("block_type", "loop_blocks", "method", NEXT)


def shares_blocks(one: Workflow, other: Workflow) -> bool:
    """Whether at least half of what the smaller one's blocks say is in the other's too."""
    ours, theirs = _statements(one), _statements(other)
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


def _statements(workflow: Workflow) -> set[tuple[object, str]]:
    return {
        (field, repr(value))
        for block in workflow.blocks
        for field, value in block.data.items()
        if field not in _COMMONPLACE and value != block.shape.defaults.get(field)
    }
