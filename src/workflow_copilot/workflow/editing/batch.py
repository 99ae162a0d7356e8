"""Holds the state that the edits of one batch share."""

import math
import re
from collections.abc import Callable
from typing import Any

from ..document.tree import plain
from ..format.schema import RESERVED_KEYS
from ..format.spellings import stable_name
from ..limits import DEPTH_CEILING
from ..model.parts import Block, Scope, Workflow
from ..model.references import rename_uses
from ..model.templates import KEYWORDS
from ..wording import quote
from .index import BlockIndex
from .linking import Linker
from .operations import EditError, InvalidEdit


class Batch:
    """The workflow that a batch of edits is changing, and the checks that wait for the end of the batch.

    `workflow` is a view of an editable copy. Its scopes and parameters are kept current. Its `blocks` and `by_label`
    are not, so blocks are looked up in `index`.
    """

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.index = BlockIndex(workflow)
        self.linker = Linker(workflow, self.index)
        self.number = 0
        """This is the index of the edit that is being applied."""
        self.removed_names: set[str] = set()
        self.forked_scopes: set[Scope] = set()
        """These lists of blocks lost a conditional, and kept more than one of its branches."""
        self._max_depth = min(workflow.source.limits.max_depth, DEPTH_CEILING)
        self._checks: list[tuple[int, Callable[[], None]]] = []

    def checked_copy(self, value: Any) -> Any:
        """Deep-copy a value from an edit. Raises InvalidEdit as `check_value` does."""
        self.check_value(value)
        return plain(value)

    def check_value(self, value: Any, depth: int = 0) -> None:
        """Raise InvalidEdit if a value is too deep, or YAML or JSON cannot hold it."""
        if depth > self._max_depth:
            raise InvalidEdit(f"the value is nested deeper than the limit of {self._max_depth} levels (max_depth)")
        if isinstance(value, dict):
            has_room = depth < self._max_depth
            for key, item in value.items():  # Nearly all are ASCII texts, which need no call.
                if not (type(key) is str and key.isascii()):
                    self.check_value(key)
                if not (has_room and type(item) is str and item.isascii()):
                    self.check_value(item, depth + 1)
        elif isinstance(value, list):
            for item in value:
                self.check_value(item, depth + 1)
        else:
            self._check_scalar(value)

    def _check_scalar(self, value: Any) -> None:
        if not isinstance(value, (str, int, float, type(None))):
            raise InvalidEdit(f"the value holds a {type(value).__name__}, which is not JSON data")
        if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InvalidEdit("the value holds half of a surrogate pair")
        if isinstance(value, float) and not math.isfinite(value) and self.workflow.source.is_json:
            raise InvalidEdit(f"JSON cannot hold the number {value}")
        if isinstance(value, int) and value.bit_length() > 3000:
            raise InvalidEdit("the value holds a number that is too long")

    def check_new_name(self, name: Any, field: str) -> None:
        """Raise InvalidEdit unless `name` is valid and unused as a block's "label" or a parameter's "key"."""
        if not isinstance(name, str) or stable_name(name, field) != name:
            hint = f", such as {quote(stable_name(name, field))}" if isinstance(name, str) else ""
            raise InvalidEdit(
                f"{quote(name)} cannot be a {field}; use letters and digits, with single underscores between them{hint}"
            )
        shadows_a_key = field == "label" and f"{name}_output" in self.workflow.by_key
        if name in RESERVED_KEYS or name in KEYWORDS:
            raise InvalidEdit(f"the name {quote(name)} is reserved; choose another")
        if self._is_key_or_result(name) or self.index.labelled(name) or shadows_a_key:
            raise InvalidEdit(f"the name {quote(name)} is taken by a block, its result or a parameter; choose another")

    def _is_key_or_result(self, name: str) -> bool:
        is_result = name.endswith("_output") and self.index.labelled(name.removesuffix("_output"))
        return name in self.workflow.by_key or bool(is_result)

    def follow_rename(self, blocks: list[Block], names: dict[str, str], labels: dict[str, str]) -> None:
        """Update the references to a renamed block or parameter in `blocks`, the settings and the parameters.

        `names` maps old template variables to new ones, and `labels` maps old block labels to new ones.
        """
        workflow = self.workflow
        parts = [*filter(None, [workflow.settings]), workflow.definition, *workflow.parameters, *blocks]
        parts += [child for block in blocks for child in block.children()]
        if clashes := rename_uses(workflow.source, parts, names, labels):
            raise InvalidEdit(f"the new name is taken by a variable in the code or a template of {clashes[0]}")

    def at_end(self, check: Callable[[], None]) -> None:
        """Put off a check until the batch ends, since a later edit may make it pass."""
        self._checks.append((self.number, check))

    def finish(self) -> None:
        """Run the deferred checks, drop removed names from `parameter_keys`, and fix block order and version."""
        for number, check in self._checks:
            try:
                check()
            except InvalidEdit as error:
                raise EditError(number, str(error)) from None
        gone = {name for name in self.removed_names if not self._is_key_or_result(name)}
        for block in self.index.mentioning(*gone) if gone else ():
            if isinstance(listed := block.data.get("parameter_keys"), list):
                listed[:] = [key for key in listed if not (isinstance(key, str) and key in gone)]
        self.linker.finish()
