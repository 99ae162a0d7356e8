"""Reads the `always` rules of a cases file, and checks that each fits its workflow."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ...compare.changes import Renames, Subject
from ...format.schema import LOOP_VARIABLES
from ...limits import Limits
from ...model import templates
from ...model.analysis import Analysis, Timing
from ...model.parts import Block, Workflow
from ...model.references import renamed_in_expression
from ...wording import advice, nearest, quote
from .habits import hint_for
from .nodes import NO_BRACES, CaseError, Node, read_lists
from .scalars import CasesText

RULE_KEYS = ("name", "description", "after", "that")
MAX_RULES = 50
MAX_NAME_CHARS = 200
MAX_EXPRESSION_CHARS = 2000

_KEY = re.compile(r"""always["']?\s*:""")
_NAMED_TEST = re.compile(r"""\|\s*(?:select|reject)(?:attr\(\s*[^,()]+,|\()\s*["'](?P<name>[^\W\d]\w*)["']\s*[,)]""")
_NAMED_FILTER = re.compile(r"""\|\s*map\(\s*["'](?P<name>[^\W\d]\w*)["']\s*[,)]""")


@dataclass(frozen=True)
class Rule:
    """Something that must hold in every case and every real run."""

    name: str
    after: str
    """The label of the block after which it is checked, or "" for the end of a run that completed."""
    that: str
    """A Jinja expression, with no braces."""
    line: int = 0

    @cached_property
    def names(self) -> list[str]:
        """The variables that its expression reads."""
        found = (reference.name for reference in templates.references(f"{{{{ {self.that} }}}}"))
        return [name for name in dict.fromkeys(found) if not templates.is_global(name)]

    def renamed(self, renames: Renames) -> "Rule":
        labels, keys = renames.new_names[Subject.BLOCK], renames.new_names[Subject.PARAMETER]
        names = labels | {f"{was}_output": f"{now}_output" for was, now in labels.items()} | keys
        that = renamed_in_expression(self.that, names, labels)
        return replace(self, after=names.get(self.after, self.after), that=that)

    def block_in(self, workflow: Workflow) -> Block | None:
        return workflow.by_label.get(self.after) or workflow.output_of(self.after)

    def misfit(self, workflow: Analysis) -> tuple[str, str] | None:
        """Say why the rule cannot be checked on a workflow, after the key that is at fault. None if it can be."""
        block, labels = self.block_in(workflow), workflow.by_label
        if self.after and not block:
            return (
                "after",
                f"the workflow has no block {quote(self.after)}{advice(nearest(self.after, labels), labels)}",
            )
        faults = (_why_never_defined(name, self.that, block, workflow) for name in self.names)
        return next((("that", fault) for fault in faults if fault), None)


def _why_never_defined(name: str, expression: str, after: Block | None, workflow: Analysis) -> str:
    if not workflow.defines(name):
        known = [*(f"{label}_output" for label in workflow.by_label), *workflow.by_key, *sorted(LOOP_VARIABLES)]
        hint = hint_for(expression) or advice(nearest(name, known), known)
        return f"{quote(name)} is neither a parameter nor a block's output{hint}"
    if name in LOOP_VARIABLES and not (after and after.loops):
        return f"{quote(name)} has a value only in a loop, so `after` must name a block inside one"
    producer = workflow.producer_of(name)
    if after and producer and producer not in after.walk() and workflow.timing(producer, after) is Timing.NEVER:
        return f"{producer} never runs before {after}, so {quote(name)} has no value there"
    return ""


def may_have_rules(text: str) -> bool:
    """Tell without parsing a cases text whether it is worth looking for rules in it."""
    return bool(_KEY.search(text))


def list_rules(text: CasesText, limits: Limits) -> dict[str, Node]:
    """List the rules of a file by name, without reading them. Raises CaseError."""
    rules: dict[str, Node] = {}
    for number, node in enumerate(read_lists(text, limits)["always"], 1):
        fields = node.entries()
        name = fields["name"].text() if "name" in fields else f"rule {number}"
        if name in rules:
            node.refuse(f"the rule on line {rules[name].line} is also named {quote(name)}")
        if number > MAX_RULES:
            node.refuse(f"a workflow may have {MAX_RULES} rules; join some with `and`")
        rules[name] = node
    return rules


def read_rule(node: Node, workflow: Analysis | None = None) -> Rule:
    """Read one entry of `list_rules`, and see that it fits `workflow` if that is given. Raises CaseError."""
    fields = node.fields(RULE_KEYS)
    if "name" not in fields:
        node.refuse("a rule needs a `name`, which says in words what must hold")
    if "that" not in fields:
        node.refuse("a rule needs `that`, an expression which must be true")
    name = fields["name"].text()
    if not name.strip() or len(name) > MAX_NAME_CHARS:
        fields["name"].expected(f"text of 1 to {MAX_NAME_CHARS} characters")
    rule = Rule(name, fields["after"].text() if "after" in fields else "", _expression(fields["that"]), node.line)
    if not rule.names:
        fields["that"].refuse("this reads no parameter and no output, so it checks nothing")
    if workflow and (misfit := rule.misfit(workflow)):
        fields[misfit[0]].refuse(misfit[1])
    return rule


def readable_rules(text: CasesText, limits: Limits) -> list[Rule]:
    """Read the rules of a file, leaving out each that has a mistake. Running the file's cases reports those."""
    rules = []
    with contextlib.suppress(CaseError):
        for node in list_rules(text, limits).values():
            with contextlib.suppress(CaseError):
                rules.append(read_rule(node))
    return rules


def _expression(node: Node) -> str:
    if not isinstance(node.value, str) or not node.value.strip():
        node.expected("an expression, such as `read_output.total > 0`, in quotes if it begins with a bracket")
    expression = node.value.strip()
    if len(expression) > MAX_EXPRESSION_CHARS:
        node.refuse(f"this has over {MAX_EXPRESSION_CHARS:,} characters; make several rules of it")
    # In brackets too, so that text such as `a }} {{ b` cannot pass for one expression.
    problem = templates.syntax_error(f"{{{{ {expression} }}}}") or templates.syntax_error(f"{{{{ ({expression}) }}}}")
    if expression.startswith("{{") or (problem and templates.has_template(expression)):
        node.refuse(NO_BRACES)
    for written in (expression, *_named_in_filters(expression)):
        if problem := problem or templates.syntax_error(f"{{{{ {written} }}}}"):
            if hint := hint_for(written):
                problem = problem.partition("; did you mean")[0] + hint
            node.refuse(f"this is not a Jinja expression: {problem.replace('print statement', 'the expression')}")
    return expression


def _named_in_filters(expression: str) -> Iterator[str]:
    """Write out each test or filter that is named by a text, as in `select('odd')`.

    Jinja looks those up only when it has a row for them, so a wrong name would break the rule in every real run.
    """
    for found in _NAMED_TEST.finditer(expression):
        yield f"value is {found['name']}"
    for found in _NAMED_FILTER.finditer(expression):
        yield f"value | {found['name']}"
