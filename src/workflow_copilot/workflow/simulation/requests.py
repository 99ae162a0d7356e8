"""Executes the http_request block: builds the request that it sends, and turns the response into its output."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from ..document.tree import plain
from ..model.blocks.demands import PLAIN_ADDRESS, why_not_a_web_address
from ..model.parts import Block
from ..wording import quote
from .acting import meets_demands
from .files import saved_response
from .run import SimulatedRun, unknown_error_message
from .steps import Step
from .unknown import Unknown, unknowns_in
from .world import NO_OUTPUT, Request, Response, Result, Status

TIMEOUT = "timeout"
"""The failure reason of a request that the server did not answer in time."""

_METHOD = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LINE_BREAK = re.compile(r"[\r\n]")
_REDIRECTS = (301, 302, 303, 307, 308)


def send_request(run: SimulatedRun, block: Block, step: Step) -> None:
    fields = run.render_fields(block, step)
    url, headers = fields.get("url") or "", fields.get("headers") or {}
    if not isinstance(url, Unknown) and not _has_host(url):
        step.fail(f"its URL, {quote(url)}, has no scheme or no host")
        return
    if fields.get("files") and not meets_demands(run, block, step, fields):
        return
    saves_file = block.flag("save_response_as_file")
    if isinstance(headers, dict) and not (fields.get("files") or _content_type(headers)):
        headers = {**headers, "Content-Type": "application/json"}
    written_method = fields.get("method", "GET")
    method = "GET" if saves_file else written_method.upper()
    if problem := _why_unsendable(method, url, headers):
        step.fail(problem)
        run.record(block, step, {"error": unknown_error_message(block), "error_type": "unknown"})
        return

    body = None if method == "GET" else _as_sent(fields.get("body"))
    if body and isinstance(body, dict) and (fields.get("files") or _is_form(headers)):
        body = {key: _in_form(value, has_files=bool(fields.get("files"))) for key, value in body.items()}
    step.request = Request(method, url, headers, body)
    sent = {
        "request_method": written_method,
        "request_url": url,
        "request_headers": headers,
        "request_body": fields.get("body"),
    }
    answer = run.ask(block, step, fields, request=step.request)
    if isinstance(answer, Response):
        _receive(run, block, step, answer, sent)
    elif answer is None:
        step.assumed = "the request succeeds"
        _receive(run, block, step, None, sent)
    elif isinstance(answer, Result):
        _take_result(run, block, step, answer, sent)


def _receive(run: SimulatedRun, block: Block, step: Step, response: Response | None, sent: dict[str, Any]) -> None:
    if response is None:
        unknown = Unknown(f"no answer is given for the request of {block}")
        response = Response(200, unknown, unknown)
    status, body = response.status, response.body
    if not 200 <= status < 300:
        step.fail(f"the answer has the status {status}")
    if status in _REDIRECTS and block.data.get("follow_redirects", True) and _may_have_location(response.headers):
        run.doubt(step, f"Skyvern follows a {status} that has a Location; give the answer that it ends at")
    if block.flag("save_response_as_file"):
        saved = saved_response(block, step.fields or {})
        failed = {"error": f"HTTP {status}", "error_type": "http_error"}
        run.record(block, step, saved if step.status is Status.COMPLETED else failed)
        return
    if paths := block.data.get("secret_response_paths"):
        body = _redact_paths(run, block, step, body, paths)
    run.record(block, step, run.variables.redact_secrets(_output(status, body, response.headers, sent)))


def _output(status: int, body: Any, headers: Any, sent: dict[str, Any]) -> dict[str, Any]:
    received = {"status_code": status, "response_headers": headers, "response_body": body}
    return {**received, **sent, "headers": headers, "body": body, "url": sent["request_url"]}


def _take_result(run: SimulatedRun, block: Block, step: Step, result: Result, sent: dict[str, Any]) -> None:
    """Record an http_request block's output when the world gave a whole result, such as a timeout, and no response."""
    output = result.output
    if result.status is not Status.COMPLETED:
        if output is NO_OUTPUT:
            output = {
                "error": unknown_error_message(block),
                "error_type": TIMEOUT if result.reason == TIMEOUT else "unknown",
            }
    elif output is NO_OUTPUT or isinstance(output, dict):
        given = {} if output is NO_OUTPUT else output
        unknown = Unknown(f"the result given for {block} leaves that out")
        body = given.get("body", given.get("response_body", unknown))
        output = _output(200, body, given.get("headers", unknown), sent) | given
        if isinstance(output["status_code"], int) and not 200 <= output["status_code"] < 300:
            step.fail(f"the answer has the status {output['status_code']}")
    run.record(block, step, output)


