"""The kinds of refusal, as --allow spells them."""

from enum import StrEnum

from workflow_copilot.v1.workflow_pb2 import RefusalKind

_NAMES = {
    kind: name.removeprefix("REFUSAL_KIND_").replace("_", "-").lower() for name, kind in RefusalKind.items() if kind
}

Allowed = StrEnum("Allowed", {RefusalKind.Name(kind): name for kind, name in _NAMES.items()})  # type: ignore[misc]


def kind_name(kind: RefusalKind.ValueType) -> str:
    """Return a kind's name, such as "broken-run", or "" for a kind that only a newer service knows."""
    return _NAMES.get(kind, "")
