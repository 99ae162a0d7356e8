"""Describes the workflow format in words, for the model.

The tables here say what each type is for, what else Skyvern demands of it, and what it yields. The lists of fields come
from `schema`, so they cannot differ from what the checks accept.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from ..wording import advice, nearest, quote
from .schema import (
    BLOCK_TYPES,
    COMMON_BLOCK_FIELDS,
    COMMON_PARAMETER_FIELDS,
    DEFINITION,
    PARAMETER_TYPES,
    WORKFLOW,
    Field,
    Shape,
)


class About(NamedTuple):
    """The prose that the model's guide has on one block type or parameter type."""

    purpose: str
    main_fields: str = ""
    """The optional fields that the short guide lists, separated by spaces."""
    output: str = ""
    rules: str = ""


_TASK = "{status, extracted_information, failure_reason, errors, downloaded_files, downloaded_file_urls}"
_PASSES = (
    "a list of passes, each a list with {loop_value, output_value} for every block that ran in it, so "
    "[0][1].output_value is the result of the second block in the first pass"
)
_LOOP_RULES = (
    "Links cannot leave loop_blocks. At most 1000 passes. A block that a pass skips keeps its result of an earlier "
    "pass. continue_on_failure on the loop ends the loop at a failure; next_loop_on_failure goes on to the next pass."
)
_SHEET_RULES = "credential_id is needed, and so is sheet_name or range."

