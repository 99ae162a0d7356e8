"""Describes the format of cases files as JSON Schema, for editors. It knows no workflow's labels or parameters."""

import re
from typing import Any

from ..world import Status
from .case import METHODS
from .nodes import LISTS
from .page_names import PAGES_SUFFIX
from .rules import MAX_EXPRESSION_CHARS, MAX_NAME_CHARS, MAX_RULES

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number", "boolean"]}  # It is read as it is written, whatever YAML makes of it.


def cases_schema() -> Schema:
    """Build the schema, in draft 7, which every editor knows."""
    methods = [*METHODS, *map(str.lower, METHODS)]
    until_changed = ("Written by add-case: this applies only until the workflow is changed here.", _TEXT)
    answer = _object(
        status=("The HTTP status. 200 if left out.", {"type": "integer", "minimum": 200, "maximum": 599}),
        body=("The response's JSON, or its text. Unknown if left out.", {}),
        headers=("The response's headers.", _mapping(_TEXT)),
        fails=("No answer comes, for this reason, such as a timeout. It stands alone.", _TEXT),
        until_changed=until_changed,
    )
    result = _object(
        output=("The block's output.", {}),
        fails=("The block fails, for this reason.", _TEXT),
        cancels=("The run is cancelled here, as when a person rejects a human_interaction.", _TEXT),
        terminates=("The block terminates the run, for this reason.", _TEXT),
        until_changed=until_changed,
    )
    request = _object(
        method=("Its method.", {"enum": methods}),
        url=("Its whole URL, as rendered.", _TEXT),
        body=("Its whole body.", {}),
        headers=("These headers; others are not compared. Null is for one that is not sent.", {"type": "object"}),
        block=("The label of the block that sends it.", _TEXT),
    )
    expect = _object(
        outcome=("How the run ends.", {"enum": [*(status.value for status in Status), "cancelled"]}),
        path=("The label of every execution, in order.", {"type": "array", "items": _TEXT}),
        requests=("Every request, in order. A field left out is not compared.", {"type": "array", "items": request}),
        outputs=("By label, a block's last output, or some fields of it.", {"type": "object", "minProperties": 1}),
        never_ran=("Labels of blocks that must not run.", _one_or_more(_TEXT)),
        ends_at=("The label of the block that fails, terminates or cancels the run.", _TEXT),
    )
    routes = {"propertyNames": {"pattern": rf"^({'|'.join(methods)})\s+(/|https?://)"}}
    renamed = _object(
        blocks=("By its label in the pages, a block's label now.", _mapping(_TEXT)),
        parameters=("By its key in the pages, a parameter's key now.", _mapping(_TEXT)),
    )
    file_name = {"type": "string", "pattern": rf"^\w[\w.-]*{re.escape(PAGES_SUFFIX)}$"}
    case = _object(
        name=("What the case shows. No two are alike.", _TEXT),
        description=("A note for people.", {}),
        parameters=("The run's parameters, by key.", _mapping({})),
        today=("The run's current_date, such as 2026-03-01.", {"type": "string", "format": "date"}),
        retries=("False simulates one attempt, whatever the retry_policy says.", {"type": "boolean"}),
        http=('Answers by "METHOD /path". A list is played in order.', _mapping(_one_or_more(answer)) | routes),
        blocks=("By label, results that cannot be worked out.", _mapping(_one_or_more(result))),
        pages=("A file of recorded pages beside this one, from add-case. Page code is run on them.", file_name),
        renamed=("What was renamed since the pages were recorded.", renamed),
        code_that_ran=("Written by add-case: tells a fix's selectors from those of the run that failed.", _TEXT),
        expect=("What must hold. If left out, the run must complete.", expect | {"minProperties": 1}),
    )
    expression = {
        "type": "string",
        "minLength": 1,
        "maxLength": MAX_EXPRESSION_CHARS,
        "not": {"pattern": r"^\s*\{[{%]"},
    }
    rule = _object(
        name=("What must hold, in words. No two are alike.", _TEXT | {"maxLength": MAX_NAME_CHARS}),
        description=("A note for people.", {}),
        after=("It is checked each time that this block completes. If left out, when the run completes.", _TEXT),
        that=("A Jinja expression that must be true, with no braces around it.", expression),
    ) | {"required": ["name", "that"]}
    entries: Schema = {"type": ["array", "null"]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Cases of a Skyvern workflow",
        "anyOf": [{"required": [key], "properties": {key: {"type": "array", "minItems": 1}}} for key in LISTS],
        **_object(
            cases=("Each is one simulated run.", entries | {"items": case}),
            always=("Rules for every case and every real run.", entries | {"maxItems": MAX_RULES, "items": rule}),
        ),
    }


def _object(**fields: tuple[str, Schema]) -> Schema:
    properties = {name: {"description": description, **schema} for name, (description, schema) in fields.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _mapping(values: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": values}


def _one_or_more(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": {"minItems": 1, "items": item}, "else": item}
