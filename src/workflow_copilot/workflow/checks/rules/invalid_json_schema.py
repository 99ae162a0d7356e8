import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import plain
from ...model.analysis import Analysis, Finding
from ...wording import escaped, format_path
from ..rule import rule


@rule("invalid-json-schema", Severity.ERROR)
def invalid_json_schema(workflow: Analysis) -> Iterator[Finding]:
    """The json_schema of a web_search block is not a valid JSON Schema."""
    for block in workflow.of_type("web_search"):
        schema = block.data.get("json_schema")
        if isinstance(schema, dict) and not re.search(r"\{[{%]", repr(schema)) and not _is_plainly_valid(schema):
            from jsonschema import Draft202012Validator, SchemaError

            try:
                Draft202012Validator.check_schema(plain(schema))
            except SchemaError as error:
                steps = ("json_schema", *error.absolute_path)
                yield Finding(
                    block,
                    steps,
                    f"{format_path(steps)} of {block} is not valid JSON Schema: {escaped(error.message[:200])}",
                )
            except (RecursionError, TypeError, OverflowError):
                yield Finding(block, ("json_schema",), f"json_schema of {block} cannot be read as a JSON Schema")


def _is_plainly_valid(schema: object) -> bool:
    """Whether a schema is sound and has only the commonest keywords. The full validator takes milliseconds."""
    if not isinstance(schema, dict):
        return False
    for keyword, value in schema.items():
        match keyword, value:
            case ("type", "object" | "array" | "string" | "number" | "integer" | "boolean" | "null") | (
                "title" | "description",
                str(),
            ):
                pass
            case "properties", dict() if all(map(_is_plainly_valid, value.values())):
                pass
            case "items", dict() if _is_plainly_valid(value):
                pass
            case "required", list() if all(type(name) is str for name in value) and len(set(value)) == len(value):
                pass
            case _:
                return False
    return True
