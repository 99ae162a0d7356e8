"""Describes the workflow format in words, for the model.

The lists of fields come from `format.schema`, and what a block demands and yields from `model.blocks`, so neither can
differ from what the checks and the simulator go by.

Only `format_guide` is in every prompt. The model looks up the rest with `describe`: any type in full, and the topics.
A topic is a Markdown file in topics/, whose first line says what it holds.
"""

import functools
import json
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import NamedTuple

from ..format.schema import (
    COMMON_BLOCK_FIELDS,
    COMMON_PARAMETER_FIELDS,
    DEFINITION,
    PARAMETER_TYPES,
    WORKFLOW,
    Field,
    Shape,
)
from ..model.blocks import BLOCKS
from ..model.blocks.row import BlockType
from ..wording import advice, nearest, quote


class About(NamedTuple):
    """The prose that the model's guide has on one parameter type."""

    purpose: str
    main_fields: str = ""
    """The optional fields that the short guide lists, separated by spaces."""
    notes: str = ""


PARAMETERS = {
    "workflow": About(
        "an input of the run",
        "default_value",
        notes="The default must fit the type. With no default, each run must give a value. For a stored login that "
        "each run may choose, use the type credential_id.",
    ),
    "credential": About(
        "a login, card or secret stored in Skyvern",
        notes="credential_ids cannot be empty, nor go with fallback_credential_ids. selection_strategy is round_robin "
        "or random. fallback_trigger needs fallback_credential_ids.",
    ),
    "context": About(
        "the entry named like its own key, from another parameter or output",
        notes="The source must exist, and if it is a context parameter, come first. One of an output is filled when "
        "that block has run. Any other is filled only inside a for_loop over its source, from the item, and only if a "
        "block in that loop has it in parameter_keys; inner loops see it too. Renaming it changes the entry it takes.",
    ),
    "aws_secret": About("a value in AWS Secrets Manager"),
    "onepassword": About("a 1Password item"),
    "azure_vault_credential": About("a login in Azure Key Vault"),
    "bitwarden_login_credential": About(
        "a Bitwarden login", notes="It needs bitwarden_item_id, or bitwarden_collection_id with url_parameter_key."
    ),
    "bitwarden_sensitive_information": About("a Bitwarden identity"),
    "bitwarden_credit_card_data": About("a Bitwarden card"),
    "output": About("never write one: Skyvern makes <label>_output for each block", notes="It is refused."),
}

SETTINGS_RULES = (
    "parameters must be written even when it is empty. version is 2 if any top-level block has a link or is a "
    "conditional; left out, it is worked out. finally_block_label names a top-level block that has no link and runs "
    "last, after success or failure. run_with is agent or code. timezone_id is an IANA zone. proxy_location may also "
    "be {country, subdivision, city}. error_code_mapping and workflow_system_prompt are templates, and an error in one "
    "fails each browser block; the prompt is rendered once, with no loop variables."
)


COMMON_BLOCKS = [
    *("goto_url", "login", "action", "navigation", "extraction", "file_download", "validation"),
    *("http_request", "code", "text_prompt", "file_url_parser", "send_email", "human_interaction"),
    *("wait", "for_loop", "while_loop", "conditional", "terminate"),
]
COMMON_PARAMETERS = ["workflow", "credential"]
"""The prompt has the fields of these types, and only the names of the others."""

_TOPICS_OF_TYPES = {"for_loop": "loops", "while_loop": "loops", "conditional": "branches", "terminate": "failures"}
"""The topic that comes with a type. So does a topic that has the type's own name."""


class Topic(NamedTuple):
    about: str
    text: str


@functools.cache
def topics() -> dict[str, Topic]:
    found = {}
    for file in sorted(files(__package__).joinpath("topics").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".md"):
            about, _, text = file.read_text(encoding="utf-8").partition("\n")
            found[file.name.removesuffix(".md")] = Topic(about, text.strip())
    return found


