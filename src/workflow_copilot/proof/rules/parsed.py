"""Keeps the rules that a worker has read lately, since every case and every run of a workflow needs the same."""

from cachetools import TTLCache, cached

from workflow_copilot.proof.cases.parsed import parsed
from workflow_copilot.workers.cache import KEEP_SECONDS
from workflow_copilot.workflow.compare.changes import Renames, compare
from workflow_copilot.workflow.simulation.cases.rules import Rule, may_have_rules, readable_rules
from workflow_copilot.workflow.text import WorkflowText


@cached(TTLCache(16, KEEP_SECONDS))
def rules_in(cases: WorkflowText) -> tuple[Rule, ...]:
    return tuple(readable_rules(parsed(cases), cases.limits)) if may_have_rules(cases.text) else ()


@cached(TTLCache(16, KEEP_SECONDS))
def rules_for(rules: tuple[Rule, ...], written_for: WorkflowText, text: WorkflowText) -> tuple[Rule, ...]:
    """Give rules the labels and parameter keys of another text."""
    if written_for.text == text.text:
        return rules
    renames = Renames(compare(written_for.workflow_or_empty, text.workflow_or_empty))
    return tuple(rule.renamed(renames) for rule in rules)
