"""Says why a run's recorded inputs cannot be given to a new run. This runs in workers.

A mask counts at any depth of an input. Skyvern records a default as if it had been given, so a run whose default has
since changed is held. If it is started anyway, it gets the recorded value.
"""

import json
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl

from workflow_copilot.v1.activity_pb2 import RerunHold, RerunHoldReason, Run
from workflow_copilot.workflow.model.parts import Parameter, Workflow
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.variables import cast
from workflow_copilot.workflow.wording import quote

_MASK = re.compile(
    r"(?<!\*)\*{5}(?!\*)|\A[*•]{3,}\w{0,4}\Z|__MASKED_|\bplaceholder_[A-Za-z0-9]{4}(?![A-Za-z0-9])"
    r"|(?i:[\[<](?:redacted|masked|secret)[\]>])"
)
_QUERY = re.compile(r"https?://[^\s?]+\?([^\s#]+)")
_WAITING_SECONDS = 600
"""How long a link must still be valid, since the new run may wait in a queue."""


def input_holds(run: Run, ran: Workflow | None, published: Workflow) -> Iterator[RerunHold]:
    """Yield each reason not to start `published` with a run's inputs. `ran` is the version that ran, if known."""
    inputs = json.loads(run.inputs_json or "{}")
    wanted, before = _inputs_of(published), _inputs_of(ran) if ran else {}
    if run.shortened and not inputs and (wanted or before):
        yield _lost("Its inputs were too large to store.")
        return
    for key, value in inputs.items():
        if key not in wanted:
            if not _is_default(before.get(key), value):
                yield _unfit(f"The published version has no input {quote(key)}, so a new run would go without it.")
        elif any(map(_MASK.search, _texts(value))):
            yield _lost(f"The record has only a mask for the input {quote(key)}, or for a part of it.")
        elif any(map(_has_expired_link, _texts(value))):
            yield _unfit(f"The input {quote(key)} has a signed link that has expired, or is about to.")
    for key, parameter in wanted.items():
        if fault := _fault(parameter, before.get(key), inputs.get(key)):
            yield _unfit(fault)


def _fault(parameter: Parameter, before: Parameter | None, value: Any) -> str:
    name = quote(parameter.key)
    try:
        now = cast(parameter, value)
    except ValueError:
        if value is None:
            return f"The published version needs the input {name}, which the run did not have."
        return f"The published version does not take the run's value for the input {name}."
    if before is None or parameter.data.get("default_value") is None:
        return ""
    # Skyvern records a default as if the caller had given it.
    if _is_default(before, value) and not (_is_default(parameter, now) and _is_default(before, now)):
        gets = "the new one" if value is None else "the old one"
        return f"The input {name} had its default, which has changed since. A new run would get {gets}."
    return ""


def _inputs_of(workflow: Workflow) -> dict[str, Parameter]:
    return {key: parameter for key, parameter in workflow.by_key.items() if parameter.type == "workflow"}


def _is_default(parameter: Parameter | None, value: Any) -> bool:
    try:
        return parameter is not None and bool(cast(parameter, value) == cast(parameter, None))
    except ValueError:
        return False


def _texts(value: Any) -> Iterator[str]:
    """Yield each string and key in a value, also those in JSON that is given as text."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, str):
            yield item
            if isinstance(inner := parse(item), dict | list):
                pending.append(inner)


def _has_expired_link(text: str) -> bool:
    queries = ({name.lower(): value for name, value in parse_qsl(query)} for query in _QUERY.findall(text))
    return any(0 < _expiry(query) < time.time() + _WAITING_SECONDS for query in queries)


def _expiry(query: dict[str, str]) -> float:
    """Return when a link that S3, Google, Azure, CloudFront or Skyvern signed ends, or 0 for any other."""
    try:
        for vendor in ("x-amz", "x-goog"):
            if f"{vendor}-expires" in query:
                return _seconds(query[f"{vendor}-date"]) + int(query[f"{vendor}-expires"])
        if "sig" in query or "signature" in query:
            return _seconds(query["se"]) if "se" in query else int(query.get("expires") or query["expiry"])
    except (KeyError, ValueError, OverflowError):
        pass
    return 0


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _lost(description: str) -> RerunHold:
    return RerunHold(reason=RerunHoldReason.RERUN_HOLD_REASON_INPUTS_LOST, description=description, final=True)


def _unfit(description: str) -> RerunHold:
    return RerunHold(reason=RerunHoldReason.RERUN_HOLD_REASON_INPUTS_DO_NOT_FIT, description=description)
