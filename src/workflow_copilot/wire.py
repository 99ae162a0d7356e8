"""Converts the `workflow` package's values to protobuf messages. Workers import this module, so it imports no grpc."""

from collections.abc import Iterable

from workflow_copilot.v1 import change_pb2, diagnostic_pb2, proposal_pb2
from workflow_copilot.workflow import Diagnostic, Repair
from workflow_copilot.workflow.compare.cached_scripts import DroppedScripts
from workflow_copilot.workflow.compare.changes import Change
from workflow_copilot.workflow.compare.risk import Risk


def diagnostics(found: Iterable[Diagnostic]) -> list[diagnostic_pb2.Diagnostic]:
    return [
        diagnostic_pb2.Diagnostic(
            severity=diagnostic_pb2.Severity.Value(f"SEVERITY_{diagnostic.severity.name}"),
            rule=diagnostic.rule,
            message=diagnostic.message,
            line=diagnostic.line,
            column=diagnostic.column,
            end_line=diagnostic.end_line,
            end_column=diagnostic.end_column,
            path=diagnostic.path,
            block_label=diagnostic.block_label,
            suggestion=diagnostic.suggestion,
        )
        for diagnostic in found
    ]


def repairs(made: Iterable[Repair]) -> list[diagnostic_pb2.Repair]:
    return [
        diagnostic_pb2.Repair(
            rule=repair.rule,
            message=repair.message,
            guessed=repair.guessed,
            line=repair.line,
            block_label=repair.block_label,
        )
        for repair in made
    ]


def changes(found: Iterable[Change]) -> list[change_pb2.Change]:
    return [
        change_pb2.Change(
            subject=change_pb2.ChangeSubject.Value(f"CHANGE_SUBJECT_{change.subject.name}"),
            kind=change_pb2.ChangeKind.Value(f"CHANGE_KIND_{change.kind.name}"),
            name=change.name,
            old_name=change.old_name,
            fields=[
                change_pb2.FieldChange(field=field.field, before_json=field.before_json, after_json=field.after_json)
                for field in change.fields
            ],
        )
        for change in found
    ]


def dropped_scripts(dropped: DroppedScripts) -> proposal_pb2.DroppedScripts:
    return proposal_pb2.DroppedScripts(
        message=dropped.message,
        block_labels=dropped.labels,
        cause=proposal_pb2.DroppedScriptsCause.Value(f"DROPPED_SCRIPTS_CAUSE_{dropped.cause.name}"),
        cause_block_label=dropped.cause_label,
    )


def risks(found: Iterable[Risk]) -> list[proposal_pb2.Risk]:
    return [
        proposal_pb2.Risk(
            kind=proposal_pb2.RiskKind.Value(f"RISK_KIND_{risk.kind.name}"),
            message=risk.message,
            block_label=risk.block_label,
            host=risk.host,
        )
        for risk in found
    ]
