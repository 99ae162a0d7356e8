"""Tells whether a result that a case took from a failed run still applies, by the fingerprint in its `until_changed`.

The simulator cannot work out what a page, a model or a server does, so it cannot know that a fix works. It can know
that nothing was fixed. A case from a failed run therefore keeps each such result only while the text that led to it is
the same, and after a change the block is assumed to succeed, as if the case gave no result for it.

A success depends on its own block. A failure may also be cured by a change to a block before it, to a parameter or to a
setting. Labels, links and failure flags never count, so a fix that handles the failure is tried against it.
"""

import hashlib
import json
from functools import cache

from ...format.schema import Role
from ...model.analysis import Analysis, Timing
from ...model.parts import NEXT, Block, Part

_DIGITS = 4  # The text may hold a password, which a longer hash would let someone guess offline.
_LEFT_OUT = frozenset([
    "label", NEXT, "continue_on_failure", "next_loop_on_failure", "finally_block_label", "version",
    "workflow_definition", "parameters", "blocks", "loop_blocks",
])  # fmt: skip


class Fingerprints:
    """Makes the fingerprints of one workflow's blocks."""

    def __init__(self, workflow: Analysis) -> None:
        self._workflow = workflow
        self._digest = cache(_digest)

    def of(self, block: Block, *, has_failed: bool) -> str:
        workflow = self._workflow
        parts: list[Part] = [block]
        if has_failed:
            earlier = {other for other in workflow.blocks if workflow.timing(other, block) is not Timing.NEVER}
            parts += [*earlier.union(block.loops), *workflow.parameters, workflow.definition]
            parts += [workflow.settings] if workflow.settings else []
        return hashlib.sha256(b"".join(sorted(map(self._digest, parts)))).hexdigest()[:_DIGITS]


def _digest(part: Part) -> bytes:
    """Hash the fields of a part that bear on what it does. A default counts the same, whether or not it is written."""
    fields = [
        (name, part.data[name])
        for name, field in sorted(part.shape.fields.items())
        if name not in _LEFT_OUT and Role.NO_EFFECT not in field.roles
        if part.data.get(name) not in (None, field.default, [], {})
    ]
    return hashlib.sha256(json.dumps(fields).encode()).digest()
