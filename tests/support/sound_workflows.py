"""Seeded, sound workflows over every block and parameter type.

Written from Skyvern's format and not from our schema, so that the two can disagree. Skyvern judges the generator
too: the conformance run fails if it refuses one of these.
"""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

import yaml

Data = dict[str, Any]

WORDS = ["invoice", "order", "portal", "report", "account", "table", "vendor", "receipt", "claim", "policy", "form"]
AWKWARD = [
    "NO",
    "12:30",
    "0123",
    "1.10",
    "a: b",
    "#1",
    "it's",
    '"so"',
    "café",
    "日本語",
    "🙂",
    "2026-01-31",
    "- x",
    "*",
]
ENGINES = ["skyvern-1.0", "skyvern-2.0", "openai-cua", "anthropic-cua"]

# Each field as name:kind, where the kind is a key of `_Writer.values`. A star marks those that must be written.
AGENT = "url:url title:text engine:engine engine_pinned:flag max_retries:count max_steps_per_run:count"
AGENT += " parameter_keys:keys disable_cache:flag"
TOTP = "totp_verification_url:url totp_identifier:word"
FINISH = "complete_criterion:text terminate_criterion:text complete_verification:flag"
FINISH += " include_action_history_in_verification:flag"
DOWNLOAD = "complete_on_download:flag download_suffix:word"
STORAGE = "s3_bucket:word aws_access_key_id:template aws_secret_access_key:template region_name:word endpoint_url:url"
STORAGE += " azure_storage_account_name:word azure_storage_account_key:template azure_blob_container_name:word"
STORAGE += " google_credential_id:word google_drive_folder_id:word sftp_host:host sftp_port:count sftp_username:word"
STORAGE += " sftp_password:template sftp_remote_path:word path:word prompt:text"
CODES = "error_code_mapping:codes"
SHEET = "*spreadsheet_url:url sheet_name:word range:word credential_id:word parameter_keys:keys"
BITWARDEN = "*bitwarden_client_id_aws_secret_key:word *bitwarden_client_secret_aws_secret_key:word"
BITWARDEN += " *bitwarden_master_password_aws_secret_key:word"

