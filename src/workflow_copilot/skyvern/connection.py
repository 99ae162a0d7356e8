"""Finds the address and key of an organization's Skyvern. Only the operator can set them, never a client."""

import os
from pathlib import Path

from workflow_copilot import encryption
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.settings import Settings
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.store.organizations import DEFAULT, Organization
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason


def is_connected(settings: Settings, organization: Organization) -> bool:
    return bool(organization.skyvern_url or (organization.name == DEFAULT and settings.skyvern_url))


def connect(resources: Resources, organization: Organization) -> Skyvern:
    """Make a client for the organization's Skyvern, to use with `async with`. Raises ServiceError if it has none.

    The key is read anew each time, so it can be changed with no restart.
    """
    settings = resources.settings
    # An address and its key come from the same place, so that neither is paired with another's.
    if organization.skyvern_url:
        url, key = organization.skyvern_url, _key_of(settings, organization)
    elif organization.name == DEFAULT and settings.skyvern_url:
        url, key = settings.skyvern_url, os.environ.get("SKYVERN_API_KEY", "")
    else:
        how = "`workflow-copilot organizations set NAME --skyvern-url URL`"
        if organization.name == DEFAULT:
            how = "WORKFLOW_COPILOT_SKYVERN_URL and SKYVERN_API_KEY"
        raise _not_configured(f"This organization is not connected to Skyvern. The operator connects it with {how}")
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):
        where = "" if organization.skyvern_url else " in SKYVERN_API_KEY"
        raise _not_configured(f"The operator has given this organization's Skyvern no usable API key{where}")
    return Skyvern(url, key, settings.skyvern_timeout_seconds, resources.workers, resources.http)


def _key_of(settings: Settings, organization: Organization) -> str:
    if not organization.skyvern_key_file:
        return encryption.decrypt(settings, organization.skyvern_key or "")
    try:
        return Path(organization.skyvern_key_file).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        log.error("skyvern_key_file_unreadable", path=organization.skyvern_key_file, problem=error.strerror)
        raise _not_configured("The file with this organization's Skyvern key cannot be read") from None


def _not_configured(message: str) -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_NOT_CONFIGURED, message)
