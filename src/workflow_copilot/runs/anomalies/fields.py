"""Finds the fields in a block's outputs, and gathers each one's values from all rows and all passes of a loop."""

import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from workflow_copilot.runs.shapes import ID_AS_KEY, MAX_DEPTH
from workflow_copilot.workflow.secrets.redact import parse

from . import columns
from .columns import Reader, Reading

MAX_VALUES = 48
MAX_KEYS = 60
ROOT = "0"
_FEW_KEYS = 16

_PLAIN_KEY = re.compile(r"[a-z_][A-Za-z0-9_]{0,39}")
_SCREENSHOTS = [f"{owner}_screenshot{end}" for owner in ("task", "workflow") for end in ("s", "_artifact_ids")]
_SKYVERNS_OWN = {
    "extracted_information": ["task_id", "status", "summary", "failure_reason", "failure_category", "errors"],
    "task_id": _SCREENSHOTS,
    "downloaded_files": ["downloaded_file_urls", "downloaded_file_artifact_ids"],
    "checksum": ["modified_at", "artifact_id"],
    "status_code": ["status_code", "headers", "response_headers", "request_headers", "request_method"],
    "request_url": ["url"],
    "body": ["response_body"],
    "workflow_permanent_id": ["workflow_permanent_id", "workflow_run_id", "status", "failure_reason"],
}
"""The keys that hold no data, by a key that shows an object to be a result of Skyvern's."""

T = TypeVar("T")


class Field(NamedTuple):
    id: str
    """A short hash of the path."""
    path: str
    key: str
    reading: Reading


class _Found(NamedTuple):
    key: str
    step: str
    values: list[Any]
    is_name: bool = True
    """False if the key may be data, such as a customer's name."""


def sample(items: Sequence[T], most: int = MAX_VALUES) -> list[T]:
    """Pick items from all over a sequence, the first included. Steps of the golden ratio match no period in it."""
    if len(items) <= most:
        return list(items)
    return [items[at] for at in sorted({int(step * 0.6180339887 % 1 * len(items)) for step in range(most)})]


def fields_of(outputs: list[Any], most: int, read: Reader) -> list[Field]:
    """List at most so many fields of a block's outputs, outermost first."""
    fields = [Field(ROOT, "", "", read(outputs, ""))]
    pending = deque([(fields[0], 0, True)])
    while pending:
        parent, depth, is_named = pending.popleft()
        children = list(_children(parent)) if depth < MAX_DEPTH else []
        if len(fields) + len(children) > most:
            parent.reading.column.records = 0  # So those that were not read do not count as missing.
        siblings = {}
        for key, step, values, is_name in children[: most - len(fields)]:
            path = parent.path + step
            values = [parse(one) if type(one) is str and one.startswith(("{", "[")) else one for one in values]
            field = Field(_id_of(parent.id, step[:200]), path.removeprefix("."), key, read(values, key))
            column = field.reading.column
            column.parent, column.name = parent.id, field.path[:200] if is_named and is_name else ""
            fields.append(field)
            if step not in ("[]", ".*"):
                siblings[field.id] = field.reading
            if field.reading.is_nested:
                pending.append((field, depth + 1, is_named and is_name))
        if len(siblings) > 1:
            columns.relate(siblings)
    return fields


def is_item(field_id: str) -> bool:
    """Tell whether a field stands for all items of a list or table, so that a run can lack it with nothing missing."""
    return field_id.endswith("*")


@lru_cache(maxsize=4096)
def _id_of(parent_id: str, step: str) -> str:
    """Hash a path. A key that may be data counts for only 12 bits, which too many texts share to say which it was."""
    if step in ("[]", ".*"):
        return f"{zlib.crc32(f'{parent_id}{step}'.encode()) >> 8:x}*"
    step = step if step[0] == "[" or _PLAIN_KEY.fullmatch(step[1:]) else str(columns.bucket_of(step, 4096))
    return f"{zlib.crc32(f'{parent_id} {step}'.encode()) >> 8:x}"


def _children(parent: Field) -> Iterator[_Found]:
    column, values = parent.reading.column, parent.reading.values
    lists = [one for one in values if type(one) is list]
    if lists and is_item(parent.id) and all(len(one) <= MAX_KEYS and dict not in map(type, one) for one in lists):
        # A list of lists is a table whose columns have numbers.
        column.records = len(rows := [one for one in lists if one])
        for at in range(max(map(len, lists))):
            yield _Found("", f"[{at}]", [row[at] if at < len(row) else None for row in rows])
        return
    if lists:
        column.rows = sum(map(len, lists)) / len(lists)
        if items := sample([item for one in lists for item in sample(one)]):
            yield _Found(parent.key, "[]", items)
    if not (objects := [one for one in values if type(one) is dict and one]):
        return
    if _is_table(objects):
        column.rows = sum(map(len, objects)) / len(objects)
        yield _Found("", ".*", sample([item for one in objects for item in sample(list(one.values()))]))
        return
    keys = dict.fromkeys(chain.from_iterable(islice(one, MAX_KEYS) for one in objects))
    column.records = len(objects) if max(map(len, objects)) <= MAX_KEYS else 0
    own = {key for sign in _SKYVERNS_OWN.keys() & keys for key in _SKYVERNS_OWN[sign]}
    ids = dict.fromkeys(filter(ID_AS_KEY.search, keys))
    if ids:  # Such as a column for each of the last months, which come and go.
        yield _Found("", ".*", sample([one[key] for one in objects for key in islice(one, MAX_KEYS) if key in ids]))
    for key in islice(keys, 2 * MAX_KEYS):
        if key not in own and key not in ids:
            is_name = _PLAIN_KEY.fullmatch(key) or (len(objects) > 2 and all(key in one for one in objects))
            yield _Found(key, f".{key}", [one.get(key) for one in objects], bool(is_name) and key.isprintable())


def _is_table(objects: list[dict[str, Any]]) -> bool:
    """Tell whether the keys of some objects are data, such as ids or people's names, rather than names of fields."""
    first = objects[0]
    keys, items = list(islice(first, _FEW_KEYS)), list(islice(first.values(), _FEW_KEYS))
    if ID_AS_KEY.search(keys[0]) and sum(bool(ID_AS_KEY.search(key)) for key in keys) > 0.8 * len(keys):
        return True
    if len(objects) > 1 and objects[-1].keys() == first.keys():
        return False
    kinds = set(map(type, items))
    if len(kinds) > 1 and kinds != {int, float}:
        return False
    is_plain = all(map(_PLAIN_KEY.fullmatch, keys))
    if kinds == {dict} and all(item.keys() == items[0].keys() for item in items):
        return len(keys) > 2 or not is_plain
    return len(first) > (MAX_KEYS if is_plain else _FEW_KEYS)
