"""Builds ConversionService's responses, as pure functions. Workers import this module, so it imports no grpc."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict

from workflow_copilot import wire, workflow
from workflow_copilot.errors import ServiceError, invalid, too_large
from workflow_copilot.json_input import read_object, read_value
from workflow_copilot.v1 import conversion_pb2 as pb
from workflow_copilot.v1 import diagnostic_pb2, edit_pb2
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workflow import BlockNode, Limits, RepairMode, Report
from workflow_copilot.workflow.compare.changes import changes
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.dry_run import SampleError, dry_run
from workflow_copilot.workflow.simulation.jinja import TEMPLATE
from workflow_copilot.workflow.simulation.steps import Simulation, Step
from workflow_copilot.workflow.simulation.unknown import encodable, json_within, to_json, unknowns_in
from workflow_copilot.workflow.simulation.world import NO_OUTPUT
from workflow_copilot.workflow.views.block_graph import mermaid
from workflow_copilot.workflow.wording import either, quote

Response = TypeVar(
    "Response",
    pb.ConvertYamlResponse,
    pb.ExportYamlResponse,
    pb.EditYamlResponse,
    pb.DiffYamlResponse,
    pb.DryRunResponse,
)

CLIENT_DEFAULT_BYTES = 4 << 20
STEP_OUTPUT_CHARACTERS = 500_000  # All of a dry run's steps share this.
_MODES = {
    pb.REPAIR_MODE_UNSPECIFIED: RepairMode.SAFE,
    pb.REPAIR_MODE_NONE: RepairMode.NONE,
    pb.REPAIR_MODE_SAFE: RepairMode.SAFE,
    pb.REPAIR_MODE_BEST_EFFORT: RepairMode.BEST_EFFORT,
}


def convert_yaml(request: pb.ConvertYamlRequest, limits: Limits) -> pb.ConvertYamlResponse:
    if request.repair_mode not in _MODES:
        raise invalid("repair_mode", f"is {request.repair_mode}, which is not a RepairMode")
    result = workflow.convert(request.yaml, _MODES[request.repair_mode], request.workflow_id, limits=limits)
    return _with_fields(
        pb.ConvertYamlResponse(valid=result.valid, input_valid=result.input_valid),
        request.omit,
        request.max_response_bytes,
        yaml=lambda: "" if _is_past_a_limit(result) else result.text,
        diagnostics=lambda: wire.diagnostics(result.diagnostics),
        repairs=lambda: wire.repairs(result.repairs),
        definition_json=lambda: _compact_json(result.definition) if result.definition else "",
        blocks=lambda: [_block_node(block) for block in result.blocks],
    )


def export_yaml(request: pb.ExportYamlRequest, limits: Limits) -> pb.ExportYamlResponse:
    if (size := len(request.definition_json.encode())) > limits.max_expanded_bytes:
        raise too_large("definition_json", size, limits.max_expanded_bytes, "bytes")
    try:
        text = workflow.export(read_object("definition_json", request.definition_json))
    except workflow.ExportError as error:
        raise invalid("definition_json", f"cannot be exported: {error}") from None
    report = workflow.check(text, limits=limits)
    return _with_fields(
        pb.ExportYamlResponse(valid=report.valid),
        yaml=lambda: "" if _is_past_a_limit(report) else text,
        diagnostics=lambda: wire.diagnostics(report.diagnostics),
    )


def edit_yaml(request: pb.EditYamlRequest, limits: Limits) -> pb.EditYamlResponse:
    try:
        edits = workflow.parse_edits([_operation(index, edit) for index, edit in enumerate(request.edits)])
        text = workflow.apply_edits(request.yaml, edits, limits=limits)
    except workflow.EditError as error:
        raise ServiceError(ErrorReason.ERROR_REASON_EDIT_REFUSED, str(error), index=error.index) from None
    report = workflow.check(text, limits=limits)
    return _with_fields(
        pb.EditYamlResponse(valid=report.valid),
        request.omit,
        request.max_response_bytes,
        yaml=lambda: text,
        diagnostics=lambda: wire.diagnostics(report.diagnostics),
        changes=lambda: wire.changes(changes(request.yaml, text)),
        unified_diff=lambda: unified_diff(request.yaml, text),
    )


def diff_yaml(request: pb.DiffYamlRequest, limits: Limits) -> pb.DiffYamlResponse:
    before, after = request.before_yaml, request.after_yaml
    errors = [_why_unreadable(text, limits) for text in (before, after)]
    rules = {error.rule for error in errors if error}
    return _with_fields(
        pb.DiffYamlResponse(before_error=errors[0], after_error=errors[1]),
        request.omit,
        request.max_response_bytes,
        unified_diff=lambda: "" if "limit-exceeded" in rules else unified_diff(before, after),
        changes=lambda: [] if rules else wire.changes(changes(before, after)),
        mermaid=lambda: "" if rules else mermaid(after, before),
    )


def dry_run_yaml(request: pb.DryRunRequest, limits: Limits, run_code: bool) -> pb.DryRunResponse:
    parameters = read_object("parameters_json", request.parameters_json or "{}")
    outputs = read_object("outputs_json", request.outputs_json or "{}")
    try:
        result = dry_run(request.yaml, parameters, outputs, request.case_yaml, limits=limits, run_code=run_code)
    except SampleError as error:
        raise invalid(f"{error.field}_json", f"does not fit: {error}") from None
    except CaseError as error:
        reason, message = ErrorReason.ERROR_REASON_INVALID_FIELD, f"case_yaml has a mistake at {error}"
        raise ServiceError(reason, message, field="case_yaml", line=str(error.line), case_field=error.field) from None
    simulation = result.simulation
    if simulation.limit and simulation.limit.of == TEMPLATE:
        reason = ErrorReason.ERROR_REASON_LIMIT_EXCEEDED
        raise ServiceError(reason, simulation.message, field="yaml", limit=simulation.limit.limit)
    return _with_fields(
        pb.DryRunResponse(
            outcome=_outcome(simulation.outcome.name), message=simulation.message, omitted_steps=result.omitted_steps
        ),
        diagnostics=lambda: wire.diagnostics(simulation.errors),
        unmet_expectations=lambda: [str(difference) for difference in result.unmet[:100]],
        steps=lambda: [_step(step, STEP_OUTPUT_CHARACTERS // len(result.steps)) for step in result.steps],
        path=lambda: simulation.path,
        requests=lambda: list(_requests(simulation)),
        outputs_json=lambda: json_within(simulation.outputs, CLIENT_DEFAULT_BYTES) or None,
    )


def _with_fields(
    response: Response, omit: Sequence[str] = (), max_bytes: int = 0, **parts: Callable[[], Any]
) -> Response:
    """Add to the response each field in `parts` that the caller does not omit, in order, until `max_bytes` are used.

    A field that does not fit, or whose function returns None, is named in `truncated_fields`.
    """
    for name in omit:
        if name not in parts:
            raise invalid("omit", f"has {quote(name)}; use {either(parts)}")
    room = (max_bytes or CLIENT_DEFAULT_BYTES) - response.ByteSize() - 100  # Some is kept for truncated_fields.
    for name, make in parts.items():
        if name in omit:
            continue
        value = make()
        part = type(response)(**{name: value})
        if value is None or part.ByteSize() > room:
            response.truncated_fields.append(name)
            # Half a text or half a graph would mislead.
            is_divisible = isinstance(value, list) and name != "blocks"
            kept: dict[str, Any] = {name: list(_items_that_fit(value, room))} if is_divisible else {}
            part = type(response)(**kept)
        room -= part.ByteSize()
        response.MergeFrom(part)
    return response


def _items_that_fit(messages: list[Any], room: int) -> Iterator[Any]:
    for message in messages:
        size = len(message.encode()) if isinstance(message, str) else message.ByteSize()
        if (room := room - size - 5) < 0:  # Five bytes are for the item's tag and length.
            return
        yield message


def _is_past_a_limit(report: Report) -> bool:
    return any(error.rule == "limit-exceeded" for error in report.errors)


def _why_unreadable(text: str, limits: Limits) -> diagnostic_pb2.Diagnostic | None:
    """Return the diagnostic that says why a text cannot be read as a workflow, or None if it can or is empty."""
    try:
        if text:
            workflow.read_workflow(text, limits=limits)
    except workflow.SourceError as error:
        return wire.diagnostics([error.diagnostic])[0]
    return None


def _compact_json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _operation(index: int, edit: edit_pb2.Edit) -> dict[str, Any]:
    """Convert an Edit message to the dict that `workflow.parse_edits` takes, parsing each `*_json` field."""
    if (op := edit.WhichOneof("op")) is None:
        raise invalid(f"edits[{index}]", "has no op")
    given = MessageToDict(
        getattr(edit, op), preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    operation = {"op": op, **given.pop("placement", {})}
    for name, value in given.items():
        is_json = name.endswith("_json")
        operation[name.removesuffix("_json")] = read_value(f"edits[{index}].{op}.{name}", value) if is_json else value
    return operation


def _block_node(block: BlockNode) -> pb.BlockNode:
    return pb.BlockNode(
        label=block.label,
        block_type=block.block_type,
        parent_label=block.parent_label,
        child_labels=block.children,
        edges=[
            pb.BlockEdge(
                kind=pb.EdgeKind.Value(f"EDGE_KIND_{edge.kind.name}"),
                target_label=edge.target,
                condition=edge.condition,
            )
            for edge in block.edges
        ],
        is_finally=block.is_finally,
        line=block.line,
        column=block.column,
        end_line=block.end_line,
        end_column=block.end_column,
    )


def _outcome(name: str) -> pb.DryRunOutcome.ValueType:
    return pb.DryRunOutcome.Value(f"DRY_RUN_OUTCOME_{name}")


def _step(step: Step, output_characters: int) -> pb.DryRunStep:
    return pb.DryRunStep(
        label=step.label,
        block_type=step.block_type,
        passes=step.passes,
        rendered=[
            pb.RenderedField(
                field=one.field,
                text=encodable(one.text),
                unknown_names=one.unknown_names,
                empty_names=one.empty_names,
                error=one.error,
            )
            for one in step.rendered
        ],
        note=encodable(step.note or step.unknown),
        outcome=_outcome("UNKNOWN" if step.unknown else step.status.name),
        output_json="" if step.output is NO_OUTPUT else json_within(step.output, output_characters),
        assumed=step.assumed,
        line=step.line,
    )


def _requests(simulation: Simulation) -> Iterator[pb.SimulatedRequest]:
    for index, step in enumerate(simulation.steps):
        if request := step.request:
            reasons = [unknown.reason for unknown in unknowns_in([request.url, request.body, request.headers])]
            if index >= simulation.certain_steps:
                reasons.insert(0, "the run may not get here")
            yield pb.SimulatedRequest(
                method=request.method,
                url=encodable(str(request.url)),
                body_json="" if request.body is None else to_json(request.body),
                headers_json=to_json(request.headers),
                label=step.label,
                unknown=next(iter(reasons), ""),
            )
