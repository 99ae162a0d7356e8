import re
import unicodedata
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ...model.templates import has_template
from ...wording import quote
from ..rule import rule


@rule("invalid-error-code", Severity.ERROR)
def invalid_error_code(workflow: Analysis) -> Iterator[Finding]:
    """An error code of a terminate, code or web_search block that Skyvern refuses."""
    for block in workflow.of_type("terminate"):
        if isinstance(code := block.data.get("error_code"), str):
            code = code.strip()
            if not (_has_no_controls(code) if has_template(code) else re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", code)):
                message = (
                    f"{block} has the error_code {quote(code)}; use 1 to 128 letters, digits and _.:- or a template"
                )
                yield Finding(block, ("error_code",), message)
    for block in workflow.of_type("web_search"):
        for field in ("no_results_error_code", "no_match_error_code"):
            if block.text(field).isspace():
                yield Finding(block, (field,), f"{field} of {block} is blank")
    for block in workflow.of_type("code"):
        if isinstance(mapping := block.data.get("error_code_mapping"), dict):
            yield from _code_errors(block, {k: v for k, v in mapping.items() if type(k) is type(v) is str})


def _code_errors(block: Block, mapping: dict[str, str]) -> Iterator[Finding]:
    if len(mapping) > 64 or sum(len((code + text).encode()) for code, text in mapping.items()) > 32768:
        yield Finding(
            block,
            ("error_code_mapping",),
            f"error_code_mapping of {block} is over 64 entries or 32,768 bytes",
            at_key=True,
        )
    for code, text in mapping.items():
        for what, value, most in (("code", code, 128), ("text", text, 2000)):
            if not (0 < len(value) <= most and value == value.strip() and _has_no_controls(value)):
                need = f"1 to {most} characters on one line, without spaces at either end"
                yield Finding(
                    block, ("error_code_mapping", code), f"the {what} of error {quote(code)} in {block} must be {need}"
                )


def _has_no_controls(text: str) -> bool:
    return text.isprintable() or not any(unicodedata.category(character)[0] == "C" for character in text)
