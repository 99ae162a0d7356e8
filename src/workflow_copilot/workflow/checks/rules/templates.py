"""These rules find Jinja templates that are invalid, or that do not render what their author meant."""

import re
from collections.abc import Iterator
from itertools import chain

from ...diagnostics import Severity
from ...format.schema import LOGIN_SUFFIXES, LOOP_VARIABLES, RESERVED_KEYS, RUN_VARIABLES, Role, Style
from ...format.spellings import typos_of
from ...model.analysis import Analysis, Finding, Timing
from ...model.blocks.file_addresses import DOWNLOAD_FOLDER, PARSER, reader_of
from ...model.loops import REFERENCE
from ...model.parts import Block, mappings_in
from ...model.references import JSON_FIELDS, Place
from ...model.templates import TAG, references
from ...wording import advice, nearest, quote
from ..rule import rule
from .data_shapes import effect_of_an_error


@rule("template-syntax", Severity.ERROR)
def template_syntax(workflow: Analysis) -> Iterator[Finding]:
    """A template is not valid Jinja.

    Skyvern cannot render it, so its block fails.

    Example:
        - blocks: [{block_type: task, label: buy, navigation_goal: "Buy for {{ current_date | uper }}"}]
        + blocks: [{block_type: task, label: buy, navigation_goal: "Buy for {{ current_date | upper }}"}]
    """
    for place, text in workflow.templates if workflow.template_errors else ():
        # Without braces, a loop's reference that is not an expression is a description for a model.
        is_fatal = "{" in place.text and not place.part.shape.has_role(place.steps[0], Role.SURVIVES_ERRORS)
        if (error := workflow.template_errors.get(text)) and is_fatal:
            yield Finding(
                place.part, place.steps, f"{place.part.name_of(place.steps)} is not a valid template: {error}"
            )


@rule("ignored-template", Severity.WARNING)
def ignored_template(workflow: Analysis) -> Iterator[Finding]:
    """A template in a terminate block's `error_code`, or in a `text_prompt`'s schema, is not valid Jinja.

    The block does not fail. Skyvern drops the code, and leaves the schema's text as it is written.

    Example:
        - blocks: [{block_type: terminate, label: stop, reason: Closed, error_code: "{{ current_date | uper }}"}]
        + blocks: [{block_type: terminate, label: stop, reason: Closed, error_code: "{{ current_date | upper }}"}]
    """
    for place, text in workflow.templates if workflow.template_errors else ():
        part, steps = place.part, place.steps
        if (error := workflow.template_errors.get(text)) and part.shape.has_role(steps[0], Role.SURVIVES_ERRORS):
            yield Finding(part, steps, f"{part.name_of(steps)} is never filled in, as it is no valid template: {error}")


_ENDS_IN_JSON = re.compile(r"\|\s*json\s*-?\Z")


@rule("json-filter-in-text", Severity.ERROR)
def json_filter_in_text(workflow: Analysis) -> Iterator[Finding]:
    """In a request's body or headers, or a trigger's payload, `{{ x | json }}` is only a part of a value.

    That filter replaces a whole value with typed data, so among other text it fails the block.

    Example:
        - blocks: [{block_type: http_request, label: get, url: a.com, body: {q: "day={{ current_date | json }}"}}]
        + blocks: [{block_type: http_request, label: get, url: a.com, body: {q: "day={{ current_date | tojson }}"}}]
    """
    for place, text in workflow.templates:
        shape, field = place.part.shape, str(place.steps[0])
        if "json" not in text or not (
            (shape.name, field) in JSON_FIELDS or shape.templates.get(field) is Style.PAYLOAD
        ):
            continue
        tags = list(TAG.finditer(text))
        # Statements and comments may leave the expression standing alone.
        is_mixed = all(tag["expression"] for tag in tags) and any(
            _ENDS_IN_JSON.search(tag["expression"]) and tag[0] != text.strip() for tag in tags
        )
        if is_mixed and text not in workflow.template_errors:
            message = f'{place.part.name_of(place.steps)} has "| json" among other text, so the block fails'
            yield Finding(place.part, place.steps, f'{message}; write "| tojson", or remove the other text')


_LONE_BRACE = re.compile(r"\{(?<!\{\{) *+[^\W\d]")
_BRACED = re.compile(r"\$?\{ *+(?P<inside>(?P<name>[^\W\d]\w*+)(?:[.\[][^{}\s]*+)?(?: *+\|[^{}\n]*+)?) *+\}")
_GRAPHQL = re.compile(r"\s*+(?:(?:query|mutation|subscription)\b\s*+\w*+|\{\s*+\w++)\s*+[({]")


@rule("single-brace", Severity.WARNING)
def single_brace(workflow: Analysis) -> Iterator[Finding]:
    """A name stands in single braces, as in `{month}` or `${month}`.

    Skyvern fills in only double braces, so the text is used as it is written.

    Example:
        - blocks: [{block_type: goto_url, label: open, url: "example.com/{current_date}"}]
        + blocks: [{block_type: goto_url, label: open, url: "example.com/{{ current_date }}"}]
    """
    for (part, steps, *_), found in single_braces(workflow):
        suggestion = f"{{{{ {found['inside'].strip()} }}}}"
        message = f"{part.name_of(steps)} has {quote(found[0])}, which is not filled in"
        yield Finding(part, steps, f"{message}; write {quote(suggestion)}", suggestion, needle=found["name"])


