"""Connects to the configured model, either at once or at its first call.

Importing the SDK takes longer than all the rest of the service's start, and most commands never call the model.
"""

import asyncio
import importlib.util
import os

from workflow_copilot.llm import Listener, Model, ModelFault, ModelReply, ModelRequest
from workflow_copilot.settings import Settings, SettingsError, http_url
from workflow_copilot.telemetry import log
from workflow_copilot.v1.turn_pb2 import ErrorCode

CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_FEDERATION_RULE_ID",
)
"""The variables that name credentials. With none set, the SDK would use any login that it finds on the disk."""


def connect_model(settings: Settings, at_once: bool = True) -> Model | None:
    """Return the configured model, or None if there are no credentials. Raises SettingsError for wrong settings.

    Without `at_once`, the SDK is imported by the first call, so a setting that only the SDK refuses fails that call.
    """
    provider = settings.provider
    if provider == "anthropic" and not any(map(os.environ.get, CREDENTIAL_VARIABLES)):
        return None
    needed = {"bedrock": "botocore", "vertex": "google.auth"}.get(provider)
    if needed and not importlib.util.find_spec(needed):
        raise SettingsError(f'--provider {provider} needs the extra `{provider}` (pip install "anthropic[{provider}]")')
    _check_variables(provider)
    return _connect(settings) if at_once else _DeferredModel(settings)


def _check_variables(provider: str) -> None:
    """Refuse the mistakes that the SDK accepts. Each call would fail, and look like the provider's fault."""
    url_variable = "ANTHROPIC_BASE_URL" if provider == "anthropic" else f"ANTHROPIC_{provider.upper()}_BASE_URL"
    if url := os.environ.get(url_variable):
        try:
            http_url(url.strip().lower())
        except ValueError as error:
            raise SettingsError(f"{url_variable} {error}") from None
    if provider == "anthropic":
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            value = os.environ.get(name, "").strip()
            if not (value.isascii() and value.isprintable()):
                raise SettingsError(f"{name} goes into a header, so it must be printable ASCII")


def _connect(settings: Settings) -> Model:
    from workflow_copilot.llm import claude

    return claude.connect(settings)


class _DeferredModel:
    """A `Model` that connects at its first call."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model: Model | None = None
        self._connecting = asyncio.Lock()

    async def complete(self, request: ModelRequest, listener: Listener | None = None) -> ModelReply:
        async with self._connecting:
            try:  # A thread does the import, so that leases are renewed meanwhile.
                model = self._model = self._model or await asyncio.to_thread(_connect, self._settings)
            except SettingsError as error:
                log.critical("cannot connect to the model", problem=str(error))  # A command shows no lower level.
                raise ModelFault(ErrorCode.ERROR_CODE_MODEL_AUTHENTICATION, str(error)) from None
        return await model.complete(request, listener)

    async def close(self) -> None:
        if self._model:
            await self._model.close()