EVERY_BLOCK = "continue_on_failure:flag model:model ignore_workflow_system_prompt:flag next_loop_on_failure:flag"
BLOCKS = {
    "task": f"{AGENT} {TOTP} {FINISH} {DOWNLOAD} {CODES} navigation_goal:text data_extraction_goal:text"
    " data_schema:schema",
    "for_loop": "complete_if_empty:flag data_schema:schema",
    "while_loop": "*condition:condition",
    "code": f"*code:code {CODES} parameter_keys:keys prompt:text data_schema:schema user_owned_goal:flag",
    "text_prompt": "*prompt:text parameter_keys:keys json_schema:schema",
    "download_to_s3": "*url:url",
    "upload_to_s3": "path:word",
    "file_upload": f"{STORAGE} storage_type:s3/azure/google_drive/sftp azure_folder_path:word",
    "send_email": "*sender:email *recipients:emails *subject:text *body:text body_format:text/html"
    " file_attachments:words custom_smtp_host:host custom_smtp_port:count custom_smtp_username:word",
    "file_url_parser": "*file_url:url file_type:auto_detect/csv/excel/pdf/image/docx/zip json_schema:schema"
    " worksheet:word force_ocr:flag",
    "validation": f"*complete_criterion:text terminate_criterion:text {CODES} engine:engine engine_pinned:flag"
    " max_steps_per_run:count parameter_keys:keys disable_cache:flag without_page_information:flag",
    "action": f"{AGENT} {TOTP} {DOWNLOAD} {CODES} *navigation_goal:text selector:word ai_fallback:fallback/proactive",
    "navigation": f"{AGENT} {TOTP} {FINISH} {DOWNLOAD} {CODES} *navigation_goal:text"
    " complete_criterion_is_untrusted:flag",
    "extraction": f"{AGENT} *data_extraction_goal:text data_schema:schema export_data_schema:schema"
    " export_file_name:word",
    "login": f"{AGENT} {TOTP} {FINISH} {CODES} navigation_goal:text skip_saved_profile:flag",
    "wait": "*wait_sec:count",
    "human_interaction": "*recipients:emails instructions:text positive_descriptor:word negative_descriptor:word"
    " timeout_seconds:count sender:email subject:text body:text body_format:text/html",
    "file_download": f"{AGENT} {TOTP} {STORAGE} {CODES} *navigation_goal:text continue_on_empty:flag"
    " download_target:website/s3/azure/google_drive/sftp download_suffix:word download_timeout:number",
    "data_export": "*data:template *data_schema:schema file_name:word parameter_keys:keys",
    "terminate": "*reason:text error_code:word",
    "goto_url": "*url:url",
    "pdf_parser": "*file_url:url json_schema:schema",
    "task_v2": f"{TOTP} *prompt:text url:url max_iterations:count max_steps:count disable_cache:flag",
    "http_request": "*url:url method:GET/POST/PUT/DELETE headers:codes body:body timeout:count follow_redirects:flag"
    " download_filename:word save_response_as_file:flag parameter_keys:keys",
    "web_search": f"*query:text provider:auto/google/exa num_results:count no_results_error_code:word {CODES}"
    " prompt:text json_schema:schema parameter_keys:keys",
    "conditional": "",
    "print_page": "include_timestamp:flag custom_filename:word format:A4/Letter/Legal/Tabloid landscape:flag"
    " print_background:flag parameter_keys:keys",
    "pdf_fill": "*file_url:url *prompt:text payload:body parameter_keys:keys",
    "split_pdf": "*file_url:url *prompt:text parameter_keys:keys",
    "workflow_trigger": "*workflow_permanent_id:word payload:body wait_for_completion:flag browser_session_id:word"
    " use_parent_browser_session:flag parameter_keys:keys",
    "google_sheets_read": f"{SHEET} has_header_row:flag",
    "email_inbox": "*email_client:gmail/outlook credential_id:word folder:word prompt:text sender:email subject:text"
    " newer_than_days:count max_results:count include_body:flag download_attachments:flag parameter_keys:keys",
    "google_sheets_write": f"{SHEET} write_mode:append/update values:template column_mapping:codes"
    " create_sheet_if_missing:flag",
}
PARAMETERS = {
    "aws_secret": "*aws_key:word",
    "bitwarden_login_credential": f"{BITWARDEN} *bitwarden_item_id:word bitwarden_collection_id:word"
    " totp_identifier:word",
    "bitwarden_sensitive_information": f"{BITWARDEN} *bitwarden_collection_id:word *bitwarden_identity_key:word"
    " *bitwarden_identity_fields:words",
    "bitwarden_credit_card_data": f"{BITWARDEN} *bitwarden_collection_id:word *bitwarden_item_id:word",
    "onepassword": "*vault_id:word *item_id:word totp_field_name:word totp_identifier:word",
    "azure_vault_credential": "*vault_name:word *username_key:word *password_key:word totp_secret_key:word",
    "credential": "*credential_id:word",
    "context": "",
    "workflow": "",
}
DEFAULTS: dict[str, list[object]] = {
    "string": ["plain", "NO", "0123", ""],
    "integer": [0, 7, "12", 2**60],
    "float": [1.5, 2, "0.25"],
    "boolean": [True, False, "true", "0"],
    "json": [{"a": [1, None]}, [1, 2], '{"b": 2}'],
    "file_url": ["https://files.example.com/a.csv"],
    "credential_id": ["cred_1"],
}
SETTINGS = "description:plain proxy_location:RESIDENTIAL/NONE/US-NY/RESIDENTIAL_DE persist_browser_session:flag"
SETTINGS += " max_screenshot_scrolls:count max_elapsed_time_minutes:count extra_http_headers:codes run_with:agent/code"
SETTINGS += " ai_fallback:flag run_sequentially:flag status:published/draft model:model"
DEFINITION = f"{CODES} workflow_system_prompt:plain retry_policy:retry browser_settings:browser"
LOOPS = ("for_loop", "while_loop")


