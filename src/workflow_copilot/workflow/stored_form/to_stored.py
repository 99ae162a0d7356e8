"""Converts a workflow to the definition that Skyvern stores, returns and runs.

In that definition every field has a value, every block has an output parameter, and a parameter is embedded whole
wherever the text names its key.
"""

import math
import time
import uuid
from datetime import UTC, datetime
from itertools import count
from typing import Any

from ..format.schema import BLOCK_TYPES, DEFINITION, SMTP_FIELDS, FieldKind, Shape
from ..format.values import cast_default, coerce
from ..model.loops import REFERENCE, reference_expression
from ..model.parts import Block, Parameter, Workflow
from ..model.templates import is_one_expression

Data = dict[str, Any]

LOGIN_GOAL = (
    "Sign in with the credentials provided. First look whether you are signed in already, and if so, finish. Otherwise "
    "find the sign-in form, closing any pop-up in the way, fill it in and submit it, and enter a verification code if "
    "one is asked for. Stop if the site rejects the credentials. You are done when you are signed in."
)
DEFAULT_MAX_STEPS = {"action": 1, "validation": 2}
SMTP_PLACEHOLDER = "UNUSED_CUSTOM_SMTP_PLACEHOLDER"
_PLATFORM_SMTP = {
    "smtp_host": "SKYVERN_SMTP_HOST_AWS_SES",
    "smtp_port": "SKYVERN_SMTP_PORT_AWS_SES",
    "smtp_username": "SKYVERN_SMTP_USERNAME_SES",
    "smtp_password": "SKYVERN_SMTP_PASSWORD_SES",
}
# The name of each type's id field, less "_parameter_id", and the prefix of its ids.
_IDS = {
    "output": ("output", "op"),
    "workflow": ("workflow", "wp"),
    "credential": ("credential", "cp"),
    "aws_secret": ("aws_secret", "asp"),
    "onepassword": ("onepassword_credential", "opp"),
    "azure_vault_credential": ("azure_vault_credential", "azcp"),
    "bitwarden_login_credential": ("bitwarden_login_credential", "blc"),
    "bitwarden_sensitive_information": ("bitwarden_sensitive_information", "bsi"),
    "bitwarden_credit_card_data": ("bitwarden_credit_card_data", "bccd"),
}

_TASK = BLOCK_TYPES["task"].defaults | {
    "task_type": "general",
    "complete_criterion_is_untrusted": False,
    "download_timeout": None,
    "include_extracted_text": True,
}
# The fields that conversion adds to each type. Every type that drives the browser gets all fields of a task.
_ADDED: dict[str, Data] = {
    "task": _TASK,
    "navigation": _TASK,
    "login": _TASK,
    "action": _TASK | {"task_type": "action", "complete_verification": False},
    "validation": _TASK | {"task_type": "validation"},
    "extraction": _TASK | {"complete_verification": False, "include_extracted_text": False},
    "file_download": _TASK | {"complete_on_download": True, "include_action_history_in_verification": True},
    "goto_url": _TASK | {"complete_verification": False, "engine": "skyvern-1.0"},
    "human_interaction": _TASK | {"engine": "skyvern-1.0"},
    "file_upload": {"continue_on_empty": False},
    "for_loop": {"loop_over": None},
    "send_email": dict.fromkeys(SMTP_FIELDS.values()),
    "wait": {"parameters": []},
}
_NOT_KEPT = frozenset(["parameter_keys", "loop_over_parameter_key", "azure_folder_path", *SMTP_FIELDS])


def platform_smtp_description(key: str) -> str:
    return f"Skyvern platform SMTP {key}"


def _blank_block(shape: Shape) -> Data:
    fields = (
        {"label": None, "output_parameter": None, "disable_cache": False} | _ADDED.get(shape.name, {}) | shape.defaults
    )
    if "parameter_keys" in fields:
        fields["parameters"] = []
    return {key: value for key, value in fields.items() if key not in _NOT_KEPT}


