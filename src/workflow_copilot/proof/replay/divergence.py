"""Finds where the simulation of a stored run on a new text first differs from the real run.

The steps can differ in their path, in what they send, or in what the run returns. The workflow's settings are compared
too, since the simulator reads only the blocks. Throughout, `then` is the simulation of the text that ran, and `now` is
that of the new text.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from workflow_copilot.proof.replay.record import seconds_taken
from workflow_copilot.proof.replay.request_keys import canonical_json, effective_fields, seconds_of_waiting
from workflow_copilot.proof.replay.trials import Baseline, Trial
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.skyvern.documents import may_be_equal, settings_left_alone
from workflow_copilot.text import clip_around_difference
from workflow_copilot.workflow.format.schema import COMMON_BLOCK_FIELDS, DEFINITION, LOOP_TYPES, WORKFLOW
from workflow_copilot.workflow.format.values import as_integer
from workflow_copilot.workflow.model.parts import Parameter, Workflow
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import Unknown, map_leaves, to_json
from workflow_copilot.workflow.simulation.variables import cast, where_stored
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Status
from workflow_copilot.workflow.wording import Path, format_path, quote

VALUE_CHARS = 160

_ABSENT: Any = object()
_VERBS = {
    Status.COMPLETED: "complete",
    Status.FAILED: "fail",
    Status.TERMINATED: "terminate",
    Status.CANCELLED: "cancel the run",
}
# The simulation shows the effect of these fields. The other fields of a block with no request are compared as written.
_SIMULATED = (
    COMMON_BLOCK_FIELDS.keys() - {"model"}
    | {"code", "parameter_keys", "reason", "branch_conditions", "condition"}
    | {"loop_blocks", "loop_variable_reference", "loop_over_parameter_key", "complete_if_empty"}
)

_WEBHOOK, _RETRIES, _TIME_LIMIT = "webhook_callback_url", "retry_policy", "max_elapsed_time_minutes"
# The effect of these settings is known: from the simulation, from the request keys, or from the functions below.
_COMPUTED = {"workflow_definition", "version", "blocks", "parameters", "finally_block_label", "workflow_system_prompt"}
_COMPUTED |= {_WEBHOOK, _RETRIES, _TIME_LIMIT}


@dataclass(frozen=True)
class Divergence:
    """The first difference between the real run and its replay. `sentence` quotes no value, so it holds no secret."""

    sentence: str
    then: Step | None = None
    now: Step | None = None
    values: tuple[dict[str, Any], dict[str, Any]] | None = None

    def with_values(self, redactor: RunRedactor) -> str:
        """Describe the difference in a sentence that quotes the old and the new value, with secrets redacted."""
        if not (self.values and self.now):
            return self.sentence
        path, *found = first_difference(*self.values)
        where = f"In {self.now.name}, {format_path(path)}"
        if path[0] == "headers":  # Any header may be a secret.
            return f"{where} differs."
        before, after = (_show(whole, path, value, redactor) for whole, value in zip(self.values, found, strict=True))
        if before == after:
            return f"{where} would hold another secret."
        before, after = clip_around_difference(before, after, VALUE_CHARS)
        return f"{where} was {before} and would be {after}."


def first_divergence(then: Trial, now: Trial) -> Divergence | None:
    """Find the first step at which the replay differs from the real run, or None if none does while it is certain."""
    divergence = compare_steps(then, now, then.steps, now.steps[: now.simulation.certain_steps])
    return divergence if divergence or not now.is_certain else compare_outputs(then, now)


def compare_steps(then: Trial, now: Trial, old_steps: list[Step], new_steps: list[Step]) -> Divergence | None:
    """Compare some steps of the two trials in order: their blocks, what they send, and how they end."""
    for old, new in zip_longest(old_steps if now.is_certain else old_steps[: len(new_steps)], new_steps):
        if not (old and new and old.label == now.old_names.label(new.label)):
            would, did = f"go to {new.name}" if new else "end", f"went to {old.name}" if old else "ended"
            return Divergence(f"It would {would} where the run {did}.", old, new)
        if divergence := _compare_fields(then, now, old, new):
            return divergence
        if new.unknown:
            return None
        if divergence := _compare_statuses(then, now, old, new):
            return divergence
    return None


def _compare_fields(then: Trial, now: Trial, old: Step, new: Step) -> Divergence | None:
    before, after = then.key_of.get(old), now.key_of.get(new)
    if before and after:
        return None if before.exact == after.exact else compare_parts(old, new, before.parts, after.parts)
    blocks = then.block(old), now.block(new)
    if blocks[0].data == blocks[1].data or old.status is not new.status:
        return None
    fields = [{"block_type": block.type} | effective_fields(block.data, block.shape, _SIMULATED) for block in blocks]
    return compare_parts(old, new, *fields)


def _compare_statuses(then: Trial, now: Trial, old: Step, new: Step) -> Divergence | None:
    if old.cause or new.cause:  # A block inside this loop ended it, and is compared as its own step.
        return None
    if old.status is not new.status:
        return Divergence(f"{new.name} {old.status.value} in the run, and would now {_VERBS[new.status]}.", old, new)
    ends_the_run = new is now.simulation.ended_at
    if ends_the_run == (old is then.simulation.ended_at):
        return None
    return Divergence(
        f"The failure of {new.name} would now {'end the run' if ends_the_run else 'be passed over'}.", old, new
    )


def compare_outputs(then: Trial, now: Trial, but: Container[Step] = ()) -> Divergence | None:
    """Compare what two runs with one path return: the last block's output, or with a webhook every output and label.

    The outputs of the new steps in `but` are left to the caller.
    """
    to_webhook = has_webhook(now.workflow)
    top = [
        number for number, step in enumerate(now.steps) if not step.passes and step.label != now.workflow.finally_label
    ]
    first = 0 if to_webhook or not top else top[-1]
    for old, new in zip(then.steps[first:], now.steps[first:], strict=True):
        if to_webhook and old.label != new.label:
            return Divergence(f"The webhook would get the output of {quote(old.label)} under another label.", old, new)
        # A conditional's output is about the workflow's own labels and expressions.
        if new in but or (new.block_type == "conditional" and not to_webhook):
            continue
        is_loop = old.block_type in LOOP_TYPES or new.block_type in LOOP_TYPES
        if not is_loop and _is_same(old.output, new.output):
            continue  # Most outputs are the same, and `_comparable_output` copies them.
        if divergence := compare_parts(
            old, new, {"output": _comparable_output(old)}, {"output": _comparable_output(new)}
        ):
            return divergence
    return None


def _is_same(old: Any, new: Any) -> bool:
    """Whether two outputs are the same JSON. Both simulations hold the very same response, which is not written out."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        names = [name for name, value in old.items() if value is not new[name]]
        old, new = [old[name] for name in names], [new[name] for name in names]
    return old is new or canonical_json(old) == canonical_json(new)