def workflow(rng: random.Random, blocks: int, *, detail: float = 0.25) -> Data:
    """A workflow of that many blocks, in which each optional field is written with probability `detail`."""
    return _Writer(rng, detail).workflow(blocks)


def as_text(rng: random.Random, document: Data) -> str:
    """Write a workflow as text, in one of the styles that people and programs use."""
    style = rng.choice(["block", "block", "mixed", "flow", "sorted", "json", "crlf"])
    if style == "json":
        return json.dumps(document, indent=rng.choice([None, 2]), ensure_ascii=False)
    flow = {"mixed": None, "flow": True}.get(style, False)
    text = yaml.dump(
        document, Dumper=yaml.CSafeDumper, default_flow_style=flow, sort_keys=style == "sorted", allow_unicode=True
    )
    return text.replace("\n", "\r\n") if style == "crlf" else text


def every_block(blocks: list[Data]) -> Iterator[Data]:
    for block in blocks:
        yield block
        yield from every_block(block.get("loop_blocks", []))


class _Writer:
    def __init__(self, rng: random.Random, detail: float) -> None:
        self.rng, self.detail = rng, detail
        self.linked = rng.random() < 0.75  # Version 2, with links and branches.
        self.keys = ["items"]
        self.names = ["items", "current_date", "workflow_run_id"]  # What a template may use just here.
        self.labels = 0
        self.values: dict[str, Callable[[], object]] = {
            "flag": lambda: rng.random() < 0.5,
            "count": lambda: rng.randint(1, 60),
            "number": lambda: rng.choice([5, 2.5]),
            "word": self.word,
            "words": lambda: [self.word() for _ in range(rng.randint(1, 2))],
            "plain": self.plain,
            "text": lambda: f"{self.plain()} {self.template()}" if rng.random() < 0.5 else self.plain(),
            "template": self.template,
            "host": lambda: f"{self.word()}.example.com",
            "url": lambda: f"https://{self.word()}.example.com/{rng.choice([self.word, self.template])()}",
            "email": lambda: f"{self.word()}@example.com",
            "emails": lambda: [f"{self.word()}@example.com"],
            "engine": lambda: rng.choice(ENGINES),
            "model": lambda: {"model_name": self.word()},
            "keys": lambda: rng.sample(self.keys, rng.randint(0, min(2, len(self.keys)))),
            "codes": lambda: {self.word(): f"no {self.word()}"},
            "schema": lambda: {"type": "object", "properties": {self.word(): {"type": "string"}}},
            "body": lambda: {"label": self.plain(), "block_type": "Not A Block", "rows": [1, self.template(), None]},
            "code": lambda: f"total = {rng.randrange(10**6)}\nfor n in range(3):\n    total += n\n",
            "condition": lambda: {"expression": f"{{{{ current_index < {rng.randint(1, 999)} }}}}"},
            "retry": lambda: {"max_retries": rng.randint(1, 5), "retry_on": [{"status": "failed"}]},
            "browser": lambda: {"timezone_id": "Europe/Oslo"},
        }

    def word(self) -> str:
        return f"{self.rng.choice(WORDS)}{self.rng.randrange(1000)}"

    def plain(self) -> str:
        words = [self.word(), *self.rng.choices(WORDS, k=self.rng.randint(2, 8))]
        if self.rng.random() < 0.2:
            words[self.rng.randrange(len(words))] = self.rng.choice(AWKWARD)
        return self.rng.choice(["\n", *" " * 9]).join(words)

    def template(self) -> str:
        name = self.rng.choice(self.names[-8:])
        return self.rng.choice(
            [
                *[f"{{{{ {name} }}}}"] * 6,
                f"{{{{ {name} | default('{self.word()}') }}}}",
                f"{{% if {name} %}}{self.word()}{{% endif %}}",
            ]
        )

    def fields(self, spec: str) -> Data:
        written: Data = {}
        for entry in spec.split():
            name, kind = entry.split(":")
            if name.startswith("*") or self.rng.random() < self.detail:
                written[name.lstrip("*")] = self.rng.choice(kind.split("/")) if "/" in kind else self.values[kind]()
        return written

    def workflow(self, size: int) -> Data:
        parameters = [{"parameter_type": "workflow", "key": "items", "workflow_parameter_type": "json"}]
        parameters += [self.parameter(number) for number in range(self.rng.randint(0, 4))]
        definition = {"parameters": parameters, **self.fields(DEFINITION)}
        has_finally = size > 1 and self.rng.random() < 0.2
        definition["blocks"] = blocks = self.chain(size - has_finally, depth=0)
        if has_finally:
            blocks.append(self.block("goto_url", 1, depth=0))
            definition["finally_block_label"] = blocks[-1]["label"]
        if self.linked and (has_finally or self.rng.random() < 0.5):
            definition["version"] = 2
        return {"title": self.plain(), **self.fields(SETTINGS), "workflow_definition": definition}

    def parameter(self, number: int) -> Data:
        kind = self.rng.choice([*PARAMETERS, *["workflow"] * 5])
        key = f"{self.rng.choice(WORDS)}_in{number}"
        parameter = {"parameter_type": kind, "key": key, **self.fields(f"description:plain {PARAMETERS[kind]}")}
        if kind == "context":
            parameter["source_parameter_key"] = "items"
        if kind == "workflow":
            parameter["workflow_parameter_type"] = value_type = self.rng.choice(list(DEFAULTS))
            if self.rng.random() < 0.7:
                parameter["default_value"] = self.rng.choice(DEFAULTS[value_type])
            self.names.append(key)
        self.keys.append(key)
        return parameter

    def chain(self, size: int, depth: int) -> list[Data]:
        """Blocks in the order in which they run."""
        blocks: list[Data] = []
        open_end: Data | None = None
        while size:
            kind = self.rng.choice(list(BLOCKS))
            if kind in LOOPS and (size < 2 or depth > 2):
                continue
            if kind == "conditional" and (size < 3 or not self.linked):
                continue
            taken = 3 if kind == "conditional" else self.rng.randint(2, min(size, 6)) if kind in LOOPS else 1
            added = self.fork(depth) if kind == "conditional" else [self.block(kind, taken, depth)]
            if open_end is not None and self.linked:
                open_end["next_block_label"] = added[0]["label"]
            open_end = added[0]
            blocks += added
            size -= taken
        return blocks

    def fork(self, depth: int) -> list[Data]:
        """A conditional and its two arms. The caller's link from the conditional is their merge point."""
        conditional = self.block("conditional", 1, depth)
        test = self.rng.choice([f"{{{{ {self.names[-1]} == {self.rng.randrange(999)} }}}}", f"a {self.word()} shows"])
        criteria = {"criteria_type": "jinja2_template" if "{{" in test else "prompt", "expression": test}
        arms = []
        for _ in range(2):
            arms.append(self.block(self.rng.choice(["wait", "navigation", "http_request"]), 1, depth))
            self.names.pop()  # It may not have run.
        conditional["branch_conditions"] = [
            {"criteria": criteria, "next_block_label": arms[0]["label"], **self.fields("description:plain")},
            {"is_default": True, "next_block_label": arms[1]["label"]},
        ]
        return [conditional, *arms]

    def block(self, kind: str, size: int, depth: int) -> Data:
        self.labels += 1
        label = f"{self.rng.choice(WORDS)}_{self.labels}"
        block = {"block_type": kind, "label": label, **self.fields(f"{BLOCKS[kind]} {EVERY_BLOCK}")}
        if kind == "for_loop":
            sources = [{"loop_over_parameter_key": "items"}, {"loop_variable_reference": "{{ items }}"}]
            block |= self.rng.choice(sources)
        if kind in LOOPS:
            outside = len(self.names)
            self.names.append("current_value" if kind == "for_loop" else "current_index")
            block["loop_blocks"] = self.chain(size - 1, depth + 1)
            del self.names[outside:]
        self.names.append(f"{label}_output")
        return block
