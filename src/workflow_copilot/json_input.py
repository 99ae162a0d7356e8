"""JSON from a client or a model, which will be stored and read back."""

import json
from typing import Any

MAX_DEPTH = 64


def parse_object(text: str) -> dict[str, Any]:
    """Raises ValueError, with a message that follows the name of what held `text`."""
    too_deep = f"is nested more than {MAX_DEPTH} deep"
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # NaN and lone surrogates do parse.
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    except ValueError:
        raise ValueError("holds a number or character that JSON cannot") from None
    except RecursionError:
        raise ValueError(too_deep) from None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inside = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return value
    raise ValueError(too_deep)
