"""Reads a run or its id, and prints the service's explanation of it."""

import json
import os
from typing import Any

import typer
from google.protobuf import json_format

from workflow_copilot.cli.connect import run_with_client
from workflow_copilot.cli.files import STANDARD_INPUT, exit_on_file_error, read_file
from workflow_copilot.cli.output import bad_input, in_words
from workflow_copilot.skyvern.run_json import is_skyvern_run, to_run
from workflow_copilot.text import one_line
from workflow_copilot.v1 import activity_pb2 as pb

LINE_CHARS = 1000
_WHY_ONLY_FACTS = {
    pb.FALLBACK_REASON_RUN_NOT_ENDED: "the run has not ended",
    pb.FALLBACK_REASON_MODEL_NOT_CONFIGURED: "the service has no model key (ANTHROPIC_API_KEY)",
    pb.FALLBACK_REASON_TOKEN_QUOTA_SPENT: "today's token quota is spent",
    pb.FALLBACK_REASON_MODEL_FAILED: "the model call failed",
    pb.FALLBACK_REASON_MODEL_ANSWER_INVALID: "the model gave no valid answer",
}


@exit_on_file_error()
def explain(
    subject: str, force: bool, override_disabled: bool, as_json: bool, server: str | None, database: str | None
) -> None:
    request = pb.GenerateActivityStatusRequest(force=force, override_disabled=override_disabled)
    if subject == STANDARD_INPUT or subject.endswith(".json") or os.path.lexists(subject):
        request.run.CopyFrom(_read_run(subject))
    elif subject and subject.isprintable():
        request.run_id = subject
    else:
        bad_input(f"{subject!r} is neither a file nor a run's id")
    answer = run_with_client(lambda client: client.activity.GenerateActivityStatus(request), server, database)
    status = answer.activity_status
    typer.echo(json_format.MessageToJson(status, preserving_proto_field_name=True) if as_json else _as_text(status))


def _read_run(path: str) -> pb.Run:
    file = read_file(path)
    try:
        data = json.loads(file.text)
        if not isinstance(data, dict):
            raise ValueError("it must be a JSON object")
        return to_run(data) if is_skyvern_run(data) else _parse_run_message(data)
    except json.JSONDecodeError as error:
        bad_input(f"{file.name} is not JSON: {error}")
    except (ValueError, TypeError, RecursionError, json_format.ParseError) as error:
        bad_input(f"{file.name} is not a run: {one_line(str(error), 400)}")


def _parse_run_message(data: dict[str, Any]) -> pb.Run:
    """Parse the JSON form of our API's Run message, or of a GetRunResponse as grpcurl prints it."""
    if data.keys() == {"run"}:
        return json_format.ParseDict(data, pb.GetRunResponse()).run
    if isinstance(status := data.get("status"), str) and status not in (names := pb.RunStatus.keys()):
        raise ValueError(f"its status {status!r} is not one of {', '.join(names[1:])}")
    return json_format.ParseDict(data, pb.Run())


def _as_text(status: pb.ActivityStatus) -> str:
    """Format an explanation for a terminal. It may quote a web page, so each field is reduced to one printable line."""
    band = in_words(pb.CorrectnessBand, status.correctness_band)
    details = {
        "Score:": f"{status.correctness_score:g} ({band})" if status.HasField("correctness_score") else "",
        "Cause:": in_words(pb.FailureCategory, status.failure_category),
        "Block:": status.failed_block_label,
        "Next:": status.next_step,
        "Source:": _source(status),
    }
    lines = [f"{name:9}{one_line(value, LINE_CHARS)}" for name, value in details.items() if value]
    return "\n".join([one_line(status.summary, LINE_CHARS), "", *lines])


def _source(status: pb.ActivityStatus) -> str:
    why = _WHY_ONLY_FACTS.get(status.fallback_reason, "the model was not used")
    return {
        pb.ACTIVITY_SOURCE_RULE: f'the rule "{status.rule}"',
        pb.ACTIVITY_SOURCE_MODEL: "the model",
        pb.ACTIVITY_SOURCE_FACTS: f"the facts alone, because {why}",
        pb.ACTIVITY_SOURCE_DISABLED: "none; pass --override-disabled to get one anyway",
    }.get(status.source, "")