def _redact_paths(run: SimulatedRun, block: Block, step: Step, body: Any, paths: list[str]) -> Any:
    """Copy a response's body with a placeholder at each of the block's `secret_response_paths`.

    A path that does not lead to a string fails the block, and Skyvern then withholds the whole body.
    """
    holder = [plain(body)]
    missing = []
    for path in filter(None, dict.fromkeys(map(str.strip, paths))):
        container: Any = None
        key: Any = 0
        value: Any = holder[0]
        for name in path.split("."):
            if isinstance(value, Unknown):
                break
            container, key = value, int(name) if isinstance(value, list) and name.isdecimal() else name
            try:
                value = container[key] if isinstance(container, (dict, list)) else None
            except (LookupError, TypeError):
                value = None
        if isinstance(value, Unknown):
            if not value.is_secret:
                run.may_fail(step, f"the secret at {quote(path)} may be missing, since {value.reason}")
        elif isinstance(value, str) and value:
            run.variables.secrets.add(value)
            reason = f"{block} keeps {quote(path)} secret"
            container[key] = Unknown(reason, text="<secret>", is_text=True, is_secret=True, secret=value)
        else:
            missing.append(path)
    if missing and step.status is Status.COMPLETED:
        step.fail(f"the answer has no text at the secret path {quote(missing[0])}")
    return unknown_error_message(block) if missing else holder[0]


def _as_sent(body: Any) -> Any:
    """Turn a body's keys into strings, as sending it as JSON does. `| json` can make a key that is a number."""
    if isinstance(body, dict):
        return {key if isinstance(key, str) else json.dumps(key): _as_sent(item) for key, item in body.items()}
    return [_as_sent(item) for item in body] if isinstance(body, list) else body


def _is_form(headers: Any) -> bool:
    content_type = _content_type(headers) if isinstance(headers, dict) else None
    return isinstance(content_type, str) and "application/json" not in content_type.lower()


def _in_form(value: Any, *, has_files: bool) -> Any:
    """Convert a body field's value to what form encoding sends: a string, or a list of strings for a repeated field."""
    if isinstance(value, (list, dict)) and not has_files:
        return [_in_form(item, has_files=True) for item in value]
    return next(unknowns_in(value), None) or str(value)


def _has_host(url: Any) -> bool:
    if isinstance(url, str) and PLAIN_ADDRESS.match(url):
        return True
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
    except ValueError:
        return False
    return bool(parts.scheme and parts.netloc)


def _why_unsendable(method: str, url: Any, headers: Any) -> str:
    if fault := why_not_a_web_address(url):
        return f"its URL, {quote(url)}, {fault}"
    if not _METHOD.fullmatch(method):
        return f"its method, {quote(method)}, is not one word"
    for name, value in headers.items() if isinstance(headers, dict) else ():
        if not isinstance(value, (str, Unknown)):
            return f"the header {quote(name)} is {quote(value)}, and must be text"
        if isinstance(value, str) and _LINE_BREAK.search(f"{name}{value}"):
            return f"the header {quote(name)} has a line break in it"
    return ""


def _content_type(headers: dict[str, Any]) -> Any:
    return headers.get("Content-Type") or headers.get("content-type")


def _may_have_location(headers: Any) -> bool:
    return isinstance(headers, Unknown) or any(name.lower() == "location" for name in headers)