BLOCKS = {
    "navigation": About(
        "an agent works toward one goal over several steps, such as filling a form",
        "url complete_criterion terminate_criterion parameter_keys",
        _TASK,
    ),
    "action": About(
        "one click, input or selection",
        "navigation_goal url parameter_keys",
        _TASK,
        "navigation_goal is needed.",
    ),
    "extraction": About(
        "reads data from the page",
        "data_schema url",
        f"{_TASK}; the data is in extracted_information, shaped by data_schema",
        "export_enabled needs export_data_schema.",
    ),
    "login": About(
        "signs in with a stored credential, two-factor codes included",
        "url parameter_keys navigation_goal totp_identifier",
        _TASK,
        "List the credential parameter in parameter_keys. Without navigation_goal, a stock goal is used.",
    ),
    "validation": About(
        "checks the page, and ends the run if it is wrong",
        "complete_criterion terminate_criterion",
        _TASK,
        "At least one of the two criteria is needed. A browser block must run before it.",
    ),
    "file_download": About("an agent finds and downloads a file", "url download_suffix", _TASK),
    "goto_url": About("opens a URL, with no model", "", _TASK),
    "task": About(
        "navigates and then extracts; separate blocks are easier to debug",
        "url navigation_goal data_extraction_goal data_schema",
        _TASK,
    ),
    "task_v2": About(
        "plans its own steps for an open-ended goal; slow and costly",
        "url max_steps",
        "{status, summary, extracted_information, failure_reason, downloaded_files}",
    ),
    "for_loop": About(
        "runs its blocks for each item of a list",
        "loop_variable_reference loop_over_parameter_key complete_if_empty",
        _PASSES,
        "One source is needed: loop_over_parameter_key (a key, or <label>_output) or loop_variable_reference (a Jinja "
        "expression that gives a list; put brackets around one with an operator, and end map, select or range with "
        "| list). One that does not resolve, or is null, has a model guess the list from the page. A value that is no "
        "list is one item. An empty list terminates the run unless complete_if_empty is set. Inside, current_value and "
        f"current_index are the innermost loop's. {_LOOP_RULES}",
    ),
    "while_loop": About(
        "repeats its blocks while condition.expression holds; the only way to retry or page",
        "",
        _PASSES,
        "The condition is tested before each pass. A jinja2_template expression needs its {{ }}: bare text is always "
        "true. To read a result of its own blocks, begin it with `current_index == 0 or`. Inside there is "
        f"current_index, but no current_value, not even an outer loop's. {_LOOP_RULES}",
    ),
    "conditional": About(
        "takes the first true branch; its own next_block_label is where the branches meet again",
        "branch_conditions",
        "{branch_taken, branch_index, next_block_label, evaluations}",
        "At least one branch is needed. At most one is_default, which has no criteria; every other needs criteria. An "
        "expression is Jinja only if it is exactly one {{ ... }}; any other text is judged by a model. With no match "
        "and no default, the block fails. A branch whose expression raises an error is passed over. In a loop, a "
        "branch with no next_block_label ends the pass.",
    ),
    "wait": About("pauses", "wait_sec", "{success}", "wait_sec is needed."),
    "terminate": About(
        "ends the run as terminated",
        "error_code",
        "{reason}",
        "reason cannot be blank. error_code is a template, or 1 to 128 of A-Z a-z 0-9 _ . : -",
    ),
    "code": About(
        "runs Python with Playwright's `page`; no imports",
        "parameter_keys",
        "what the code returns, or else its local variables",
        "The code sees `page`, the names in parameter_keys, and asyncio, datetime, html, json and re. Imports, open, "
        "type and attributes that start with _ fail. The fields parameters and error_code are refused.",
    ),
    "text_prompt": About(
        "asks a model, with no browser",
        "json_schema parameter_keys",
        "an object shaped by json_schema, or else {llm_response}",
    ),
    "http_request": About(
        "calls an API",
        "method url headers body parameter_keys",
        "{status_code, body, headers, url}",
        "body is a mapping; a value that is wholly {{ x | json }} keeps x's type. A secret parameter is rendered only "
        "if parameter_keys lists it. secret_response_paths cannot go with save_response_as_file. A status outside 200 "
        "to 299 fails the block, but its output still has status_code and body.",
    ),
    "web_search": About(
        "searches the web, with no browser",
        "num_results prompt json_schema",
        "{results: [{title, link, snippet}], total_count, prompt_output}",
        "no_match_error_code needs prompt. json_schema must be valid JSON Schema.",
    ),
    "workflow_trigger": About(
        "runs another workflow",
        "payload wait_for_completion",
        "{workflow_run_id, workflow_permanent_id, status, failure_reason}",
    ),
    "download_to_s3": About("copies a URL into Skyvern's own storage", "", "the stored file's URI"),
    "upload_to_s3": About(
        "puts downloaded files in Skyvern's own storage", "path", "a list of URIs", "path is needed."
    ),
    "file_upload": About(
        "sends downloaded files to the user's S3, Azure, Drive or SFTP",
        "storage_type path",
        "a list of URIs",
        "Fill in the fields of the chosen storage_type, with parameters for its secrets.",
    ),
    "file_url_parser": About(
        "reads a CSV, Excel, PDF, Word or image file",
        "file_type json_schema",
        "data shaped by json_schema, or else the rows of a table (from CSV, every cell is text) or a document's text",
    ),
    "pdf_parser": About("reads a PDF; prefer file_url_parser", "json_schema", "data shaped by json_schema"),
    "pdf_fill": About("fills in a PDF form", "payload", "{fields, skipped_fields, file_name, downloaded_files}"),
    "split_pdf": About("splits a PDF into documents", "", "{documents, document_count, downloaded_files}"),
    "print_page": About("saves the page as a PDF", "custom_filename", "{filename, file_path, downloaded_files}"),
    "data_export": About("writes records to a Parquet file", "file_name", "a description of the file"),
    "send_email": About(
        "sends an email",
        "sender file_attachments",
        "{success}",
        "Unless transport is gmail, sender is needed and cc and bcc must be empty; with gmail, no custom_smtp_* field "
        "is allowed. Each smtp_*_secret_parameter_key that is written must name an aws_secret parameter.",
    ),
    "email_inbox": About(
        "reads matching emails",
        "credential_id sender subject prompt",
        "{emails, matched_count, candidate_count, folder}",
        "credential_id is needed.",
    ),
    "human_interaction": About(
        "emails a person and waits for approval", "instructions timeout_seconds", "{success, reason}"
    ),
    "google_sheets_read": About(
        "reads a sheet", "credential_id sheet_name range", "{rows, values, cells, range}", _SHEET_RULES
    ),
    "google_sheets_write": About(
        "appends or updates rows",
        "credential_id sheet_name values write_mode",
        "{rows_written, updated_range, spreadsheet_id}",
        _SHEET_RULES,
    ),
}