def format_guide() -> str:
    """Return the summary of the format for the model's prompt: the common types' main fields, and what else there is.

    It never varies, so the prompt can be cached.
    """
    value_types = ", ".join(PARAMETER_TYPES["workflow"].fields["workflow_parameter_type"].choices)
    return "\n".join(
        [
            "A workflow has title* and workflow_definition*, which has parameters* (a list, even if empty), blocks* "
            "and finally_block_label. A * marks a required field.",
            "",
            f"Block types. Every block also has {_starred_names(COMMON_BLOCK_FIELDS)}.",
            *(_type_line(BLOCKS[name].shape, BLOCKS[name], COMMON_BLOCK_FIELDS) for name in COMMON_BLOCKS),
            f"Others: {', '.join(name for name in BLOCKS if name not in COMMON_BLOCKS)}.",
            "A branch is {criteria: {criteria_type: jinja2_template or prompt, expression}, next_block_label}, or "
            "{is_default: true, next_block_label}. A while_loop's condition has the fields of criteria.",
            "",
            f"Parameter types. Every parameter also has {_starred_names(COMMON_PARAMETER_FIELDS)}.",
            *(
                _type_line(PARAMETER_TYPES[name], PARAMETERS[name], COMMON_PARAMETER_FIELDS)
                for name in COMMON_PARAMETERS
            ),
            f"workflow_parameter_type is one of {value_types}.",
            f"Others: {', '.join(name for name in PARAMETERS if name not in (*COMMON_PARAMETERS, 'output'))}.",
            "",
            "Topics:",
            *(f"- {name}: {topic.about}" for name, topic in topics().items()),
        ]
    )


def describe(names: Iterable[str]) -> str:
    """Describe block types, parameter types, "settings" and topics in full. A type brings its topic along."""
    asked = list(dict.fromkeys(names))
    wanted = dict.fromkeys(_TOPICS_OF_TYPES.get(name, name) for name in asked)
    parts = [_describe_type(name) for name in asked if name in BLOCKS or name in PARAMETERS or name not in topics()]
    parts += [f"Topic {name}:\n{topics()[name].text}" for name in wanted if name in topics()]
    return "\n\n".join(parts)


def _describe_type(name: str) -> str:
    if name == "settings":
        lines = [
            "Top-level fields:",
            *_field_lines(WORKFLOW),
            "Fields of workflow_definition:",
            *_field_lines(DEFINITION),
        ]
        return "\n".join([*lines, f"Rules: {SETTINGS_RULES}"])
    if row := BLOCKS.get(name):
        notes = " ".join(filter(None, [row.notes, *(demand.in_words for demand in row.all_demands)]))
        output = f"Its output, {{{{ <label>_output }}}}, is {row.result_in_words}."
        return f"{_described('Block', row.shape, row, notes)}\n{output}"
    if about := PARAMETERS.get(name):
        return _described("Parameter", PARAMETER_TYPES[name], about, about.notes)
    names = list(dict.fromkeys([*topics(), *BLOCKS, *PARAMETERS, "settings"]))
    return f"There is no type or topic {quote(name)}{advice(nearest(name, names), names, len(names))}"


def _described(kind: str, shape: Shape, about: About | BlockType, notes: str) -> str:
    usual = f" Usual optional fields: {', '.join(about.main_fields.split())}." if about.main_fields else ""
    lines = [f"{kind} type {shape.name}: {about.purpose}.{usual}", "Fields:", *_field_lines(shape)]
    return "\n".join([*lines, f"Rules: {notes}"] if notes else lines)


def field_summary(field: Field) -> str:
    """Describe a field's values in a phrase, such as "a whole number from 1 to 100; default 10"."""
    kinds = [kind.value for kind in field.kinds]
    if field.choices:
        kinds[0] = f"one of {', '.join(field.choices)}"
    facts = [" or ".join(kinds)]
    if field.bounds and field.bounds[1]:
        facts[0] += f" {'of length' if kinds[0] == 'text' else 'from'} {field.bounds[0]} to {field.bounds[1]}"
    if field.required:
        facts.append("required")
    elif field.default or (field.default is not None and not field.bounds):
        facts.append(f"default {json.dumps(field.default)}")
    return "; ".join(facts + ["rendered as a template"] * bool(field.template))


def _starred_names(fields: dict[str, Field]) -> str:
    return ", ".join(name + "*" * field.required for name, field in fields.items())


def _type_line(shape: Shape, about: About | BlockType, common: dict[str, Field]) -> str:
    names = [*(name for name in shape.required if name not in common), *about.main_fields.split()]
    fields = _starred_names({name: shape.fields[name] for name in names})
    return f"- {shape.name}: {about.purpose}.{f' Fields: {fields}' if fields else ''}"


def _field_lines(shape: Shape, indent: str = "") -> Iterator[str]:
    for name, field in shape.fields.items():
        yield f"{indent}- {name}: {field_summary(field)}"
        if field.shape:
            yield from _field_lines(field.shape, indent + "  ")
