"""The calls that we make to Skyvern. Every fault becomes a ServiceError that quotes no secret.

A 404 means that something is absent only if Skyvern itself says which workflow, run or artifact it cannot find.
Any other 404 comes from a gateway, or from a Skyvern that lacks the route, and is a fault that is worth another try.
"""

import asyncio
import copy
import itertools
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self
from urllib.parse import urlencode

import yaml

from workflow_copilot.errors import ServiceError
from workflow_copilot.http_pool import HttpPool, NoAnswer
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.errors import NOT_ACTED, is_blocked, refused, unavailable, unexpected_answer
from workflow_copilot.skyvern.run_json import is_id
from workflow_copilot.telemetry import log, span
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow.secrets.redact import Redactor, redact_message, secrets_in

OLDEST_VERSION = "1.0.39"
"""The first release of Skyvern that has every route that we call."""
MAX_ANSWER_BYTES = 64 << 20
MAX_DETAIL_CHARS = 600
CREDENTIALS_A_PAGE = 100
RUNS_A_PAGE = 100
WORKFLOWS_A_PAGE = 25
_ECHOED_INPUT = re.compile(r"\[type=\w+, input_value=.*")
_ABSENT = re.compile(r"(?:Workflow|Agent|Task|Run|Artifact).{0,300} not (?:found|available)")
_NO_SUCH_ROUTE = "Not Found"
"""The whole reason that Skyvern's web framework gives for a path that it does not serve."""
_SHED = re.compile(r"(?i)no run was created")
_PUBLIC_NAMES = {"webhook_callback_url": "webhook_url", "totp_verification_url": "totp_url"}
"""The settings of a run that have another name on the public route."""
_Request = Callable[[], Awaitable[tuple[int, bytes]]]


