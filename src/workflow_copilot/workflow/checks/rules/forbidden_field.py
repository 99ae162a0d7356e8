from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ..rule import rule

FORBIDDEN_IN_CODE = {"parameters": "parameter_keys", "error_code": "error_code_mapping"}


@rule("forbidden-field", Severity.ERROR)
def forbidden_field(workflow: Analysis) -> Iterator[Finding]:
    """A field that Skyvern refuses on this block, or together with another."""
    for block in workflow.of_type("code"):
        for field, meant in FORBIDDEN_IN_CODE.items():
            if field in block.data:
                yield Finding(
                    block, (field,), f"{block} is a code block and cannot have {field}; use {meant}", meant, at_key=True
                )
    for block in workflow.of_type("http_request"):
        if block.data.get("secret_response_paths") and block.flag("save_response_as_file"):
            message = f"{block} cannot have secret_response_paths together with save_response_as_file"
            yield Finding(block, ("secret_response_paths",), message, at_key=True)
    for block in workflow.of_type("send_email"):
        gmail = block.data.get("transport") == "gmail"
        for field in (
            [f"custom_smtp_{part}" for part in ("host", "port", "username", "password")] if gmail else ["cc", "bcc"]
        ):
            if _is_filled(block, field):
                message = f'{block} can have {field} only {"without" if gmail else "with"} "transport: gmail"'
                yield Finding(block, (field,), message, at_key=True)


def _is_filled(block: Block, field: str) -> bool:
    value = block.data.get(field)
    return any(item is not None and str(item).strip() for item in (value if isinstance(value, list) else [value]))
