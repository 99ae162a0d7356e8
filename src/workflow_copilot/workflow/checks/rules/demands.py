"""These rules report the demands in `model.blocks` that a block, as it is written, is sure not to meet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...diagnostics import Severity
from ...format.schema import Role
from ...model.analysis import Analysis, Finding
from ...model.blocks import BLOCKS
from ...model.blocks.row import Browser, Demand
from ...model.parts import Block
from ...model.templates import has_template
from ...secrets.names import names_a_secret
from ...wording import either
from ..rule import rule
from .fields import misspelling_of

_NOT_KNOWN = object()
_MOST_TRIED = 50  # Each question of order compares a pair of blocks, so past this many the answer is "it may".
_PLAIN_TAG = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_CONSEQUENCES = {"failed": "it fails when it runs", "terminated": "Skyvern terminates it"}


@dataclass(slots=True)
class _AsWritten:
    """The `Situation` of a block before any run. Whatever a template or a parameter fills in is not known."""

    workflow: Analysis
    block: Block
    downloads: None = None
    defaults_taken: list[str] | None = None
    """If this is a list, parameters are taken to have their defaults, and it gets the key of each that mattered."""

    def value(self, field: str) -> Any:
        workflow, block = self.workflow, self.block
        value = block.data.get(field)
        if value is None:
            # Other rules report a required field that is missing, and a field that is misspelled.
            is_misspelled = block in workflow.unknown_fields and misspelling_of(workflow, block, field)
            return _NOT_KNOWN if field in block.shape.required or is_misspelled else None
        if type(value) is str and "{" not in value and not workflow.is_key(value):
            return value
        declared = block.shape.fields.get(field)
        is_rendered = field in block.shape.templates_in(block.data) or bool(
            declared and Role.LOOSE_TEMPLATE in declared.roles
        )
        may_be_a_key = bool(declared and Role.KEY_OR_TEXT in declared.roles)

        def known(item: Any) -> Any:
            if isinstance(item, list):
                return [known(inner) for inner in item]
            if isinstance(item, dict):
                return {key: known(inner) for key, inner in item.items()}
            is_filled_in = isinstance(item, str) and (
                (is_rendered and has_template(item)) or (may_be_a_key and workflow.is_key(item))
            )
            return self._with_defaults(item) if is_filled_in else item

        return known(value) if is_rendered or may_be_a_key else value

    def _with_defaults(self, written: str) -> Any:
        """Return what a key or a template gives in a run that leaves its parameters at their defaults."""
        if self.defaults_taken is None:
            return _NOT_KNOWN
        # The parts at odd places are keys.
        parts = _PLAIN_TAG.split(written) if has_template(written) else ["", written, ""]
        keys = parts[1::2]
        parts[1::2] = defaults = [_text_default(self.workflow, key) for key in keys]
        if not all(defaults) or has_template(text := "".join(parts)):
            return _NOT_KNOWN
        self.defaults_taken += keys
        return text

    def has_value(self, key: str) -> bool:
        return True

    def variable(self, key: str) -> Any:
        return _NOT_KNOWN

    def may_have(self, wanted: Browser) -> bool:
        workflow, block = self.workflow, self.block
        leaving, loops = (one for one in workflow.leaving(wanted) if one is not block), block.loops
        for tried, other in enumerate(leaving):
            if tried == _MOST_TRIED or other in loops or workflow.may_precede(other, block):
                return True
        return bool(wanted & workflow.browser_at_start)


def _text_default(workflow: Analysis, key: str) -> str:
    """Return a parameter's default if it is a text that a message may show, or else ""."""
    parameter = workflow.by_key.get(key)
    is_text = parameter and parameter.text("workflow_parameter_type") in ("string", "file_url")
    return parameter.text("default_value") if parameter and is_text and not names_a_secret(key) else ""


@cache
def _demands_of(rule_name: str) -> list[tuple[str, Demand]]:
    return [(row.name, demand) for row in BLOCKS.values() for demand in row.all_demands if demand.rule == rule_name]


