"""Lists how two workflows differ, block by block, and judges whether they are versions of one workflow."""

import functools
import json
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ..checks.read import read_or_empty
from ..document.tree import same
from ..model.analysis import Analysis
from ..model.parts import NEXT, Workflow
from ..wording import Path, format_path, quote


class Subject(Enum):
    BLOCK = "block"
    PARAMETER = "parameter"
    SETTINGS = "settings"


class ChangeKind(Enum):
    ADDED = "added"
    REMOVED = "removed"
    MOVED = "moved"
    RENAMED = "renamed"
    CHANGED = "changed"


@dataclass(frozen=True)
class FieldChange:
    """A field with its value before and after, as JSON. A value is None where the field is absent."""

    field: str
    before_json: str | None
    after_json: str | None


@dataclass(frozen=True)
class Change:
    subject: Subject
    kind: ChangeKind
    name: str = ""
    old_name: str = ""
    fields: tuple[FieldChange, ...] = ()

    def __str__(self) -> str:
        """Describe the change in one line, which shows no field's value."""
        if self.kind is ChangeKind.RENAMED:
            return f"renamed {self.subject.value} {quote(self.old_name)} to {quote(self.name)}"
        what = "the settings" if self.subject is Subject.SETTINGS else f"{self.subject.value} {quote(self.name)}"
        fields = ", ".join(change.field for change in self.fields[:20]) + (", ..." if len(self.fields) > 20 else "")
        return f"{self.kind.value} {what}{': ' if fields else ''}{fields}"


class Renames:
    """Looks up the old name for a new one, and the new for an old, among the renames in a list of changes."""

    def __init__(self, found: Iterable[Change]) -> None:
        self.old_names: dict[Subject, dict[str, str]] = {subject: {} for subject in Subject}
        self.new_names: dict[Subject, dict[str, str]] = {subject: {} for subject in Subject}
        for change in found:
            if change.kind is ChangeKind.RENAMED:
                self.old_names[change.subject][change.name] = change.old_name
                self.new_names[change.subject][change.old_name] = change.name


def changes(before: str, after: str) -> list[Change]:
    """List the changes between two texts: settings, then parameters, then blocks. Unparsable text counts as empty."""
    return [] if before == after else compare(read_or_empty(before), read_or_empty(after))


def undoes(workflow: Workflow, earlier: Workflow, present: Workflow, *, wholly: bool = False) -> bool:
    """Tell whether `workflow` reverts any of the changes from `earlier` to `present`, or with `wholly`, all of them."""
    way_back, taken = _change_set(present, earlier), _change_set(present, workflow)
    return bool(way_back & taken) and (way_back <= taken or not wholly)


def _change_set(before: Workflow, after: Workflow) -> set[object]:
    """Return the changes between two workflows as a set, with a separate item for each changed field."""
    found = compare(before, after)
    return {(change.subject, change.kind, change.name, field) for change in found for field in change.fields or [None]}


def compare(old: Workflow, new: Workflow) -> list[Change]:
    """List the changes between two parsed workflows: settings, then parameters, then blocks."""
    settings = tuple(_field_changes(_settings(old), _settings(new), ()))
    return [
        *([Change(Subject.SETTINGS, ChangeKind.CHANGED, fields=settings)] if settings else []),
        *_item_changes(Subject.PARAMETER, _parameters(old), _parameters(new)),
        *_item_changes(Subject.BLOCK, _blocks(old), _blocks(new)),
    ]


@functools.lru_cache(maxsize=1)
def changes_between(old: Analysis, new: Analysis) -> tuple[Change, ...]:
    """Call `compare` and cache the last result, since handling one edit needs it several times."""
    return tuple(compare(old, new))


@dataclass(eq=False)
class _Item:
    """A block or a parameter, in the form in which it is compared."""

    name: str
    type: str
    fields: dict[Any, Any]
    """These are all of its fields except its name and the blocks inside it."""
    parent: "_Item | None" = None

    @property
    def content(self) -> str:
        """The field values as one string, without name, type or link. It is used to recognize a renamed item."""
        pairs = sorted(self.fields.items(), key=lambda pair: str(pair[0]))
        return _json([value for key, value in pairs if key not in (NEXT, "block_type", "parameter_type")])


def _without(data: dict[Any, Any], *keys: str) -> dict[Any, Any]:
    rest = dict(data)
    for key in keys:
        rest.pop(key, None)
    return rest


def _settings(workflow: Workflow) -> dict[Any, Any]:
    definition = _without(workflow.definition.data, "blocks", "parameters")
    return {**({} if workflow.is_bare else workflow.root), "workflow_definition": definition}


def _parameters(workflow: Workflow) -> list[_Item]:
    return [_Item(parameter.key, parameter.type, _without(parameter.data, "key")) for parameter in workflow.parameters]