def _comparable_output(step: Step) -> Any:
    """Return a step's output with all unknown parts made equal, since both simulations had the same responses."""
    if step.block_type in LOOP_TYPES:  # The rest of a loop's output is that of its steps.
        return step.loop_values
    if step.output is NO_OUTPUT:
        return None
    return map_leaves(
        step.output, lambda leaf: "<unknown>" if isinstance(leaf, Unknown) and not leaf.is_secret else leaf
    )


def compare_parts(old: Step, new: Step, before: dict[str, Any], after: dict[str, Any]) -> Divergence | None:
    for name in before | after:
        if canonical_json(before.get(name)) != canonical_json(after.get(name)):
            return Divergence(f"In {new.name}, {format_path([name])} differs.", old, new, (before, after))
    return None


def first_difference(before: Any, after: Any, path: Path = ()) -> tuple[Path, Any, Any]:
    """Find the innermost place at which two JSON values first differ. Returns its path, and the two values there."""
    pairs: list[tuple[Any, Any, Any]] = []
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = [(key, before.get(key, _ABSENT), after.get(key, _ABSENT)) for key in before | after]
    elif isinstance(before, list) and isinstance(after, list):
        pairs = [(index, *items) for index, items in enumerate(zip_longest(before, after, fillvalue=_ABSENT))]
    for key, old, new in pairs:
        if canonical_json(old) != canonical_json(new):
            return first_difference(old, new, (*path, key))
    return path, before, after


def _show(parts: dict[str, Any], path: Path, value: Any, redactor: RunRedactor) -> str:
    """Write the value at a path in `parts` as JSON, after redacting all of `parts`, since a key can mark a secret."""
    if value is _ABSENT:
        return "absent"
    whole = parse(to_json(parts))
    masked = redactor.data(whole)
    try:
        for key in path:
            whole, masked = whole[key], masked[key]
    except (LookupError, TypeError):  # A key on the way is itself a secret.
        return "a secret"
    return "a secret" if masked == 0 != whole else redactor.text(to_json(masked))


# The workflow's settings


def has_webhook(workflow: Workflow) -> bool:
    return bool(workflow.root.get(_WEBHOOK))