def single_braces(workflow: Analysis) -> Iterator[tuple[Place, re.Match[str]]]:
    for place, text in workflow.templates:
        # Python has braces of its own, and Skyvern strips them from a loop's reference.
        if not _LONE_BRACE.search(text) or place.steps[0] in ("code", REFERENCE) or _GRAPHQL.match(text):
            continue
        for found in _BRACED.finditer("" if text in workflow.template_errors else TAG.sub("\n", text)):
            name = found["name"]
            is_label = name in workflow.by_label and name != found["inside"]
            if is_label or name in RESERVED_KEYS or workflow.is_key(name):
                yield place, found


# Many names have these in common, so they are no sign of a misspelling.
_COMMON_WORDS = re.compile(r"^(?:current|workflow)_?|_output$", re.IGNORECASE)
_DATE_WORDS = frozenset(["date", "today", "now", "time", "timestamp", "datetime"])
_LOOP_WORDS = {"item": "current_value", "row": "current_value", "index": "current_index", "loop": "current_index"}


@rule("undefined-name", Severity.WARNING)
def undefined_name(workflow: Analysis) -> Iterator[Finding]:
    """A template uses a name that nothing defines.

    The name renders as empty text, and taking a field from it fails the block.

    Example:
        - blocks: [{block_type: goto_url, label: open, url: "example.com/{{ today }}"}]
        + blocks: [{block_type: goto_url, label: open, url: "example.com/{{ current_date }}"}]
    """
    # missing-field reports parameters that are written at the top level.
    misplaced = {str(item.get("key")) for _, item in mappings_in(workflow.root.get("parameters"))}
    reported = set()
    for use in workflow.template_uses:
        name = use.name
        if workflow.defines(name) or name in use.part.shape.fields[str(use.steps[0])].variables:
            continue
        if name in misplaced or (use.part, use.steps, name) in reported or _is_secret_field(workflow, name):
            continue
        reported.add((use.part, use.steps, name))
        suggestion = _intended_name(workflow, name, use.part.block)
        if use.steps == ("loop_variable_reference",):
            if "{" not in use.part.text("loop_variable_reference") and not (
                suggestion or use.attributes or "_" in name
            ):
                continue  # A single word may be a description for the model.
            effect = "so a model is asked to find it on the page"
        elif use.guarded:
            effect = "so it never has a value"
        else:
            effect = f"so {effect_of_an_error(use)}" if use.attributes else "so it renders as empty"
        if use.attributes[:1] and name == "parameters" and use.attributes[0] in workflow.by_key:
            suggestion = str(use.attributes[0])
        hint = advice(suggestion) or "; declare it under parameters"
        if name == DOWNLOAD_FOLDER:
            reader = reader_of(use.part.block, str(use.steps[0])) if use.part.block else None
            suggestion = DOWNLOAD_FOLDER if reader and reader.folder else ""
            hint = "; write it alone, with no braces" if suggestion else f"; {(reader or PARSER).advice}"
        yield use.finding(f"which is not defined, {effect}{hint}", suggestion)


def _intended_name(workflow: Analysis, name: str, block: Block | None) -> str:
    """Return the name that an undefined one was probably meant to be, if that has a value in this block."""
    loop = block if block and block.type == "while_loop" else block and block.scope.loop
    of_loop = [] if not loop else ["current_index"] if loop.type == "while_loop" else sorted(LOOP_VARIABLES)
    results = (f"{label}_output" for label in workflow.by_label)
    found = workflow.nearest(name, chain(workflow.by_key, results, workflow.by_label, sorted(RUN_VARIABLES), of_loop))
    stem = _COMMON_WORDS.sub("", name)
    producer = workflow.producer_of(found)
    is_too_early = producer and block and workflow.timing(producer, block) is Timing.NEVER
    if found and not is_too_early and _is_alike(name, found):
        return found
    if stem in _DATE_WORDS:
        return "current_date"
    return _LOOP_WORDS[stem] if _LOOP_WORDS.get(stem) in of_loop else ""


def _is_alike(name: str, found: str) -> bool:
    """Return whether two similar names still are so once a shared `current_`, `workflow_` or `_output` is removed."""
    stem, other = _COMMON_WORDS.sub("", name).lower(), _COMMON_WORDS.sub("", found).lower()
    if len(stem) == len(name) or len(other) == len(found):
        return True
    return other.startswith(stem) or bool(typos_of(stem, [other]) or (len(stem) > 4 and nearest(stem, [other])))


def _is_secret_field(workflow: Analysis, name: str) -> bool:
    return any(name.removesuffix(suffix) in workflow.by_key for suffix in LOGIN_SUFFIXES)


_METHOD = re.compile(r"\.(items|keys|values)\b(?!\s*\()")
_PATH = re.compile(r"\w+(?>(?:\.\w+|\[[^\]]*\])*)\s*\(?")


@rule("method-for-field", Severity.WARNING)
def method_for_field(workflow: Analysis) -> Iterator[Finding]:
    """A template writes `.items`, `.keys` or `.values` to take a field of that name.

    Jinja gives the mapping's method, and not the field.

    Example:
          parameters: [{parameter_type: workflow, key: cart, workflow_parameter_type: json}]
        - blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ cart.items }}"}]
        + blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ cart['items'] }}"}]
    """
    for (part, steps, *_), text in workflow.templates:
        if text in workflow.template_errors or not _METHOD.search(text):
            continue
        paths = (path[0] for reference in references(text) if (path := _PATH.match(text, reference.start)))
        if method := next(filter(None, map(_METHOD.search, paths)), None):
            meant = f"['{method[1]}']"
            fault = f"has {method[0]}, which is a method of the mapping; for a field of that name, write {meant}"
            yield Finding(part, steps, f"{part.name_of(steps)} {fault}", meant, needle=method[0])
