"""Edits the text of a cases file: follows renames in the workflow, and adds cases and rules at the end."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...compare.changes import Renames, Subject, compare
from ...document.offsets import replace_spans
from ...document.source import SourceError
from ...document.splice import SpliceError, dump, rewrite
from ...document.tree import editable_copy, plain, span_of
from ...limits import Limits
from ...model.blocks import BROWSER_TYPES
from ...model.parts import NEXT, Workflow
from ...wording import quote
from .nodes import CaseError, Node
from .reading import list_cases
from .rules import MAX_RULES, Rule, list_rules, may_have_rules
from .scalars import CasesSource, CasesText, source_of

_NOUNS = {"cases": "case", "always": "rule"}

Place = tuple[int, int]
"""A place is the start and end offsets of a name in the text."""


def follow_renames(
    text: str, old: Workflow, new: Workflow, limits: Limits, parse: Callable[[], CasesText] | None = None
) -> str:
    """Rename the labels and parameter keys in a cases text as they were renamed from `old` to `new`.

    A case with pages notes the renames under `renamed`. Every other byte stays. A text that cannot be parsed is
    returned as it is. `parse` may give the text from a cache, and is called only if something was renamed.
    """
    found = Renames(compare(old, new))
    labels, keys = dict(found.new_names[Subject.BLOCK]), found.new_names[Subject.PARAMETER]
    if not labels and not keys:
        return text
    on_pages = {was: now for was, now in labels.items() if old.by_label[was].type in BROWSER_TYPES}
    labels |= {f"{was}_output": f"{now}_output" for was, now in labels.items() if f"{was}_output" not in old.by_label}
    try:
        source = source_of(parse() if parse else text, limits)
    except SourceError:
        return text
    splices = set()  # An alias can lead to one place twice.
    for case in _mappings(_entry(source.root, "cases", list)):
        for places, renames in ((_keys_of(_entry(case, "parameters", dict)), keys), (_labels_in(case), labels)):
            for start, end in places:
                if (name := source.text[start:end].strip("\"'")) in renames:
                    splices.add((start, end, source.text[start:end].replace(name, renames[name])))
    text = source.bom + replace_spans(source.text, sorted(splices))
    if any(rule.renamed(found) != rule for rule in map(_rule_of, _mappings(_entry(source.root, "always", list)))):
        with contextlib.suppress(SourceError, SpliceError):  # A rule that keeps an old name is reported as invalid.
            text = _rename_in_rules(CasesSource(text, limits), found)
    if any("pages" in case for case in _mappings(_entry(source.root, "cases", list))):
        with contextlib.suppress(SourceError, SpliceError):
            return _note_renames(CasesSource(text, limits), {"blocks": on_pages, "parameters": keys})
    return text


def _rule_of(entry: dict[Any, Any]) -> Rule:
    return Rule("", _entry(entry, "after", str), _entry(entry, "that", str))


def _rename_in_rules(source: CasesSource, renames: Renames) -> str:
    """Raises SourceError or SpliceError."""
    data = editable_copy(source.root)
    for was, entry in zip(_mappings(source.root["always"]), _mappings(data["always"]), strict=True):
        rule = _rule_of(was)
        renamed = rule.renamed(renames)
        for key in ("after", "that"):
            if getattr(renamed, key) != getattr(rule, key):
                entry[key] = getattr(renamed, key)
    result, _ = rewrite(source, data)
    return result.bom + result.text


def _note_renames(source: CasesSource, renames: dict[str, dict[str, str]]) -> str:
    """Bring `renamed` up to date in each case that has pages. Raises SourceError or SpliceError."""
    data = editable_copy(source.root)
    for case in (case for case in _mappings(data["cases"]) if "pages" in case):
        noted = {kind: _chained(_entry(case.get("renamed"), kind, dict), new) for kind, new in renames.items()}
        if any(noted.values()):
            case["renamed"] = {kind: names for kind, names in noted.items() if names}
        else:
            case.pop("renamed", None)
    result, _ = rewrite(source, data)
    return result.bom + result.text


def _chained(earlier: dict[Any, Any], later: dict[str, str]) -> dict[str, str]:
    """Combine two sets of renames, each by the old name, into one from the first name to the last."""
    both = {was: now for was, now in later.items() if was not in earlier.values()}
    both |= {was: later.get(str(now), now) for was, now in earlier.items()}
    return {was: now for was, now in both.items() if was != now}


def add_cases(text: str, more: str, limits: Limits, *, skip_known: bool = False) -> str:
    """Append the cases and rules of the text `more` to `text`, which may be blank. Raises CaseError.

    A name that both texts have is an error, unless `skip_known`.
    """
    added = named_entries(more, limits)
    if not text.strip():
        return more
    known = named_entries(text, limits)
    new = {place: node for place, node in added.items() if place not in known}
    for (key, name), node in added.items():
        if (key, name) in known and not skip_known:
            node.refuse(f"there is a {_NOUNS[key]} named {quote(name)} already, and it cannot be replaced")
    if sum(key == "always" for key, _ in known | new) > MAX_RULES:
        raise CaseError(1, 1, "", f"there would be over {MAX_RULES} rules")
    try:
        source = CasesSource(text, limits)
        data = editable_copy(source.root)
        for (key, _), node in new.items():
            entry = plain(node.value)
            data[key] = data.get(key) or []
            data[key].append(json.loads(json.dumps(entry)) if source.is_json else entry)  # JSON has no bare words.
        result, _ = rewrite(source, data)
    except (SourceError, SpliceError) as error:
        raise CaseError(1, 1, "", f"nothing can be added: {getattr(error, 'message', error)}") from None
    return result.bom + result.text


def named_entries(text: str, limits: Limits) -> dict[tuple[str, str], Node]:
    """List the cases and rules of a file, each by the key of its list and its name. Raises CaseError."""
    rules = list_rules(text, limits) if may_have_rules(text) else {}
    lists = {"cases": list_cases(text, limits), "always": rules}
    return {(key, name): node for key, nodes in lists.items() for name, node in nodes.items()}


def cases_not_in(text: str, others: list[str], limits: Limits) -> str:
    """Make a cases file of the cases and rules in `text` whose names are in none of `others`, or "" if there are none.

    A text that cannot be parsed counts as having none.
    """

    def listed(cases: str) -> dict[tuple[str, str], Node]:
        try:
            return named_entries(cases, limits)
        except CaseError:
            return {}

    known = {place for other in others for place in listed(other)}
    found: dict[str, list[dict[str, Any]]] = {"cases": [], "always": []}
    for (key, name), node in listed(text).items():
        if (key, name) not in known:
            found[key].append({"name": name, **plain(node.value)})
    return cases_text(**found)


def cases_text(cases: list[dict[str, Any]], always: Sequence[dict[str, Any]] = ()) -> str:
    """Write a cases file, or "" if it would have nothing."""
    lists = {key: list(entries) for key, entries in (("cases", cases), ("always", always)) if entries}
    return dump(lists) if lists else ""


def _labels_in(case: dict[Any, Any]) -> Iterator[Place]:
    expect = _entry(case, "expect", dict)
    outputs = _entry(expect, "outputs", dict)
    yield from _keys_of(_entry(case, "blocks", dict))
    yield from _keys_of(outputs)
    entries: list[tuple[Any, Any]] = [(expect, "ends_at"), (expect, "never_ran")]
    for listed in (_entry(expect, "path", list), _entry(expect, "never_ran", list)):
        entries += [(listed, index) for index in range(len(listed))]
    entries += [(request, "block") for request in _mappings(_entry(expect, "requests", list))]
    entries += [(output, NEXT) for output in _mappings(outputs.values())]
    yield from ((span.start, span.end) for container, key in entries if (span := span_of(container, key)))


def _keys_of(mapping: dict[Any, Any]) -> Iterator[Place]:
    return ((span.key_start, span.key_end) for key in mapping if (span := span_of(mapping, key)))


def _entry(mapping: Any, key: str, kind: type) -> Any:
    """Return `mapping[key]` if it is of type `kind`, and otherwise an empty `kind`."""
    return mapping[key] if isinstance(mapping, dict) and isinstance(mapping.get(key), kind) else kind()


def _mappings(items: Any) -> Iterator[dict[Any, Any]]:
    return (item for item in items if isinstance(item, dict))
