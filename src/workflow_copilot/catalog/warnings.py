"""Finds likely mistakes in a publish that Skyvern itself would accept. These functions run in workers."""

from itertools import dropwhile

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import documents
from workflow_copilot.text import one_line
from workflow_copilot.v1.workflow_pb2 import PublishWarning, PublishWarningKind, RefusalKind, VersionSource, Workflow
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import are_similar, undoes
from workflow_copilot.workflow.compare.risk import risks_between
from workflow_copilot.workflow.document.tree import same
from workflow_copilot.workflow.format.values import cast_default
from workflow_copilot.workflow.model.parts import Parameter

MAX_OF_A_KIND = 50
REFUSAL_KINDS = {
    value: RefusalKind.Value(name.replace("PUBLISH_WARNING", "REFUSAL"))
    for name, value in PublishWarningKind.items()
    if value
}
"""The refusal for each kind of warning."""


def unrelated(text: WorkflowText, copy: WorkflowText, skyvern_id: str, is_known: bool) -> list[PublishWarning]:
    """Warn if the text may replace an unrelated workflow, as after a mistyped id.

    That takes two of three signs: another title, other blocks, and no record that the text came from this copy
    (`is_known` is False).
    """
    ours, theirs = text.workflow_or_empty, copy.workflow_or_empty
    retitled, rewritten = ours.title != theirs.title, bool(theirs.blocks) and not are_similar(ours, theirs)
    if retitled + rewritten + (not is_known) < 2:
        return []
    difference = f"is titled {one_line(theirs.title, 100)!r}"
    difference += f", not {one_line(ours.title, 100)!r}" if retitled else " too"
    difference += ", and has other blocks" if rewritten else ""
    message = f"This may replace an unrelated workflow: Skyvern's {skyvern_id} {difference}"
    return [PublishWarning(kind=PublishWarningKind.PUBLISH_WARNING_KIND_UNRELATED, message=message)]


def brings_back(text: WorkflowText, earlier: WorkflowText, now: WorkflowText) -> bool:
    """Tell whether `text` undoes the whole change from `earlier` to `now`."""
    return undoes(documents.as_published(text), earlier.workflow_or_empty, now.workflow_or_empty, wholly=True)


def undone_rollback(text: WorkflowText, copies: list[documents.Copy]) -> list[PublishWarning]:
    """Warn if the text undoes Skyvern's latest rollback, or repeats an old version. `copies` has the newest first."""
    ours, ignored = documents.as_published(text), documents.settings_left_alone(documents.document_of(text))
    now, earlier = copies[0], list(dropwhile(lambda copy: copy.yaml == copies[0].yaml, copies))
    comparable = documents.comparable(ours, ignored)
    restored = restored_by(now, earlier)
    if restored and undoes(ours, read_or_empty(earlier[0].yaml), read_or_empty(now.yaml)):
        what = f"went back to version {restored.version}, and this brings back what version {earlier[0].version} had"
    elif replaced := next(
        (copy for copy in earlier if same(documents.comparable(read_or_empty(copy.yaml), ignored), comparable)), None
    ):
        what = f"replaced version {replaced.version}, and this is that version again"
    else:
        return []
    message = f"This may undo a rollback or a fix made in Skyvern: version {now.version} of {now.id} {what}"
    return [PublishWarning(kind=PublishWarningKind.PUBLISH_WARNING_KIND_UNDOES_ROLLBACK, message=message)]


def restored_by(now: documents.Copy, earlier: list[documents.Copy]) -> documents.Copy | None:
    """If `now` is a rollback, return the oldest version that it repeats. `earlier` has the newest first."""
    after_a_change = list(dropwhile(lambda copy: documents.are_alike(copy, now), earlier))
    return next((copy for copy in reversed(after_a_change) if documents.are_alike(copy, now)), None)


def exposed_secrets(text: WorkflowText, copy: WorkflowText) -> list[PublishWarning]:
    kind = PublishWarningKind.PUBLISH_WARNING_KIND_EXPOSES_SECRET
    risks = risks_between(copy.workflow_or_empty, text.workflow_or_empty, copy.text)
    return [PublishWarning(kind=kind, message=risk.message) for risk in risks[:MAX_OF_A_KIND]]


def undone_change(text: str, latest: str, before: str, after: Workflow) -> list[PublishWarning]:
    """Warn if the text lacks the accepted change from `before` to `after`, unless `latest` has undone it too."""
    change = read_or_empty(before), read_or_empty(after.yaml)
    if not undoes(read_or_empty(text), *change) or undoes(read_or_empty(latest), *change):
        return []
    source = VersionSource.Name(after.source).removeprefix("VERSION_SOURCE_").lower().replace("_", "-")
    message = (
        f"This would undo version {after.version} ({source}) of {after.workflow_id}: it lacks the change accepted there"
    )
    return [PublishWarning(kind=PublishWarningKind.PUBLISH_WARNING_KIND_UNDOES_ACCEPTED, message=message)]


def broken_schedules(text: str, copy: documents.Copy, schedules: list[Json]) -> list[PublishWarning]:
    """Warn of each Skyvern schedule whose parameter values the new text would no longer accept.

    A schedule gives its values by key to whichever version is the latest, so a renamed parameter breaks it.
    """
    before, after = _inputs(copy.yaml), _inputs(text)
    warnings = []
    for schedule in schedules:
        if schedule.get("dispatch_status") not in (None, "pending"):  # It was for one time, and that has passed.
            continue
        given = schedule["parameters"] if isinstance(schedule.get("parameters"), dict) else {}
        old = _problems(before, given)
        if new := {key: problem for key, problem in _problems(after, given).items() if old.get(key) != problem}:
            schedule_id = one_line(str(schedule.get("workflow_schedule_id")), 200)
            name = f"{one_line(str(schedule['name']), 100)!r} ({schedule_id})" if schedule.get("name") else schedule_id
            paused = "paused " if schedule.get("enabled") is False else ""
            keys = [one_line(key, 100) for key in list(new)[:20]]
            problems = "; ".join(f"{key!r} {problem}" for key, problem in zip(keys, new.values(), strict=False))
            warnings.append(
                PublishWarning(
                    kind=PublishWarningKind.PUBLISH_WARNING_KIND_BREAKS_SCHEDULE,
                    message=f"This breaks the {paused}schedule {name}: {problems}",
                    schedule_id=schedule_id,
                    parameter_keys=keys,
                )
            )
    return warnings[:MAX_OF_A_KIND]


def _inputs(text: str) -> dict[str, Parameter]:
    return {key: parameter for key, parameter in read_or_empty(text).by_key.items() if parameter.type == "workflow"}


def _problems(inputs: dict[str, Parameter], given: Json) -> dict[str, str]:
    problems = {key: "is given, and is no longer a parameter" for key in given if key not in inputs}
    for key, parameter in inputs.items():
        kind = parameter.text("workflow_parameter_type")
        if given.get(key) is not None:
            try:
                cast_default(kind, given[key])
            except ValueError:
                problems[key] = f"is given a value that is not of the type {kind}"
        elif parameter.data.get("default_value") is None and kind != "credential_id":  # A run can go without one.
            problems[key] = "is required, and is not given"
    return problems
