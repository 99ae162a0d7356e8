"""Removes secrets from every response to a key with the `read` scope. `rpc.Dispatcher` applies this to each RPC.

A response may quote a secret that is recognizable only in a stored workflow, as when a run's error repeats a password.
So the secrets of the workflows and runs that the call is about are looked up first. Workers do the redacting.
"""

import contextlib
from collections.abc import Iterator

from cachetools import TTLCache
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import known_secrets
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.server import redaction_jobs
from workflow_copilot.store import Tx, chats, runs, turns, workflows
from workflow_copilot.v1.errors_pb2 import ErrorReason

SCOPES_THAT_SEE_SECRETS = ("edit", "full")
SERVICES_WITH_NO_STORED_TEXT = ("ConversionService", "EventService")
"""These services need no redaction: one answers only with what the caller sent, and the other only with ids."""
CACHED_ENTRIES, CACHE_SECONDS = 5000, 300


def is_needed(caller: Caller, method: MethodDescriptor) -> bool:
    has_stored_text = method.containing_service.name not in SERVICES_WITH_NO_STORED_TEXT
    return has_stored_text and caller.scope not in SCOPES_THAT_SEE_SECRETS


class AnswerRedactor:
    """Redacts responses, and caches the secrets of the workflow versions and runs that it has read lately."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._database, self._workers = resources.database, resources.workers
        self._cache: TTLCache[tuple[str, str, int | str], frozenset[str]] = TTLCache(CACHED_ENTRIES, CACHE_SECONDS)

    async def secrets_of_request(self, organization: str, request: Message) -> set[str]:
        """Return the secrets of the workflow or turn that a request names, whose id its responses may not repeat."""
        known: set[str] = set()
        with _ignore_not_found():
            workflow_id = getattr(request, "workflow_id", "")
            if turn_id := getattr(request, "turn_id", ""):
                workflow_id = await self._database.read(_workflow_of_turn, organization, turn_id)
                known |= (await known_secrets.of_turn(self._resources, organization, turn_id)).values
            elif skyvern_id := getattr(request, "skyvern_workflow_id", ""):
                workflow_id = await self._database.read(workflows.find_by_skyvern_id, organization, skyvern_id)
            if workflow_id:
                known |= await self._secrets_of_workflow(organization, workflow_id, 0)
        return known

    async def redact(self, organization: str, response: Message, of_request: set[str]) -> bytes:
        """Serialize a response without secrets: its own, those of the workflows and runs it names, and `of_request`."""
        subjects, known = await self._workers.run(redaction_jobs.subjects_of, response), set(of_request)
        for workflow_id, version in subjects.workflows:
            with _ignore_not_found():
                known |= await self._secrets_of_workflow(organization, workflow_id, version)
        for run_id in subjects.run_ids:
            with _ignore_not_found():
                known |= await self._secrets_of_run(organization, run_id)
        return await self._workers.run(redaction_jobs.redacted, response, known)

    async def _secrets_of_workflow(self, organization: str, workflow_id: str, version: int) -> set[str]:
        """Return the secrets of a workflow's latest version, of `version`, and of the version before each.

        A version's note may quote a secret of the version before it.
        """
        latest = await self._database.read_committed(workflows.latest_version, organization, workflow_id)
        known: set[str] = set()
        for number in {latest, latest - 1, version, version - 1} - {0, -1}:
            key = organization, workflow_id, number
            if (found := self._cache.get(key)) is None:
                text = (await self._database.read(workflows.get, organization, workflow_id, number)).yaml
                found = self._cache[key] = (await known_secrets.of_texts(self._resources, organization, [text])).values
            known |= found
        return known

    async def _secrets_of_run(self, organization: str, run_id: str) -> frozenset[str]:
        """Return the secrets in a whole stored run and in the workflow text that it ran."""
        if (header := await self._database.read(runs.find, organization, run_id, whole=False)) is None:
            return frozenset()
        key = organization, header.run.workflow_id, header.content_hash
        if (found := self._cache.get(key)) is None:
            run = await self._database.read(runs.get, organization, run_id)
            texts = await known_secrets.texts_of_run(self._resources, organization, run)
            found = self._cache[key] = await self._workers.run(redaction_jobs.secrets_of_run, run, texts)
        return found


@contextlib.contextmanager
def _ignore_not_found() -> Iterator[None]:
    """Suppress a NOT_FOUND ServiceError. The RPC itself reports what is missing."""
    try:
        yield
    except ServiceError as error:
        if not ErrorReason.Name(error.reason).endswith("_NOT_FOUND"):
            raise


async def _workflow_of_turn(tx: Tx, organization: str, turn_id: str) -> str:
    turn = await turns.get(tx, organization, turn_id)
    return (await chats.get(tx, organization, turn.chat_id)).chat.workflow_id
