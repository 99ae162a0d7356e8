"""Prints the result of a publish or rollback: the checks' findings, what changed, and what Skyvern did not save."""

from workflow_copilot.cli.account.kinds import kind_name
from workflow_copilot.cli.output import Printer, in_words
from workflow_copilot.proof.report import details, element_lines
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.change_pb2 import Change, ChangeKind, ChangeSubject


class Refused(Exception):
    """The service refuses to publish, and its reasons have been printed. The message says how to override them."""


def describe_revision(revision: pb.SkyvernRevision) -> str:
    return f"version {revision.skyvern_version} of {revision.skyvern_workflow_id}"


def describe_change(change: Change) -> str:
    """Describe a change in one line, without the fields' values, which may be secrets."""
    kind, subject = in_words(ChangeKind, change.kind), in_words(ChangeSubject, change.subject)
    name = " to ".join(filter(None, (change.old_name, change.name)))
    fields = ", ".join(field.field for field in change.fields)
    return f"{kind} {subject} {name}".rstrip() + (f": {fields}" if fields else "")


def report_findings(result: pb.PublishWorkflowResponse, report: Printer) -> None:
    """Print a publish's replay results and warnings. Raises Refused if it has a refusal that --allow does not cover."""
    if result.HasField("replay"):
        report(f"Replay: {result.replay.summary}.")
        for line in details(result.replay) + element_lines(result.replay):
            report(f"  {line}")
    warned = {warning.message for warning in result.warnings}
    for refusal in result.refusals:
        if refusal.message in warned:
            report(f"Warning: {refusal.message}.")
        elif refusal.kind == pb.REFUSAL_KIND_MOVES_SECRET:
            report(f"{refusal.message}.")
    if overridden := dict.fromkeys(kind_name(one.kind) for one in result.refusals if one.allowed):
        report(f"Allowed: {', '.join(overridden)}.")
    if refused := dict.fromkeys(kind_name(one.kind) for one in result.refusals if not one.allowed):
        advice = " `pull --accepted` brings the accepted change into the file." * ("undoes-accepted" in refused)
        flags = " ".join(f"--allow {kind}" for kind in refused)
        raise Refused(f"refused for {', '.join(refused)}.{advice} If that is meant, give {flags}")


def report_outcome(result: pb.PublishWorkflowResponse, report: Printer) -> None:
    """Print what a publish changed, and warn if it raced with a save in Skyvern or is not recorded yet."""
    for change in result.changes:
        report(f"  {describe_change(change)}")
    if result.raced:
        report("Warning: someone saved in Skyvern at the same moment. Their change is in the version before this one.")
    if result.record_pending:
        report(
            "Warning: Skyvern has it, but the service cannot write to its database. It records the release once it can."
        )


def what_was_not_kept(result: pb.PublishWorkflowResponse) -> str:
    """Return a sentence on the parts of the text that Skyvern did not save, or "" if it saved everything."""
    lost = "; ".join(describe_change(change).partition(" ")[2] for change in result.not_kept)
    return lost and f"Skyvern did not keep {lost}. Its version may not support them"