CONVERTED_BLOCKS = {name: _blank_block(shape) for name, shape in BLOCK_TYPES.items()}
"""The fields that each block type has after conversion, with their defaults."""


def converted_definition(workflow: Workflow, workflow_id: str) -> Data:
    """Convert a workflow without errors to Skyvern's stored form. All embedded copies of a parameter are one object."""
    return _Converter(workflow, workflow_id).definition()


class _Converter:
    def __init__(self, workflow: Workflow, workflow_id: str) -> None:
        self.workflow, self.workflow_id = workflow, workflow_id
        self.now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
        self.ids = count(time.time_ns() // 10)
        self.parameters: dict[str, Data] = {}

    def definition(self) -> Data:
        workflow = self.workflow
        for block in workflow.blocks:
            key = f"{block.label}_output"
            output = {
                "parameter_type": "output",
                "key": key,
                "description": f"Output parameter for block {block.label}",
            }
            self.parameters[key] = self.with_record_fields(output, self.now)
        emails = [block for block in workflow.blocks if block.type == "send_email"]
        only_gmail = bool(emails) and all(block.data.get("transport") == "gmail" for block in emails)
        for parameter in sorted(workflow.parameters, key=lambda parameter: parameter.type == "context"):
            if not (
                only_gmail and parameter.type == "aws_secret" and parameter.data["aws_key"] in _PLATFORM_SMTP.values()
            ):
                self.parameters[parameter.key] = self.parameter(parameter)
        result = _read(workflow.definition.data, DEFINITION, DEFINITION.defaults)
        result["blocks"] = [self.block(block) for block in workflow.top.blocks]
        result["parameters"] = list(self.parameters.values())
        result["version"] = result["version"] or (2 if workflow.is_linked else 1)
        if "browser_settings" not in workflow.definition.data:
            del result["browser_settings"]
        for retry in result["retry_policy"]["retry_on"] if result["retry_policy"] else ():
            retry["error_codes"] = retry["error_codes"] and list(dict.fromkeys(retry["error_codes"]))
        return result

    def with_record_fields(self, parameter: Data, now: str) -> Data:
        """Add the ids and timestamps that Skyvern's database gives a parameter."""
        name, prefix = _IDS[parameter["parameter_type"]]
        parameter[f"{name}_parameter_id"] = f"{prefix}_{next(self.ids)}"
        parameter["workflow_id"] = self.workflow_id
        parameter["created_at"] = parameter["modified_at"] = now
        parameter["deleted_at"] = None
        return parameter

    def parameter(self, parameter: Parameter) -> Data:
        result = _read(parameter.data, parameter.shape, parameter.shape.defaults)
        if parameter.type == "context":
            source = self.parameters.get(result.pop("source_parameter_key"))
            return result | {"source": source, "value": None}
        if parameter.type == "workflow":
            result["default_value"] = _json(
                cast_default(result["workflow_parameter_type"], parameter.data.get("default_value"))
            )
        elif parameter.type == "credential":
            if result["credential_ids"]:
                result["credential_ids"] = list(dict.fromkeys(result["credential_ids"]))
                result["credential_id"] = result["credential_ids"][0]
            fallbacks = dict.fromkeys(result["fallback_credential_ids"] or ())
            result["fallback_credential_ids"] = [
                other for other in fallbacks if other != result["credential_id"]
            ] or None
        return self.with_record_fields(result, self.now + "Z")

    def block(self, block: Block) -> Data:
        data = block.data
        result = _read(data, block.shape, CONVERTED_BLOCKS[block.type])
        result["output_parameter"] = self.parameters[f"{block.label}_output"]
        if "parameters" in result:
            keys = data.get("parameter_keys") if "parameter_keys" in block.shape.fields else None
            result["parameters"] = [self.parameters.get(key) for key in keys] if keys else []
        if "engine" in result:
            if result["engine"] is None:
                del result["engine"]
            if not result["engine_pinned"]:
                del result["engine_pinned"]
        if block.body:
            result["loop_blocks"] = [self.block(inner) for inner in block.body.blocks]
        self.adjust_for_type(block, result)
        return result

    def adjust_for_type(self, block: Block, result: Data) -> None:
        """Make the changes that Skyvern makes only to blocks of certain types."""
        match block.type:
            case "for_loop":
                named = self.parameters.get(reference_expression(block.text(REFERENCE)))
                result["loop_over"] = named or self.parameters.get(block.text("loop_over_parameter_key"))
            case "conditional":
                for branch in result["branch_conditions"]:
                    branch["id"] = str(uuid.uuid4())
                    if criteria := branch["criteria"]:
                        is_jinja = is_one_expression(criteria["expression"])
                        criteria["criteria_type"] = "jinja2_template" if is_jinja else "prompt"
            case "send_email":
                self.embed_smtp_secrets(block, result)
            case "login" if not block.text("navigation_goal").strip():
                result["navigation_goal"] = LOGIN_GOAL
            case "action" | "validation" if result["max_steps_per_run"] is None:
                result["max_steps_per_run"] = DEFAULT_MAX_STEPS[block.type]
            case "code":
                result["steps"] = None
            case "terminate" | "web_search" | "file_upload" | "file_download":
                for field in ("reason", "error_code", "no_results_error_code", "no_match_error_code", "endpoint_url"):
                    if result.get(field) is not None:
                        result[field] = result[field].strip() or None
            case "text_prompt" | "pdf_fill" | "split_pdf":
                # A server drops a constant llm_key that it does not know, and which it knows depends on its settings.
                key = block.text("llm_key").strip()
                result["llm_key"] = key if ("{{" in key or "{%" in key) and not result["model"] else None
        if block.type in ("validation", "task_v2"):
            result["disable_cache"] = False

    def embed_smtp_secrets(self, block: Block, result: Data) -> None:
        """Give a send_email block its four SMTP secrets: the workflow's, Skyvern's, or dummies if it needs none."""
        gmail, custom = result["transport"] == "gmail", bool(block.text("custom_smtp_host").strip())
        for field in ("file_attachments", "cc", "bcc"):
            result[field] = list(result[field] or ())
        for field, name in SMTP_FIELDS.items():
            key = block.text(field) or name
            secret = self.parameters.get(key)
            if gmail or not secret or secret["parameter_type"] != "aws_secret":
                secret = {"parameter_type": "aws_secret", "key": name, "description": platform_smtp_description(name)}
                secret = self.with_record_fields(secret | {"aws_key": _PLATFORM_SMTP[name]}, self.now + "Z")
                if gmail or custom:
                    secret["key"] = f"gmail-unused-{name}" if gmail else name
                    secret["description"] = (
                        f"Unused placeholder; this block sends via {'Gmail' if gmail else 'custom SMTP'}."
                    )
                    secret |= {
                        "aws_key": SMTP_PLACEHOLDER,
                        "aws_secret_parameter_id": f"placeholder_{name}",
                        "workflow_id": "",
                    }
                else:
                    self.parameters[key] = secret
            result[name] = secret


def _read(data: Data, shape: Shape, blank: Data) -> Data:
    """Copy the defaults in `blank`, and override them from `data`, except for lists of blocks or parameters."""
    result = blank.copy()
    fields = shape.fields
    for key, value in data.items():
        field = fields.get(key)
        if field is None or key not in blank:
            continue
        if type(value) in field.sure_types:
            result[key] = value
        elif field.shape and isinstance(value, list):
            result[key] = [_read(item, field.shape, field.shape.defaults) for item in value]
        elif field.shape:
            result[key] = _read(value, field.shape, field.shape.defaults)
        elif not isinstance(value, (dict, list)):
            result[key] = _json(coerce(field, value))
        elif field.kinds[0] not in (FieldKind.BLOCKS, FieldKind.PARAMETERS):
            result[key] = _json(value)
    return result


def _json(value: Any) -> Any:
    """Copy a value as JSON would hold it: keys become text, and infinity and NaN become null."""
    if isinstance(value, dict):
        return {
            key if type(key) is str else str(key).lower() if type(key) is bool else str(key): item
            if type(item) is str
            else _json(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
