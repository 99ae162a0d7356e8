"""Finds where a simulation differs from a real run, and saves a real run as a test."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import yaml

from conformance.simulation import deliveries
from conformance.simulation.engine import RealRun
from conformance.simulation.scene import ITS_OWN_WORDS, SITE
from conformance.testbed import Json
from workflow_copilot.workflow.simulation.cases.judging import differences
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.unknown import Unknown, matches, unknowns_in
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Request, Status
from workflow_copilot.workflow.wording import format_path


def why_unknown(simulation: Simulation) -> str:
    """Return why the outcome, the path or a request of a simulation is unknown, or "" if all are known."""
    if simulation.outcome is Outcome.UNKNOWN:
        return simulation.message
    parts = [[request.url, request.body, request.headers] for request in simulation.requests]
    return next((f"Part of a request: {unknown.reason}." for unknown in unknowns_in(parts)), "")


def faults(simulation: Simulation, real: RealRun) -> Iterator[str]:
    """Yield the differences from the real run. A simulation that ends unknown is compared as far as it is certain."""
    is_whole = simulation.outcome is not Outcome.UNKNOWN
    steps = simulation.steps[: simulation.certain_steps]
    blocks = real.blocks if is_whole else real.blocks[: len(steps)]
    if [step.label for step in steps] != [block["label"] for block in blocks]:
        yield f"the path is {[block['label'] for block in real.blocks]}, not {simulation.path}"
        return
    if is_whole and real.as_read != (last := [step.label for step in steps if step.attempt == steps[-1].attempt]):
        yield f"the run is read from Skyvern's API as {real.as_read}, not {last}"
    if is_whole and simulation.outcome.value != real.outcome:
        yield f"the outcome is {real.outcome}, not {simulation.outcome.value}"
    for step, block in zip(steps, blocks, strict=True):
        if is_whole or not (step.unknown or step.block_type.endswith("_loop")):
            ours = {"status": step.status.value, "output": _in_timeline(step, block["output"])}
            status = "failed" if block["status"] == "timed_out" else block["status"]  # The run goes on alike.
            yield from _faults(str(step), {"status": status, "output": block["output"]}, ours)
    for kind, got, simulated in deliveries.pairs(steps, real):
        if is_whole and len(got) != len(simulated):
            yield f"the list of each {kind} is {got!r:.300}, not {simulated!r:.300}"
        for index, pair in enumerate(zip(got, simulated, strict=False)):
            yield from _faults(f"{kind} {index}", *pair)
    sent = [step.request for step in steps if step.request and (is_whole or not step.unknown)]
    sent = [request for request in sent if "/file/" not in str(request.url)]  # The site keeps no list of downloads.
    for index, (received, request) in enumerate(zip_longest(real.requests, sent)):
        if request and received:
            yield from _faults(f"request {index}", _on_the_wire(received), _on_the_wire(_as_json(request)))
        elif request or is_whole:
            yield f"request {index} is {received}, not {request}"


def _faults(where: str, real: Any, ours: Any) -> Iterator[str]:
    for path, found, simulated in differences(real, ours):
        if isinstance(simulated, str) and ITS_OWN_WORDS in simulated and isinstance(found, str):
            continue
        if matches(found, simulated) is False or found is NO_OUTPUT:
            yield f"{where}: {format_path(path)} is {found!r:.200}, not {simulated!r:.200}"


def _in_timeline(step: Step, shown: Any) -> Any:
    """Return a step's output as Skyvern's timeline would show it, which is not always what later blocks see."""
    output = None if step.output is NO_OUTPUT else step.output
    has_failed = step.status is Status.FAILED
    if step.block_type == "file_download" and has_failed and output is None:
        return shown  # If it could not send its files on, the timeline still shows the output of its task.
    if step.block_type == "for_loop" and has_failed and output is None:
        return shown  # The timeline shows the output of the extraction that tried to find the list.
    if shown is None and has_failed and step.note.startswith("context parameter"):
        return None  # Later blocks see the output, but Skyvern fails before it stores that.
    if shown is None and (output == [] or (step.block_type == "code" and has_failed)):
        return None
    if shown is None and step.block_type in ("login", "task_v2") and [*(output or ())] == ["failure_reason"]:
        return None  # They leave this for later blocks when they fail before they begin, but do not show it.
    return {"value": output} if isinstance(output, str) else _stored(output)


def _stored(output: Any) -> Any:
    """Convert an output's mapping keys to strings, as storing it in the timeline does."""
    if isinstance(output, dict):
        keys = {key: key if isinstance(key, str) else json.dumps(key) for key in output}
        return {text: _stored(output[key]) for key, text in keys.items()}
    return [_stored(item) for item in output] if isinstance(output, list) else output


def _as_json(request: Request) -> Json:
    headers = request.headers
    if not isinstance(headers, Unknown):
        headers = {name: value for name, value in headers.items() if name.startswith("X-")}
    return {"method": request.method, "url": request.url, "headers": headers, "body": request.body}


def _on_the_wire(request: Json) -> Json:
    """Normalize a request, so that percent-encoding and the spaces around a header's value make no difference."""
    url, headers = request["url"], request["headers"]
    if isinstance(url, str):
        parts = urlsplit(url.strip())
        url = [parts.netloc, parts.path, *map(list, parse_qsl(parts.query, keep_blank_values=True))]
    elif isinstance(url, Unknown):
        url = Unknown(url.reason)
    if isinstance(headers, dict):
        headers = {name: value.strip() if isinstance(value, str) else value for name, value in headers.items()}
    return request | {"url": url, "headers": headers}


def record(folder: Path, name: str, text: str, case: Json, real: RealRun, api: str) -> None:
    """Writes the workflow and its case, with what Skyvern did as `expect`, as in tests/workflow/simulation/runs.

    The whole real run is written beside them, to be read by whoever looks for the cause.
    """
    requests = [{"method": request["method"], "body": request["body"]} for request in real.requests]
    for request, received in zip(requests, real.requests, strict=True):
        if not {"?", "%"} & set(received["url"]):  # With these, the rendered URL cannot be told from the received one.
            request["url"] = received["url"]
    expect = {"outcome": real.outcome, "path": [block["label"] for block in real.blocks], "requests": requests}
    written = yaml.safe_dump(
        {"cases": [case | {"expect": expect}]}, sort_keys=False, default_flow_style=None, width=120
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.yaml").write_text(text)
    (folder / f"{name}.cases.yaml").write_text(written.replace(api, SITE))
    (folder / f"{name}.run.json").write_text(json.dumps(vars(real), indent=1))