def untried_settings(old: Workflow, new: Workflow) -> list[str]:
    """List the workflow settings that changed and whose effect a replay cannot show, such as the proxy location."""
    left_out = _COMPUTED.union(settings_left_alone(new.root))
    before, after = (effective_fields(workflow.definition.data, DEFINITION, left_out) for workflow in (old, new))
    if not (old.is_bare or new.is_bare):
        left_out |= (old.root | new.root).keys() - WORKFLOW.fields.keys()  # An export has ids and times too.
        before, after = (
            effective_fields(old.root, WORKFLOW, left_out) | before,
            effective_fields(new.root, WORKFLOW, left_out) | after,
        )
    return [str(name) for name in before | after if not may_be_equal(before.get(name), after.get(name))]


def setting_divergence(then: Trial, now: Trial) -> str:
    """Say what the run would do differently because of a changed setting or parameter, or return ""."""
    old, new = then.workflow, now.workflow
    if not new.is_bare and (old.root.get(_WEBHOOK) or "") != (new.root.get(_WEBHOOK) or ""):
        if not (has_webhook(old) and has_webhook(new)):
            return f"It would {'now' if has_webhook(new) else 'no longer'} call a webhook."
        return "It would call another webhook."
    if retries_otherwise(then, now):
        return "Its retry_policy now treats this outcome otherwise, and a retry repeats every write."
    before, after = _parameter_kinds(then), _parameter_kinds(now)
    if any(before[key] != after[key] for key in before.keys() & after.keys()):
        return "A parameter now has another type, or names another credential or secret."
    if has_webhook(new) and (old.title, canonical_json(then.parameters)) != (new.title, canonical_json(now.parameters)):
        return "The webhook would get another title or other parameters."
    return ""


def retries_otherwise(then: Trial, now: Trial) -> bool:
    """Whether the retry_policy changed, and the old or the new policy retries the status that the replay ends with."""
    status = now.simulation.outcome.value
    before, after = (_policy(trial.workflow) for trial in (then, now))
    return before != after and any(status in _retried_statuses(policy) for policy in (before, after))


def over_the_time_limit(baseline: Baseline, now: Trial) -> str:
    """Return a message if the run would now exceed `max_elapsed_time_minutes`, by its recorded times, or else ""."""
    limit, taken = _minutes(now.workflow), seconds_taken(baseline.run)
    if limit is None or now.responses is None:
        return ""
    used = set(now.responses.used.values())
    unused = (one for one in baseline.exchanges if one not in used and one.key.block.type not in LOOP_TYPES)
    gain = _waiting(now) - _waiting(baseline.trial) - sum(one.seconds or 0 for one in unused)
    seconds = _waiting(now) if taken is None else taken + gain
    if seconds <= limit * 60 or (limit == _minutes(baseline.trial.workflow) and gain <= 0):
        return ""
    return f"By the recorded times it would take {seconds / 60:,.1f} minutes, and {_TIME_LIMIT} is {limit}."


def setting_assumptions(baseline: Baseline, now: Trial) -> Iterator[str]:
    """Yield a sentence for each assumption that a changed time limit, retry policy or default value makes necessary."""
    old, new = baseline.trial.workflow, now.workflow
    limit, old_limit = _minutes(new), _minutes(old)
    if limit and seconds_taken(baseline.run) is None and (old_limit is None or limit < old_limit):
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
            and baseline.trial.parameters.get(before.key) == default
        ):
            yield f"It is assumed that the run was given {parameter}, and so would not take its new default."


def _default_of(parameter: Parameter | None) -> Any:
    """Return the value that a parameter has in a run that is given none."""
    try:
        return cast(parameter, None) if parameter else None
    except ValueError:
        return None


def _parameter_kinds(trial: Trial) -> dict[str, str]:
    """Map each parameter's key, as it was named in the real run, to its type or to where its secret is stored."""
    return {
        trial.old_names.key(one.key): one.text("workflow_parameter_type") or where_stored(one)
        for one in trial.workflow.parameters
        if one.type not in ("context", "output")
    }


def _policy(workflow: Workflow) -> dict[str, Any]:
    policy = workflow.definition.data.get(_RETRIES)
    return effective_fields(policy, DEFINITION.nested[_RETRIES]) if isinstance(policy, dict) else {}


def _retried_statuses(policy: dict[str, Any]) -> set[str]:
    return {str(rule.get("status")) for rule in policy.get("retry_on", ()) if isinstance(rule, dict)}


def _minutes(workflow: Workflow) -> int | None:
    return as_integer(workflow.root.get(_TIME_LIMIT))


def _waiting(trial: Trial) -> int:
    return sum(seconds_of_waiting(trial.block(step)) for step in trial.steps if step.block_type == "wait")
