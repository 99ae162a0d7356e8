"""Checks changes to an organization's settings, against the fields of `Organization`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf.struct_pb2 import Struct
from pydantic import ValidationError

from workflow_copilot.errors import invalid
from workflow_copilot.store.organizations import Organization
from workflow_copilot.text import one_line

_NOT_SETTINGS = ("name", "mesh_quotas", "being_deleted")
SETTINGS = {name: field for name, field in Organization.model_fields.items() if name not in _NOT_SETTINGS}
STORED = "(stored)"
_KEYS = ("skyvern_key", "skyvern_key_file")


def plain(settings: Struct) -> dict[str, Any]:
    """In the order of the fields. A Struct has no order, and only floats."""
    names = [name for name in SETTINGS if name in settings] + sorted(settings.fields.keys() - SETTINGS.keys())
    values = {name: settings[name] if settings.fields[name].WhichOneof("kind") else None for name in names}
    return {name: int(it) if isinstance(it, float) and it.is_integer() else it for name, it in values.items()}


def shown(organization: Organization) -> dict[str, Any]:
    settings = organization.model_dump(exclude_none=True, exclude={"mesh_quotas"})
    return settings | {"skyvern_key": STORED} if organization.skyvern_key else settings


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """The values to store. None stands for a setting's default."""
    if unknown := sorted(given.keys() - SETTINGS.keys()):
        raise invalid("settings", f"has no {one_line(unknown[0], 60)!r}; there are: {', '.join(SETTINGS)}")
    values = {name: value for name, value in given.items() if value is not None}
    try:
        valid = Organization.model_validate({"name": "", **values}, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
        raise invalid(f"settings.{first['loc'][0]}", problem) from None
    return {name: getattr(valid, name) for name in given}


def with_one_skyvern_key(changes: dict[str, Any], before: Organization) -> dict[str, Any]:
    """A new key replaces the old one, however that was given. The old server's key never goes to a new address."""
    if changes.get("skyvern_key") == STORED:  # Settings that were read are being written back.
        changes = {name: value for name, value in changes.items() if name != "skyvern_key"}
    keys = [name for name in _KEYS if changes.get(name)]
    if len(keys) > 1:
        raise invalid("settings.skyvern_key", "cannot go with skyvern_key_file")
    url = changes.get("skyvern_url", before.skyvern_url)
    if url and url != before.skyvern_url and not keys:
        raise invalid("settings.skyvern_url", "needs skyvern_key or skyvern_key_file with it")
    return dict.fromkeys(_KEYS) | changes if keys or url != before.skyvern_url else changes


def require_key_file_in(folder: Path | None, file: str) -> None:
    """Or the operator's key could have any file of a replica sent to any address."""
    if folder is None:
        raise invalid("settings.skyvern_key_file", "can be set over gRPC only if the service has --skyvern-key-folder")
    if ".." in Path(file).parts or not Path(file).is_relative_to(folder.absolute()):
        raise invalid("settings.skyvern_key_file", f"must be in {folder.absolute()}")