PARAMETERS = {
    "workflow": About(
        "an input of the run",
        "default_value",
        rules="The default must fit the type. With no default, each run must give a value. For a stored login that "
        "each run may choose, use the type credential_id.",
    ),
    "credential": About(
        "a login, card or secret stored in Skyvern",
        rules="credential_ids cannot be empty, nor go with fallback_credential_ids. selection_strategy is round_robin "
        "or random. fallback_trigger needs fallback_credential_ids.",
    ),
    "context": About(
        "the entry named like its own key, from another parameter or output",
        rules="The source must exist, and if it is a context parameter, come first. One of an output is filled when "
        "that block has run. Any other is filled only inside a for_loop over its source, from the item, and only if a "
        "block in that loop has it in parameter_keys; inner loops see it too.",
    ),
    "aws_secret": About("a value in AWS Secrets Manager"),
    "onepassword": About("a 1Password item"),
    "azure_vault_credential": About("a login in Azure Key Vault"),
    "bitwarden_login_credential": About(
        "a Bitwarden login", rules="It needs bitwarden_item_id, or bitwarden_collection_id with url_parameter_key."
    ),
    "bitwarden_sensitive_information": About("a Bitwarden identity"),
    "bitwarden_credit_card_data": About("a Bitwarden card"),
    "output": About("never write one: Skyvern makes <label>_output for each block", rules="It is refused."),
}

SETTINGS_RULES = (
    "parameters must be written even when it is empty. version is 2 if any top-level block has a link or is a "
    "conditional; left out, it is worked out. finally_block_label names a top-level block that has no link and runs "
    "last, after success or failure. run_with is agent or code. timezone_id is an IANA zone. proxy_location may also "
    "be {country, subdivision, city}."
)


def format_guide() -> str:
    """Return the summary of the format for the model's prompt: each type with its required and main fields.

    It never varies, so the prompt can be cached.
    """
    value_types = ", ".join(PARAMETER_TYPES["workflow"].fields["workflow_parameter_type"].choices)
    return "\n".join(
        [
            "A workflow has title* and workflow_definition*, which has parameters* (a list, even if empty), blocks* "
            "and finally_block_label. A * marks a required field.",
            "",
            f"Block types. Every block also has {_starred_names(COMMON_BLOCK_FIELDS)}.",
            *(_type_line(BLOCK_TYPES[name], about, COMMON_BLOCK_FIELDS) for name, about in BLOCKS.items()),
            "A branch is {criteria: {criteria_type: jinja2_template or prompt, expression}, next_block_label}, or "
            "{is_default: true, next_block_label}. A while_loop's condition has the fields of criteria.",
            "",
            f"Parameter types. Every parameter also has {_starred_names(COMMON_PARAMETER_FIELDS)}.",
            *(_type_line(PARAMETER_TYPES[name], about, COMMON_PARAMETER_FIELDS) for name, about in PARAMETERS.items()),
            f"workflow_parameter_type is one of {value_types}.",
        ]
    )


def describe(name: str) -> str:
    """Return the full description of one block type, one parameter type, or "settings"."""
    if name == "settings":
        lines = [
            "Top-level fields:",
            *_field_lines(WORKFLOW),
            "Fields of workflow_definition:",
            *_field_lines(DEFINITION),
        ]
        return "\n".join([*lines, f"Rules: {SETTINGS_RULES}"])
    for kind, shapes, abouts in (("Block", BLOCK_TYPES, BLOCKS), ("Parameter", PARAMETER_TYPES, PARAMETERS)):
        if about := abouts.get(name):
            lines = [f"{kind} type {name}: {about.purpose}.", "Fields:", *_field_lines(shapes[name])]
            lines += [f"Rules: {about.rules}"] if about.rules else []
            lines += [f"Its output, {{{{ <label>_output }}}}, is {about.output}."] if about.output else []
            return "\n".join(lines)
    names = [*BLOCKS, *PARAMETERS, "settings"]
    return f"There is no type {quote(name)}{advice(nearest(name, names), names, len(names))}"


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
    return "; ".join(facts + ["rendered as a template"] * field.template)


def _starred_names(fields: dict[str, Field]) -> str:
    return ", ".join(name + "*" * field.required for name, field in fields.items())


def _type_line(shape: Shape, about: About, common: dict[str, Field]) -> str:
    names = [*(name for name in shape.required if name not in common), *about.main_fields.split()]
    fields = _starred_names({name: shape.fields[name] for name in names})
    return f"- {shape.name}: {about.purpose}.{f' Fields: {fields}' if fields else ''}"


def _field_lines(shape: Shape, indent: str = "") -> Iterator[str]:
    for name, field in shape.fields.items():
        yield f"{indent}- {name}: {field_summary(field)}"
        if field.shape:
            yield from _field_lines(field.shape, indent + "  ")
