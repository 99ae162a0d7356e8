"""What a workflow's own settings and parameters mean for a run. The simulator goes by its blocks alone."""

from collections.abc import Iterator
from typing import Any

from workflow_copilot.proof.replay.questions import counted, seconds_of_waiting, spelled
from workflow_copilot.proof.replay.record import seconds_taken
from workflow_copilot.proof.replay.trials import Past, Trial
from workflow_copilot.skyvern.documents import settings_left_alone
from workflow_copilot.skyvern.masked import matches_shown
from workflow_copilot.workflow.format.schema import DEFINITION, LOOP_TYPES, WORKFLOW
from workflow_copilot.workflow.format.values import as_integer
from workflow_copilot.workflow.model.parts import Parameter, Workflow
from workflow_copilot.workflow.simulation.variables import cast, where_stored

_WEBHOOK, _RETRIES, _TIME_LIMIT = "webhook_callback_url", "retry_policy", "max_elapsed_time_minutes"
# The effect of these is worked out: by the simulator, as part of a block's question, or below.
_WORKED_OUT = {
    *("workflow_definition", "version", "blocks", "parameters", "finally_block_label", "workflow_system_prompt"),
    *(_WEBHOOK, _RETRIES, _TIME_LIMIT),
}


def has_webhook(workflow: Workflow) -> bool:
    return bool(workflow.root.get(_WEBHOOK))


def untried_settings(old: Workflow, new: Workflow) -> list[str]:
    """The names of the settings that differ, and of which the record cannot show the effect."""
    left_out = _WORKED_OUT.union(settings_left_alone(new.root))
    before, after = (counted(workflow.definition.data, DEFINITION, left_out) for workflow in (old, new))
    if not (old.is_bare or new.is_bare):
        left_out |= (old.root | new.root).keys() - WORKFLOW.fields.keys()  # An export has ids and times too.
        before, after = counted(old.root, WORKFLOW, left_out) | before, counted(new.root, WORKFLOW, left_out) | after
    return [str(name) for name in before | after if not matches_shown(before.get(name), after.get(name))]


def setting_difference(then: Trial, now: Trial) -> str:
    """A sentence on what the run would do otherwise beside its blocks, or ""."""
    old, new = then.workflow, now.workflow
    if not new.is_bare and (old.root.get(_WEBHOOK) or "") != (new.root.get(_WEBHOOK) or ""):
        if not (has_webhook(old) and has_webhook(new)):
            return f"It would {'now' if has_webhook(new) else 'no longer'} call a webhook."
        return "It would call another webhook."
    if retries_otherwise(then, now):
        return "Its retry_policy now treats this outcome otherwise, and a retry repeats every write."
    before, after = _inputs(then), _inputs(now)
    if any(before[key] != after[key] for key in before.keys() & after.keys()):
        return "A parameter now has another type, or names another credential or secret."
    if has_webhook(new) and (old.title, spelled(then.parameters)) != (new.title, spelled(now.parameters)):
        return "The webhook would get another title or other parameters."
    return ""


def retries_otherwise(then: Trial, now: Trial) -> bool:
    """Whether the two retry policies differ in what they make of the way in which the new trial ends."""
    status = now.simulation.outcome.value
    before, after = (_policy(trial.workflow) for trial in (then, now))
    return before != after and any(status in _retried_statuses(policy) for policy in (before, after))


def over_the_time_limit(past: Past, now: Trial) -> str:
    """A sentence that says so if the run would now take longer than the workflow allows, or ""."""
    limit, taken = _minutes(now.workflow), seconds_taken(past.run)
    if limit is None or now.memory is None:
        return ""
    unused = (one for one in past.exchanges if one not in now.memory.used and one.asked.block.type not in LOOP_TYPES)
    gain = _waiting(now) - _waiting(past.trial) - sum(one.seconds or 0 for one in unused)
    seconds = _waiting(now) if taken is None else taken + gain
    if seconds <= limit * 60 or (limit == _minutes(past.trial.workflow) and gain <= 0):
        return ""
    return f"By the recorded times it would take {seconds / 60:,.1f} minutes, and {_TIME_LIMIT} is {limit}."


def setting_assumptions(past: Past, now: Trial) -> Iterator[str]:
    old, new = past.trial.workflow, now.workflow
    limit, old_limit = _minutes(new), _minutes(old)
    if limit and seconds_taken(past.run) is None and (old_limit is None or limit < old_limit):
        yield "It is assumed that the run, whose times were not recorded, ends within the new time limit."
    if _policy(old) != _policy(new) and _retried_statuses(_policy(old)) - {"completed"}:
        yield "It is assumed that the run needed no retry, since only its last attempt is stored."
    # Skyvern fills defaults into a run's parameters, so a value that was given cannot be told from one that was not.
    for parameter in new.parameters:
        before = old.by_key.get(now.old_names.key(parameter.key))
        default = _default_of(before)
        if (
            before
            and default not in (None, _default_of(parameter))
            and past.trial.parameters.get(before.key) == default
        ):
            yield f"It is assumed that the run was given {parameter}, and so would not take its new default."


def _default_of(parameter: Parameter | None) -> Any:
    """The value that a run gets if it is given none."""
    try:
        return cast(parameter, None) if parameter else None
    except ValueError:
        return None


def _inputs(trial: Trial) -> dict[str, str]:
    """Each parameter's type, or where its secret is stored, by the key that it had in the run."""
    return {
        trial.old_names.key(one.key): one.text("workflow_parameter_type") or where_stored(one)
        for one in trial.workflow.parameters
        if one.type not in ("context", "output")
    }


def _policy(workflow: Workflow) -> dict[str, Any]:
    policy = workflow.definition.data.get(_RETRIES)
    return counted(policy, DEFINITION.nested[_RETRIES]) if isinstance(policy, dict) else {}


def _retried_statuses(policy: dict[str, Any]) -> set[str]:
    return {str(rule.get("status")) for rule in policy.get("retry_on", ()) if isinstance(rule, dict)}


def _minutes(workflow: Workflow) -> int | None:
    return as_integer(workflow.root.get(_TIME_LIMIT))


def _waiting(trial: Trial) -> int:
    return sum(seconds_of_waiting(trial.block(step)) for step in trial.steps if step.block_type == "wait")