def _blocks(workflow: Workflow) -> list[_Item]:
    items: dict[object, _Item] = {}
    for block in workflow.blocks:
        fields = _without(block.data, "label", "loop_blocks") if block.body else _without(block.data, "label")
        items[block] = _Item(block.label, block.type, fields, items.get(block.scope.loop))
    return list(items.values())


def _item_changes(subject: Subject, old: list[_Item], new: list[_Item]) -> Iterator[Change]:
    was = _match(old, new)
    kept, moved = set(was.values()), _moved(old, new, was)
    yield from (Change(subject, ChangeKind.REMOVED, item.name) for item in old if item not in kept)
    for item in new:
        if item not in was:
            yield Change(subject, ChangeKind.ADDED, item.name)
            continue
        if item.name != was[item].name:
            yield Change(subject, ChangeKind.RENAMED, item.name, was[item].name)
        if item in moved:
            yield Change(subject, ChangeKind.MOVED, item.name)
        if not same(was[item].fields, item.fields):
            fields = tuple(_field_changes(was[item].fields, item.fields, ()))
            yield Change(subject, ChangeKind.CHANGED, item.name, fields=fields)


def _match(old: list[_Item], new: list[_Item]) -> dict[_Item, _Item]:
    """Map each new block or parameter to its old version: by name, else by equal content, else by similar content.

    A match by similar content also needs the same type, and the same matched item before it in the list.
    """
    was: dict[_Item, _Item] = {}

    def pair(key: Callable[[_Item], Hashable], fits: Callable[[_Item, _Item], bool] = lambda _old, _new: True) -> None:
        taken = set(was.values())
        waiting: dict[Hashable, deque[_Item]] = defaultdict(deque)
        for item in old:
            if item not in taken:
                waiting[key(item)].append(item)
        for item in new:
            if item not in was and (queue := waiting.get(key(item))) and fits(queue[0], item):
                was[item] = queue.popleft()

    repeated = {name for name, count in Counter(item.name for item in old).items() if count > 1}
    if repeated:  # Their names do not tell them apart.
        pair(lambda item: (item.name, item.content))
    pair(lambda item: item.name)
    if len(was) in (len(old), len(new)):
        return was
    pair(lambda item: (item.type, item.content))
    spot: dict[_Item, _Item | None] = {}  # The last matched item before each, as it is in the old list.
    for items, as_old in ((old, {item: item for item in was.values()}), (new, was)):
        last = None
        for item in items:
            spot[item], last = last, as_old.get(item, last)
    pair(lambda item: (item.type, spot[item]), _alike)
    return was


def _alike(one: _Item, other: _Item) -> bool:
    from rapidfuzz import fuzz

    return fuzz.ratio(one.content[:2000], other.content[:2000]) >= 70


def _moved(old: list[_Item], new: list[_Item], was: dict[_Item, _Item]) -> set[_Item]:
    """Return the items to report as moved: those now in another loop, and the fewest that explain the new order."""
    position = {item: index for index, item in enumerate(old)}
    siblings: dict[_Item | None, list[_Item]] = defaultdict(list)
    for item in new:
        if item in was and was[item].parent is (was.get(item.parent, item.parent) if item.parent else None):
            siblings[item.parent].append(item)
    stayed = {
        items[i] for items in siblings.values() for i in _longest_increasing([position[was[item]] for item in items])
    }
    return was.keys() - stayed


def _longest_increasing(numbers: Sequence[int]) -> Iterator[int]:
    """Yield the indexes of a longest increasing subsequence, from last to first."""
    ends: list[int] = []
    previous: list[int] = []
    for index, number in enumerate(numbers):
        length = bisect_left(ends, number, key=numbers.__getitem__)
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    index = ends[-1] if ends else -1
    while index >= 0:
        yield index
        index = previous[index]


_ABSENT = object()


def _field_changes(old: Any, new: Any, path: Path) -> Iterator[FieldChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _field_changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif same(old, new):
        return
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(old[0], dict):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _field_changes(*pair, (*path, index))
    else:
        yield FieldChange(format_path(path), *(None if value is _ABSENT else _json(value) for value in (old, new)))


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except (ValueError, TypeError):  # JSON has no .inf or .nan, and takes few kinds of key.
        return json.dumps(str(value), ensure_ascii=False)


def are_similar(one: Workflow, other: Workflow) -> bool:
    """Tell whether two workflows seem to be versions of one: they share half or more of the smaller one's fields."""
    ours, theirs = _distinctive_fields(one), _distinctive_fields(other)
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


def _distinctive_fields(workflow: Workflow) -> set[tuple[object, str]]:
    """Return the blocks' (field, value) pairs, without the types, links and defaults that any two workflows share."""
    return {
        (field, repr(value))
        for block in workflow.blocks
        for field, value in block.data.items()
        if field not in ("block_type", "loop_blocks", "method", NEXT) and value != block.shape.defaults.get(field)
    }