class Skyvern:
    """A client for one organization's Skyvern.

    It retries nothing, since a repeated write may act twice, and follows no redirect, which would take the key along.
    Without a `pool` to share, it has connections of its own, which last until the end of its `async with`.
    """

    def __init__(
        self, url: str, key: str, timeout_seconds: float, workers: Workers, pool: HttpPool | None = None
    ) -> None:
        self._url, self._key, self._timeout, self._workers = url.rstrip("/"), key, timeout_seconds, workers
        self._pool, self._owns_pool = pool or HttpPool(), pool is None
        self._make: Callable[[_Request], Awaitable[tuple[int, bytes]]] = lambda request: request()

    def through(self, make: Callable[[_Request], Awaitable[tuple[int, bytes]]]) -> Self:
        """Return a client that hands each request to `make`, which may delay or repeat it. Use it only to read."""
        other = copy.copy(self)
        other._make = make
        return other

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owns_pool:
            await self._pool.aclose()

    async def get_workflow(self, workflow_id: str, version: int = 0) -> Json | None:
        """Get a version of a workflow, by default the latest. Returns None if Skyvern has no such version."""
        answer = await self._find("/v1/workflows/{}", workflow_id, query={"version": version} if version else None)
        return None if answer is None else _workflow(answer)

    async def list_workflows(self, page: int) -> list[Json]:
        """List a page of workflows, each as its whole latest version. Only their ids are validated."""
        answer = await self._call("GET", "/v1/workflows", query={"page": page, "page_size": WORKFLOWS_A_PAGE})
        return _objects(_items(answer), workflow_permanent_id=str)

    async def list_schedules(self, workflow_id: str) -> list[Json]:
        try:
            answer = await self._find("/v1/workflows/{}/schedules", workflow_id)
        except ServiceError as error:
            if error.metadata.get("http_status") != "501":  # A Skyvern that has schedules switched off.
                raise
            return []
        return [] if answer is None else _objects(_object(answer, schedules=list)["schedules"])

    async def create_workflow(self, document: Json, idempotency_key: str) -> Json:
        """Create a workflow.

        With an idempotency key that was used before, Skyvern returns version 1 of the workflow that it created then,
        even if that was deleted.
        """
        headers = {"idempotency-key": idempotency_key}
        return _workflow(await self._call("POST", "/v1/workflows", body={"json_definition": document}, headers=headers))

    async def update_workflow(self, workflow_id: str, document: Json, expected_version: int) -> Json | None:
        """Save a new version. Returns None, with nothing saved, if Skyvern's latest is not `expected_version`.

        Only the route that Skyvern's own editor uses checks the version, and an older Skyvern ignores it. If a gateway
        blocks that route, the public one is used instead. In both of those cases, the last writer wins.
        """
        text, query = await self._workers.run(_as_yaml, document), {"expected_version": expected_version}
        try:
            answer = await self._call("PUT", "/api/v1/workflows/{}", workflow_id, body=document, text=text, query=query)
        except ServiceError as error:
            if error.metadata.get("http_status") == "409":
                return None
            if not is_blocked(error):
                raise
            answer = await self._call("POST", "/v1/workflows/{}", workflow_id, body={"json_definition": document})
        return _workflow(answer)

    async def delete_workflow(self, workflow_id: str) -> None:
        await self._act_unless_absent("/v1/agents/{}/delete", workflow_id)

    async def start_run(self, workflow_id: str, options: Json) -> str:
        answer = await self._call("POST", "/v1/run/workflows", body={"workflow_id": workflow_id, **options})
        return str(_object(answer, run_id=str)["run_id"])

    async def start_version(self, workflow_id: str, version: int, inputs: Json, settings: Json, tag: str) -> str:
        """Start a run of one version, with a tag of the form "key:value". Skyvern has no idempotency key for this.

        Only Skyvern's older route takes a version. If a gateway blocks it, the public one starts the latest version.
        """
        key, _, value = tag.partition(":")
        options, route = settings | {"run_metadata": {key: value}}, "/api/v1/workflows/{}/run"
        try:
            body = {"data": inputs, **options}
            answer = await self._call("POST", route, workflow_id, body=body, query={"version": version})
        except ServiceError as error:
            if not is_blocked(error):
                raise
            options = {_PUBLIC_NAMES.get(name, name): value for name, value in options.items()}
            # Unless it is null, the public route's default proxy overrides the workflow's.
            return await self.start_run(workflow_id, {"parameters": inputs, "proxy_location": None, **options})
        return str(_object(answer, workflow_run_id=str)["workflow_run_id"])

    async def find_tagged_run(self, workflow_id: str, tag: str) -> str:
        """Find the id of a workflow's first run with a tag of the form "key:value", or ""."""
        listed = await self._list_of_workflow(workflow_id, {"tags": tag, "page": 1, "page_size": 10})
        if not listed:
            return ""
        # A Skyvern that does not know the filter lists every run, so the tag itself is read too.
        run_id = str(_object(listed[-1], workflow_run_id=str)["workflow_run_id"])
        tags = _objects(_object(await self._call("GET", "/v1/runs/{}/tags", run_id), tags=list)["tags"])
        return run_id if tag in (f"{found.get('key')}:{found.get('value')}" for found in tags) else ""

    async def get_run(self, run_id: str) -> Json | None:
        """Get a run's state. Returns None if there is no such run, or if its workflow was deleted."""
        answer = await self._find("/v1/runs/{}", run_id)
        return None if answer is None else _object(answer, run_id=str, status=str)

    async def get_run_details(self, run_id: str) -> Json:
        """Get a workflow's run in Skyvern's older form, the only one that says how its webhook went. It may be {}."""
        return _object(await self._find("/v1/workflows/runs/{}", run_id) or {})

    async def get_run_with_timeline(self, run_id: str, workflow_id: str) -> tuple[Json, list[Json]] | None:
        """Get a run's state and timeline, or None if there is no such run.

        A child run, which another run started and waited for, is found only if `workflow_id` names its workflow.
        """
        if state := await self.get_run(run_id):
            return state, await self.get_timeline(run_id)
        answer = await self._find("/v1/workflows/runs/{}", run_id) if workflow_id else None
        if answer is None or not is_id(workflow_id):
            return None
        timeline = await self._call("GET", f"/api/v1/workflows/{workflow_id}/runs/{{}}/timeline", run_id)
        return _object(answer, status=str) | {"run_request": {"workflow_id": workflow_id}}, _objects(timeline)

    async def cancel_run(self, run_id: str) -> None:
        await self._act_unless_absent("/v1/runs/{}/cancel", run_id)

    async def list_runs(self, workflow_id: str) -> list[Json]:
        """List the latest few runs of a workflow."""
        answer = await self._list("/v1/workflows/{}/runs", workflow_id)
        return _objects(answer, workflow_run_id=str, status=str)

    async def list_account_runs(self, page: int, size: int = 0, statuses: Sequence[str] = ()) -> list[object]:
        """List a page of all workflows' runs, newest first, without child runs. The items are not validated."""
        query = {"page": page, "page_size": size or RUNS_A_PAGE, "status": list(statuses)}
        return _items(await self._call("GET", "/v1/agents/runs", query=query))

    async def list_workflow_runs(self, workflow_id: str, since: datetime, page: int) -> list[object]:
        """List a page of one workflow's runs, including child runs. The items are not validated."""
        start = since.replace(tzinfo=None).isoformat()
        query = {"page": page, "page_size": RUNS_A_PAGE, "include_child_runs": "true", "created_at_start": start}
        return await self._list_of_workflow(workflow_id, query)

    async def _list_of_workflow(self, workflow_id: str, query: Json) -> list[object]:
        """List a workflow's runs. The route has two spellings, and a gateway may let only one through."""
        try:
            return await self._list("/v1/agents/{}/runs", workflow_id, query=query)
        except ServiceError as error:
            if not is_blocked(error):
                raise
        return await self._list("/v1/workflows/{}/runs", workflow_id, query=query)

    async def find_listed_run(self, workflow_id: str, run_id: str) -> Json:
        """Find a run's item in the list of runs, or {}. Only that has the version that ran, and all its settings."""
        query = {"search_key": run_id, "include_child_runs": "true", "page_size": 100}
        listed = _objects(await self._list("/v1/workflows/{}/runs", workflow_id, query=query))
        return next((run for run in listed if run.get("workflow_run_id") == run_id), {})

    async def find_version_id(self, workflow_id: str, run_id: str) -> str:
        """Find the id of the workflow version that a run executed, or ""."""
        return str((await self.find_listed_run(workflow_id, run_id)).get("workflow_id") or "")

    async def get_timeline(self, run_id: str) -> list[Json]:
        """Get the timeline of a run that is known to exist. A 404 is an error, and not a run without blocks."""
        return _objects(await self._call("GET", "/v1/runs/{}/timeline", run_id))

    async def list_steps(self, task_id: str) -> list[Json]:
        """List the steps of a task, with their tokens. Only Skyvern's older API has them."""
        return _objects(await self._list("/api/v1/tasks/{}/steps", task_id))

    async def list_artifacts(self, run_id: str, types: list[str]) -> list[Json]:
        answer = await self._list("/v1/runs/{}/artifacts", run_id, query={"artifact_type": types})
        return _objects(answer, artifact_id=str, artifact_type=str)

    async def read_artifact(self, artifact_id: str, max_bytes: int) -> bytes:
        """Read the first `max_bytes` of an artifact. One that has expired reads as empty."""
        status, content = await self._send("GET", "/v1/artifacts/{}/content", artifact_id, max_bytes=max_bytes)
        return b"" if status == 404 else content[:max_bytes]

    async def list_credentials(self, search: str, page: int) -> list[Json]:
        query = {"page": page, "page_size": CREDENTIALS_A_PAGE} | ({"search": search} if search else {})
        return _objects(await self._call("GET", "/v1/credentials", query=query), credential_id=str)

    async def _find(self, route: str, identifier: str, **options: Any) -> object:
        """GET a route and parse the answer. Returns None if Skyvern says that there is no such thing."""
        status, content = await self._send("GET", route, identifier, **options)
        if status == 404:
            return None
        if (answer := _parse(content)) is None:
            raise unexpected_answer()
        return answer

    async def _list(self, route: str, identifier: str, **options: Any) -> list[object]:
        """GET a list that belongs to a workflow or a run. It is empty if Skyvern says that its owner does not exist."""
        answer = await self._find(route, identifier, **options)
        return [] if answer is None else _items(answer)

    async def _act_unless_absent(self, route: str, identifier: str) -> None:
        """POST a request that deletes or cancels something. It is no error if Skyvern says that it does not exist."""
        status, content = await self._send("POST", route, identifier)
        if status != 404:
            _parse(content)  # A gateway's sign-in page does not mean that it was done.

    async def _call(self, method: str, route: str, identifier: str = "", **options: Any) -> object:
        status, content = await self._send(method, route, identifier, **options)
        if status == 404:
            raise await self._fault(status, content, options.get("body"))
        return _parse(content)

    async def _send(self, method: str, route: str, identifier: str, **options: Any) -> tuple[int, bytes]:
        return await self._make(partial(self._send_once, method, route, identifier, **options))

    async def _send_once(
        self,
        method: str,
        route: str,
        identifier: str,
        *,
        body: Json | None = None,
        text: str | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_ANSWER_BYTES,
    ) -> tuple[int, bytes]:
        """Make a request, and return the status and content of a success or of Skyvern's own 404. All else raises.

        Reading stops soon after `max_bytes`. `body` is sent as JSON, unless `text` holds it already serialized.
        """
        if "{}" in route and not is_id(identifier):
            return 404, b""  # Quoting would not do: Skyvern decodes a path before it routes it.
        path = route.format(identifier) + (f"?{urlencode(query, doseq=True)}" if query else "")
        headers = {"x-api-key": self._key, "accept-encoding": "identity", **(headers or {})}
        if text is None and body is not None:
            text, headers["content-type"] = json.dumps(body, ensure_ascii=False, allow_nan=False), "application/json"
        with span(f"skyvern {method} {route}"):
            try:
                # The whole request has one deadline, so that an answer that trickles in cannot outlast it.
                async with asyncio.timeout(self._timeout):
                    status, answered, content = await self._pool.request(
                        method, self._url, path, headers, None if text is None else text.encode(), max_bytes
                    )
            except TimeoutError:
                message = f"Skyvern did not answer within {self._timeout:g} seconds"
                raise unavailable(message, timeout_seconds=f"{self._timeout:g}") from None
            except NoAnswer as error:
                log.warning("skyvern_unreachable", route=route, exception=str(error))
                raise unavailable("Skyvern cannot be reached", None, **({} if error.was_sent else NOT_ACTED)) from None
            if 200 <= status < 300 or (status == 404 and _ABSENT.match(_detail(content))):
                return status, content
            log.warning("skyvern_error", route=route, http_status=status)
            if status == 404:
                raise _not_routed(f"{method} {route.format('ID')}", content)
            raise await self._fault(status, content, body, answered.get("retry-after", ""))

    async def _fault(self, status: int, content: bytes, sent: Json | None, retry_after: str = "") -> ServiceError:
        detail = _detail(content)
        # Skyvern answers some malformed workflows with a 500 that has a detail. Its own faults have none.
        if status in (408, 409, 429) or status > 500 or (status == 500 and not (detail and sent)):
            delay = min(int(retry_after), 300) if re.fullmatch("[0-9]{1,9}", retry_after) else None
            shed = NOT_ACTED if status == 503 and _SHED.search(detail) else {}
            return unavailable(f"Skyvern is busy or failing (HTTP {status})", delay, http_status=status, **shed)
        if status in (401, 403):
            return refused(f"Skyvern refused this organization's API key (HTTP {status})", status)
        if status < 400:
            return refused(f"Skyvern's address redirects elsewhere (HTTP {status}); the operator must fix it", status)
        detail = await self._workers.run(_redact_detail, detail[:20_000], self._key, sent)
        return refused(f"Skyvern refused the request (HTTP {status}){': ' if detail else ''}{detail}", status)


