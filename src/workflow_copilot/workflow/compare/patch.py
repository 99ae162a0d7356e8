"""Applies a change between two normalized workflows to the text that an author wrote, keeping its style.

`before` and `after` are plain data. The author's text means the same as `before`, but may spell out defaults or order
its keys differently. Whatever the change does not touch stays as written.
"""

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from ..document.source import Source
from ..document.splice import rewrite
from ..document.tree import editable_copy, put, same
from ..model.parts import Workflow
from .changes import Renames, Subject, compare

Data = dict[Any, Any]


def apply_change(source: Source, before: Data, after: Data) -> str:
    """Return the source's text with the change from `before` to `after` made in it. Raises SpliceError."""
    written = Workflow(source, editable_copy(source.root))
    patcher = _Patcher(written, Workflow(Source(""), before), Workflow(Source(""), after))
    return rewrite(source, patcher.value(written.root, before, after))[0].text


class _Patcher:
    """Changes the data of the author's text in place, wherever `before` and `after` differ."""

    def __init__(self, written: Workflow, before: Workflow, after: Workflow) -> None:
        old_names = Renames(compare(before, after)).old_names
        # Blocks and parameters are known by their names, wherever they have moved to.
        self._earlier: dict[int, tuple[Data, Data]] = {}
        for label, block in after.by_label.items():
            old = old_names[Subject.BLOCK].get(label, label)
            if old in written.by_label and old in before.by_label:
                self._earlier[id(block.data)] = written.by_label[old].data, before.by_label[old].data
        for key, parameter in after.by_key.items():
            old = old_names[Subject.PARAMETER].get(key, key)
            if old in written.by_key and old in before.by_key:
                self._earlier[id(parameter.data)] = written.by_key[old].data, before.by_key[old].data
        self._bodies = {id(scope.owner.data.get(scope.key)) for scope in after.scopes}
        self._parameters = id(after.definition.data.get("parameters"))

    def value(self, written: Any, before: Any, after: Any) -> Any:
        if same(before, after):
            return written
        if all(isinstance(each, dict) for each in (written, before, after)):
            return self._mapping(written, before, after)
        if not isinstance(after, list):
            return after
        if id(after) in self._bodies:
            items = [self._named(item) for item in after]
        elif id(after) == self._parameters and isinstance(written, list) and isinstance(before, list):
            items = self._parameters_in_order(written, before, after)
        elif isinstance(written, list) and isinstance(before, list) and len(written) == len(before):
            items = self._aligned(written, before, after)
        else:
            return after
        if not isinstance(written, list):
            return items
        written[:] = items  # The list knows its place in the text.
        return written

    def _mapping(self, written: Data, before: Data, after: Data) -> Data:
        previous = None
        for key, value in after.items():
            if key not in before or not same(before[key], value):
                put(written, key, self.value(written.get(key), before.get(key, ...), value), after=previous)
            previous = key if key in written else previous
        for key in before.keys() - after.keys():
            written.pop(key, None)
        return written

    def _named(self, after: Any) -> Any:
        """Return the author's version of a block or parameter, patched. It is found by name, as it may have moved."""
        if id(after) in self._earlier:
            return self.value(*self._earlier[id(after)], after)
        return self._mapping({}, {}, after) if isinstance(after, dict) else after

    def _parameters_in_order(self, written: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
        """Patch the parameters. Keep the author's order, unless `after` orders them differently from `before`."""
        items = [self._named(item) for item in after]
        kept = [self._earlier[id(item)] for item in after if id(item) in self._earlier]
        places = list(map(_place_in(before), (old for _, old in kept)))
        if places == sorted(places):
            as_written = iter(sorted((pair[0] for pair in kept), key=_place_in(written)))
            return [
                next(as_written) if id(new) in self._earlier else item for new, item in zip(after, items, strict=True)
            ]
        return items

    def _aligned(self, written: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
        """Patch a list whose items have no names. Equal items are paired first, and the rest by their order."""
        items = list(after)
        matcher = SequenceMatcher(a=list(map(repr, before)), b=list(map(repr, after)))
        for _, old_start, old_end, start, end in matcher.get_opcodes():
            for old, new in zip(range(old_start, old_end), range(start, end), strict=False):
                items[new] = self.value(written[old], before[old], after[new])
        return items


def _place_in(items: list[Any]) -> Callable[[Any], int]:
    places = {id(item): index for index, item in enumerate(items)}
    return lambda item: places[id(item)]
