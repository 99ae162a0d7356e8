"""Finds each place where a workflow names a parameter or a block's result, and renames those references."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..document.offsets import replace_spans
from ..document.source import Source
from ..format.schema import BLOCK_TYPES, DEFINITION, LOGIN_SUFFIXES, UNTYPED_BLOCK, WORKFLOW, Role, fields_with
from ..wording import Path
from . import templates
from .code import syntax
from .parts import NEXT, Block, Part, Workflow, name_at

_KEY_FIELDS = fields_with(Role.PARAMETER_KEY)
_LOOSE_TEMPLATES = fields_with(Role.LOOSE_TEMPLATE)
_KEY_OR_TEXT = fields_with(Role.KEY_OR_TEXT)
JSON_FIELDS = frozenset(
    (shape.name, name)
    for shape in BLOCK_TYPES.values()
    for name, field in shape.fields.items()
    if Role.JSON in field.roles
)
_RESULT_LABEL = re.compile(r"""(?:\.get\(\s*["']|\[["']|\.)((?<=["'])[^"']++|\w++)""")
_BARE_EXPRESSION = re.compile(r"\s*[^\W\d]\w*(?:\.\w+|\[[^\]]*\])*\s*(?:\|.*)?")


class Place(NamedTuple):
    """The location of one string in a workflow: `container[key]`, which is at the path `steps` within `part`."""

    part: Part
    steps: Path
    container: Any
    key: Any
    in_key: bool = False
    """Whether the string is the key itself, and not its value."""

    @property
    def text(self) -> str:
        text: str = self.key if self.in_key else self.container[self.key]
        return text

    def write(self, text: str) -> None:
        if not self.in_key:
            self.container[self.key] = text
        elif text != self.key:
            entries = [(text if key == self.key else key, value) for key, value in self.container.items()]
            self.container.clear()
            self.container.update(entries)


def key_places(part: Part) -> Iterator[Place]:
    """Yield the strings that name a parameter or a `<label>_output` directly, as those in `parameter_keys` do."""
    data = part.data
    for field in () if _KEY_FIELDS.isdisjoint(data) else data:
        if field in _KEY_FIELDS and (field in part.shape.fields or part.shape is UNTYPED_BLOCK):
            if field != "parameter_keys":
                yield Place(part, (field,), data, field)
            elif isinstance(data[field], list):
                yield from (Place(part, (field, index), data[field], index) for index in range(len(data[field])))


def template_places(part: Part) -> list[Place]:
    """Return the strings of a part that Skyvern renders with Jinja and that may hold a template."""
    found: list[Place] = []
    rendered = part.shape.templates_in(part.data)
    for field, value in part.data.items():
        if field in rendered:
            if type(value) is not str:
                found += _nested_templates(part, (field,), part.data, field)
            elif "{" in value or field == "loop_variable_reference":
                found.append(Place(part, (field,), part.data, field))
    return found


def _loose_places(part: Part) -> Iterator[Place]:
    """Yield the strings that Skyvern may or may not render. Names in them count as used, but are not checked."""
    untyped = part.shape is UNTYPED_BLOCK
    for field in part.data:
        if field not in part.shape.templates and (field in _LOOSE_TEMPLATES or (untyped and field != "loop_blocks")):
            yield from _nested_templates(part, (field,), part.data, field)


def _nested_templates(part: Part, steps: Path, container: Any, key: Any) -> list[Place]:
    value = container[key]
    if isinstance(value, str):
        return [Place(part, steps, container, key)] if "{" in value else []
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    found = [place for inner in keys for place in _nested_templates(part, (*steps, inner), value, inner)]
    if (part.shape.name, steps[0]) in JSON_FIELDS:  # They come last, since a renamed key no longer leads to its value.
        found += [Place(part, (*steps, inner), value, inner, True) for inner in keys if "{" in str(inner)]
    return found


def key_or_text_places(part: Part) -> Iterator[Place]:
    """Yield the strings that Skyvern first tries as a parameter's key, such as `url: portal_url`."""
    for field in _KEY_OR_TEXT.intersection(part.data):
        if part.shape is not UNTYPED_BLOCK and not part.shape.has_role(field, Role.KEY_OR_TEXT):
            continue
        value = part.data[field]
        if isinstance(value, str):
            yield Place(part, (field,), part.data, field)
        elif isinstance(value, list):
            yield from (Place(part, (field, i), value, i) for i, item in enumerate(value) if isinstance(item, str))


def template_at(place: Place) -> tuple[str, int]:
    """Return a string as Jinja gets it, and the length of any prefix added, such as `{{` for a bare loop reference."""
    return _as_template(place.text, place.steps)


def _as_template(text: str, steps: Path) -> tuple[str, int]:
    if steps == ("code",):
        return syntax.without_comments(text), 0
    if steps == ("loop_variable_reference",) and "{" not in text:
        # Braces are optional here, and anything that is not an expression is a description for a model.
        braced = "{{" + text + "}}"
        return (braced, 2) if _BARE_EXPRESSION.fullmatch(text) or not templates.syntax_error(braced) else ("", 0)
    return text, 0


def listed_keys(part: Part) -> list[str]:
    keys = part.data.get("parameter_keys")
    return [key for key in keys if isinstance(key, str)] if isinstance(keys, list) else []


def names_used(source: Source, part: Part) -> set[str]:
    """Return every parameter key, label and `<label>_output` whose value a part may read."""
    names = {name_at(source, place.container, place.key) or "" for place in key_places(part)}
    names.update(place.container[place.key] for place in key_or_text_places(part))
    for place in (*template_places(part), *_loose_places(part)):
        names.update(reference.name for reference in templates.references(template_at(place)[0]))
    return names


def label_names(workflow: Workflow, labels: Mapping[str, str]) -> dict[str, str]:
    """Turn block renames into variable renames, for `<label>` and `<label>_output`, unless a parameter has the name."""
    names = {**labels, **{f"{old}_output": f"{new}_output" for old, new in labels.items()}}
    keys = workflow.by_key
    return {old: new for old, new in names.items() if old not in keys or keys[old].type == "output"}


def key_names(workflow: Workflow, keys: Mapping[str, str]) -> dict[str, str]:
    """Extend parameter renames to the variables that a credential parameter adds, such as its username."""
    derived = {old + suffix: new + suffix for old, new in keys.items() for suffix in LOGIN_SUFFIXES}
    return {**keys, **{old: new for old, new in derived.items() if old not in workflow.by_key}}


def rename_links(workflow: Workflow, blocks: Iterable[Block], labels: Mapping[str, str]) -> None:
    for block in blocks:
        for link in block.links:
            if (target := workflow.target(link)) is not None and target in labels:
                link.data[NEXT] = labels[target]


def rename_uses(
    source: Source, parts: Iterable[Part], names: Mapping[str, str], labels: Mapping[str, str]
) -> list[Part]:
    """Rename every use of the old `names` in these parts. When blocks are renamed, `labels` maps their labels.

    Return the parts whose meaning this changed, because their code or templates already had a variable with a new name.
    """
    escaped_names = [
        re.escape(name) for name in sorted(names, key=len, reverse=True) if name and not name.isidentifier()
    ]
    non_identifiers = re.compile(rf"""(?<![\w.'"])(?:{"|".join(escaped_names)})(?!\w)""") if escaped_names else None
    clashes = []
    for part in parts:
        if part.shape.name == "code" and part.text("code"):
            listed = {old: names[old] for old in listed_keys(part) if old in names}
            if not _rename_variables(part, listed):
                clashes.append(part)
        for place in (*template_places(part), *_loose_places(part)):
            if not _rename_in_template(place, names, labels, non_identifiers):
                clashes.append(part)
        places = list(key_places(part))
        if part.shape not in (WORKFLOW, DEFINITION):
            places += [place for place in key_or_text_places(part) if place.text not in labels]
        for place in places:
            if (name := name_at(source, place.container, place.key)) is not None and name in names:
                place.write(names[name])
    return clashes


def _rename_variables(part: Part, names: Mapping[str, str]) -> bool:
    """Rename variables in a block's code. Return False if the code already used one of the new names."""
    code = part.text("code")
    found = list(syntax.variables(code)) if names else []
    changes = [(start, start + len(name), names[name]) for name, start in found if name in names]
    part.data["code"] = replace_spans(code, changes)
    return not changes or {name for name, _ in found}.isdisjoint(names.values())


def renamed_in_expression(text: str, names: Mapping[str, str], labels: Mapping[str, str]) -> str:
    """Rename the references in a Jinja expression that has no braces."""
    return replace_spans(text, _renames_in(text, templates.references(f"{{{{{text} }}}}"), 2, names, labels))


def _renames_in(
    text: str, references: list[templates.Reference], ahead: int, names: Mapping[str, str], labels: Mapping[str, str]
) -> list[tuple[int, int, str]]:
    """List the spans to replace in a text. Its references were found with `ahead` more characters before it."""
    changes = []
    for reference in references:
        start, old = reference.start - ahead, reference.name
        if old in names:
            changes.append((start, start + len(old), names[old]))
        elif old == "workflow_run_outputs" and (label := _RESULT_LABEL.match(text, start + len(old))):
            changes += [(*label.span(1), labels[label[1]])] if label[1] in labels else []
    return changes


def _rename_in_template(
    place: Place, names: Mapping[str, str], labels: Mapping[str, str], non_identifiers: re.Pattern[str] | None
) -> bool:
    """Rename the references in one template. Return False if a new name clashes with one that is already there."""
    text = place.text
    if non_identifiers:
        # A name such as `my-block` is not one token, so it can only be matched as text.
        bare = place.steps == ("loop_variable_reference",) and "{" not in text
        spans = [(0, len(text))] if bare else [tag.span() for tag in templates.TAG.finditer(text)]
        found = [match for span in spans for match in non_identifiers.finditer(text, *span) if not match[0].isdigit()]
        text = replace_spans(text, [(*m.span(), names[m[0]]) for m in found])
    template, ahead = _as_template(text, place.steps)
    references = templates.references(template)
    changes = _renames_in(text, references, ahead, names, labels)
    text = replace_spans(text, changes)
    if place.in_key and text != place.key and text in place.container:
        return False  # Two keys would become one, and a value be lost.
    place.write(text)
    # A name that the template binds itself is no longer a reference.
    return not changes or len(templates.references(_as_template(text, place.steps)[0])) == len(references)