def _as_yaml(document: Json) -> str:
    """Write a document as YAML. Skyvern reads it with the same library, so each value keeps its type."""
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)


def _detail(content: bytes) -> str:
    """Extract the reason from the body of Skyvern's error response, without the input values that it echoes."""
    try:
        detail = json.loads(content)["detail"]
        if isinstance(detail, str):
            return detail
        return "; ".join(f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in detail[:5])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _redact_detail(detail: str, key: str, sent: Json | None) -> str:
    detail = redact_message(_ECHOED_INPUT.sub("", detail), Redactor({key, *secrets_in(sent)}))
    return " ".join(detail.split())[:MAX_DETAIL_CHARS].encode(errors="replace").decode()


async def pages_of_runs(request: Callable[[int], Awaitable[list[object]]]) -> AsyncIterator[list[object]]:
    """Yield each page of one of Skyvern's lists of runs. `request` fetches a page by its number."""
    previous: list[object] = []
    for number in itertools.count(1):
        items = await request(number)
        if items and items == previous:
            raise unexpected_answer()  # The server ignores the page number, so this would never end.
        yield items
        if len(previous := items) < RUNS_A_PAGE:
            return


def _parse(content: bytes) -> object:
    if len(content) > MAX_ANSWER_BYTES:
        raise refused(f"Skyvern's answer is larger than {MAX_ANSWER_BYTES >> 20} MiB", 200)
    try:
        return json.loads(content or b"null")
    except (ValueError, RecursionError):
        raise unexpected_answer() from None


def _object(answer: object, **fields: type) -> Json:
    if not isinstance(answer, dict) or not all(isinstance(answer.get(name), kind) for name, kind in fields.items()):
        raise unexpected_answer()
    return answer


def _objects(answer: object, **fields: type) -> list[Json]:
    return [_object(item, **fields) for item in _items(answer)]


def _items(answer: object) -> list[object]:
    if not isinstance(answer, list):
        raise unexpected_answer()
    return answer


def _workflow(answer: object) -> Json:
    return _object(answer, workflow_permanent_id=str, version=int, workflow_definition=dict)


def _not_routed(route: str, content: bytes) -> ServiceError:
    """Build the error for a 404 that means a missing route, and not a missing workflow, run or artifact."""
    if _detail(content) == _NO_SUCH_ROUTE:
        problem = f"Skyvern has no route {route} (HTTP 404)"
    else:
        problem = f"Skyvern's address answered {route} with a 404 that is not Skyvern's own, perhaps a gateway's"
    advice = f"Check the address, and that Skyvern is {OLDEST_VERSION} or later, the oldest version that is supported"
    return unavailable(f"{problem}. {advice}", http_status=404)