def _unmet(workflow: Analysis, rule_name: str, *, with_defaults: bool = False) -> Iterator[Finding]:
    """Yield the unmet demands of a rule. `with_defaults` adds those that only a parameter's default fails to meet."""
    for block_type, demand in _demands_of(rule_name):
        for block in workflow.by_type.get(block_type, ()):
            taken: list[str] = []
            unmet = demand.test(_AsWritten(workflow, block, defaults_taken=taken if with_defaults else None))
            if taken and (in_every_run := demand.test(_AsWritten(workflow, block))):
                unmet, taken = in_every_run, []
            if not unmet:
                continue
            consequence = unmet.consequence or _CONSEQUENCES[(unmet.ending or demand.ending).status]
            fault = f"{block} {unmet.fault}, so {consequence}"
            if taken:
                keys = either(list(dict.fromkeys(taken)), word="and")
                yield Finding(block, unmet.at, f"{fault} with the default of {keys}; {unmet.advice}")
            else:
                yield Finding(block, unmet.at, f"{fault}; {unmet.advice}", unmet.suggestion)


@rule("empty-field", Severity.WARNING)
def empty_field(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks a value such as an address, a recipient, an upload's bucket and keys, or a sheet's credential.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
        - blocks: [{block_type: http_request, label: get}]
        + blocks: [{block_type: http_request, label: get, url: example.com}]
    """
    return _unmet(workflow, "empty-field")


@rule("nothing-to-validate", Severity.WARNING)
def nothing_to_validate(workflow: Analysis) -> Iterator[Finding]:
    """No browser block runs before a validation block.

    With no page to validate, Skyvern terminates the block.

    Example:
          blocks:
        +   - {block_type: goto_url, label: open, url: example.com}
            - {block_type: validation, label: check, complete_criterion: The cart is empty}
    """
    return _unmet(workflow, "nothing-to-validate")


@rule("invalid-url", Severity.WARNING)
def invalid_url(workflow: Analysis) -> Iterator[Finding]:
    """A browser block's URL is no http or https address, or a task_v2's is a parameter's key without braces.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
        - blocks: [{block_type: goto_url, label: open, url: "example.com:8080/orders"}]
        + blocks: [{block_type: goto_url, label: open, url: "https://example.com:8080/orders"}]
    """
    return _unmet(workflow, "invalid-url", with_defaults=True)


@rule("no-page", Severity.WARNING)
def no_page(workflow: Analysis) -> Iterator[Finding]:
    """A browser block has no url, or a model is to judge a condition or find a list, and no block has opened a page.

    Skyvern fails the block, or passes over the branch, unless the run is given a browser session that has a page open.

    Example:
        - blocks: [{block_type: navigation, label: buy, navigation_goal: Buy milk}]
        + blocks: [{block_type: navigation, label: buy, navigation_goal: Buy milk, url: example.com}]
    """
    return _unmet(workflow, "no-page")


@rule("unbound-login", Severity.WARNING)
def unbound_login(workflow: Analysis) -> Iterator[Finding]:
    """A login block has no `parameter_keys`, and the workflow has a credential that no block lists there.

    Only `parameter_keys` gives a login its credential. Skyvern fails the block, unless the run is given a saved profile
    or a browser session.

    Example:
          parameters: [{parameter_type: credential, key: shop, credential_id: cred_1}]
        - blocks: [{block_type: login, label: sign_in, url: example.com}]
        + blocks: [{block_type: login, label: sign_in, url: example.com, parameter_keys: [shop]}]
    """
    return _unmet(workflow, "unbound-login")


@rule("changed-filename", Severity.WARNING)
def changed_filename(workflow: Analysis) -> Iterator[Finding]:
    """A `download_suffix` applies a filter, a test or an operator to `original_filename`.

    Skyvern puts the name in only once it has the file, so it fails the block.

    Example:
        - blocks: [{block_type: task, label: get, url: a.com, download_suffix: "{{ original_filename | upper }}"}]
        + blocks: [{block_type: task, label: get, url: a.com, download_suffix: "{{ original_filename }}"}]
    """
    return _unmet(workflow, "changed-filename")


@rule("invalid-recipient", Severity.WARNING)
def invalid_recipient(workflow: Analysis) -> Iterator[Finding]:
    """A recipient of an email is neither a bare address nor, in a `send_email` block, a parameter's key.

    Skyvern then fails the block, and sends the email to nobody.

    Example:
        - blocks: [{block_type: human_interaction, label: approve, recipients: [books.example.com]}]
        + blocks: [{block_type: human_interaction, label: approve, recipients: [books@example.com]}]
    """
    return _unmet(workflow, "invalid-recipient", with_defaults=True)


@rule("no-time-to-decide", Severity.WARNING)
def no_time_to_decide(workflow: Analysis) -> Iterator[Finding]:
    """The `timeout_seconds` of a `human_interaction` block is 0 or less.

    That does not mean "no limit". Skyvern sends the email, and then fails the block at once.

    Example:
        - blocks: [{block_type: human_interaction, label: ask, recipients: [ada@example.com], timeout_seconds: 0}]
        + blocks: [{block_type: human_interaction, label: ask, recipients: [ada@example.com], timeout_seconds: 86400}]
    """
    return _unmet(workflow, "no-time-to-decide")


@rule("invalid-workflow-id", Severity.WARNING)
def invalid_workflow_id(workflow: Analysis) -> Iterator[Finding]:
    """A `workflow_trigger` names its workflow by something other than a `wpid_` id, such as a title or a key.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
        - blocks: [{block_type: workflow_trigger, label: start, workflow_permanent_id: Send invoices}]
        + blocks: [{block_type: workflow_trigger, label: start, workflow_permanent_id: wpid_123}]
    """
    return _unmet(workflow, "invalid-workflow-id", with_defaults=True)


@rule("invalid-sheet", Severity.WARNING)
def invalid_sheet(workflow: Analysis) -> Iterator[Finding]:
    """A Google Sheets block names no spreadsheet, or its `values` are no rows of JSON that fit its `column_mapping`.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
          blocks:
            - block_type: google_sheets_write
              label: save
              spreadsheet_url: https://docs.google.com/spreadsheets/d/1AbC/edit
              credential_id: Books
              sheet_name: Bills
        -     values: '["rent", 900]'
        +     values: '[["rent", 900]]'
    """
    return _unmet(workflow, "invalid-sheet")


@rule("unusable-json-schema", Severity.WARNING)
def unusable_json_schema(workflow: Analysis) -> Iterator[Finding]:
    """The `json_schema` of a `text_prompt` or a parser is not a valid JSON Schema.

    Skyvern saves the workflow, but the block fails before it asks the model.

    Example:
        - blocks: [{block_type: text_prompt, label: ask, prompt: Guess a price, json_schema: {type: float}}]
        + blocks: [{block_type: text_prompt, label: ask, prompt: Guess a price, json_schema: {type: number}}]
    """
    return _unmet(workflow, "unusable-json-schema")


@rule("unusable-file", Severity.WARNING)
def unusable_file(workflow: Analysis) -> Iterator[Finding]:
    """A block names a file in a way that Skyvern refuses, such as by its name, by a local path or as a whole list.

    Skyvern reads only URLs, its own storage and the run's download folder, so the block fails when it runs.

    Example:
          blocks:
            - {block_type: file_download, label: get, url: example.com, navigation_goal: Download the bill}
        -   - {block_type: file_url_parser, label: read, file_url: bill.pdf}
        +   - {block_type: file_url_parser, label: read, file_url: "{{ get_output.downloaded_file_urls[0] }}"}
    """
    return _unmet(workflow, "unusable-file", with_defaults=True)


@rule("invalid-export", Severity.WARNING)
def invalid_export(workflow: Analysis) -> Iterator[Finding]:
    """The records of an export are not a JSON list, or its schema does not describe a table.

    Skyvern cannot write the Parquet file, so the block fails when it runs.

    Example:
          blocks:
            - block_type: data_export
              label: save
              data: '[{"id": "a"}]'
        -     data_schema: {type: object, properties: {id: {type: string}}}
        +     data_schema: {type: array, items: {type: object, properties: {id: {type: string}}}}
    """
    return _unmet(workflow, "invalid-export")


@rule("invalid-storage", Severity.WARNING)
def invalid_storage(workflow: Analysis) -> Iterator[Finding]:
    """The bucket, endpoint or account to which a block sends files is not written as Skyvern needs it.

    The block fails as soon as it has a file to send.

    Example:
          blocks:
            - block_type: file_upload
              label: send
        -     s3_bucket: s3://bills
        +     s3_bucket: bills
              aws_access_key_id: "{{ key_id }}"
              aws_secret_access_key: "{{ key }}"
          parameters:
            - {parameter_type: aws_secret, key: key_id, aws_key: BILLS_KEY_ID}
            - {parameter_type: aws_secret, key: key, aws_key: BILLS_KEY}
    """
    return _unmet(workflow, "invalid-storage")
