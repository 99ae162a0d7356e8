"""What the rules share: facts about a workflow that are worked out once, and the form in which rules report."""

import ast
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from ..document.source import Source
from ..format.schema import LOOP_VARIABLES, RUN_VARIABLES, Field
from ..format.values import Violation, violations
from ..secrets.in_workflow import Secrets
from ..secrets.names import names_a_secret
from ..wording import Path, format_path, nearest, quote
from . import python_code, templates
from .graph import Graph, graphs_of
from .names import NameShapes
from .parts import Block, Form, Part, Scope, Workflow, name_at
from .paths import DataPath
from .references import Place, key_places, template_at, template_places

# A search for the nearest spelling reads every candidate. With thousands of faults, later ones go without.
_SPELLING_BUDGET = 500_000
# A template is walked once for each name that is in doubt, so this many characters are walked in all.
_STUDY_BUDGET = 1_000_000
_BUILT_IN = RUN_VARIABLES | LOOP_VARIABLES


class Finding(NamedTuple):
    part: Part
    steps: Path
    """From the part to the value at fault. The finding is shown at the last step that exists."""
    message: str
    suggestion: str = ""
    at_key: bool = False
    offsets: tuple[int, int] | None = None
    """Where to show it, if not at its value."""
    needle: str = ""
    """Text within the value to narrow the range to."""


class BadValue(NamedTuple):
    part: Part
    name: str
    field: Field
    violation: Violation

    @property
    def steps(self) -> Path:
        return (self.name, *self.violation.steps)

    @property
    def slot(self) -> tuple[Any, Any]:
        """The container that holds the value, and its key there."""
        return (
            (self.part.data[self.name], self.violation.steps[0])
            if self.violation.steps
            else (self.part.data, self.name)
        )

    def __str__(self) -> str:
        shown = "a secret" if names_a_secret(self.steps[-1]) and self.violation.value else quote(self.violation.value)
        return f"{format_path(self.steps)} of {self.part} {'has the key' if self.violation.is_key else 'is'} {shown}"


class Timing(Enum):
    """Whether a block has run by the time that another uses its result."""

    BEFORE = auto()
    ON_SOME_PATHS = auto()
    EARLIER_PASS = auto()
    """Only on an earlier pass of a loop."""
    UNLESS_EMPTY = auto()
    """It is in an earlier loop that may have no items."""
    UNLESS_FAILED = auto()
    """The user is the finally block, which also runs after a failure."""
    NEVER = auto()


class Use(NamedTuple):
    """A name in a template, or a key in a field such as `parameter_keys`."""

    part: Part
    steps: Path
    name: str
    attributes: tuple[str | int, ...] = ()
    guarded: bool = False
    in_template: bool = False
    template: str = ""

    @property
    def path(self) -> DataPath:
        return DataPath(self.name, self.attributes)

    def finding(self, fault: str, suggestion: str = "") -> Finding:
        message = f"{format_path(self.steps)} of {self.part} uses {quote(self.name)}, {fault}"
        return Finding(self.part, self.steps, message, suggestion, needle=self.name)


class Analysis(Workflow):
    """A workflow that is not changed while it is looked at."""

    def __init__(self, source: Source, root: dict[Any, Any], *, form: Form = Form.WORKFLOW) -> None:
        super().__init__(source, root)
        self.form = form
        self._spelling_budget = _SPELLING_BUDGET
        self._study_budget = _STUDY_BUDGET

    def to_study(self, use: Use) -> str:
        """The template of a use, for a rule to parse and walk, or "" once too much of that has been done."""
        self._study_budget -= len(use.template)
        return use.template if self._study_budget >= 0 else ""

    def nearest(self, name: str, choices: Iterable[str]) -> str:
        if self._spelling_budget < 0:
            return ""
        choices = list(choices)
        self._spelling_budget -= len(choices)
        return nearest(name, choices)

    @cached_property
    def all_parts(self) -> list[Part]:
        return self.parts()

    @cached_property
    def graphs(self) -> dict[Scope, Graph]:
        return graphs_of(self)

    @cached_property
    def well_formed_graphs(self) -> list[Graph]:
        """The graphs whose shape means something: every item is a block, with a label of its own and any branches."""
        return [
            graph
            for scope, graph in self.graphs.items()
            if graph.blocks
            and len(graph.by_label) == len(graph.blocks)
            and len(scope.blocks) == len(scope.owner.data[scope.key])
            and not (graph.has_conditional and any(block.branches == [] for block in graph.blocks))
        ]

    @cached_property
    def by_type(self) -> dict[str, list[Block]]:
        found: dict[str, list[Block]] = {}
        for block in self.blocks:
            found.setdefault(block.type, []).append(block)
        return found

    def of_type(self, *types: str) -> list[Block]:
        return [block for name in types for block in self.by_type.get(name, ())]

    @cached_property
    def bad_values(self) -> list[BadValue]:
        found: list[BadValue] = []
        for part in self.all_parts:
            fields = part.shape.fields
            for name, value in part.data.items():
                field = fields.get(name)
                if field and type(value) not in field.sure_types:
                    found += [BadValue(part, name, field, violation) for violation in violations(field, value)]
        return found

    @cached_property
    def unknown_fields(self) -> dict[Part, list[Any]]:
        """The keys that Skyvern does not know, in parts whose type is known."""
        return {
            part: [key for key in part.data if key not in part.shape.fields]
            for part in self.all_parts
            if not part.data.keys() <= part.shape.fields.keys() and getattr(part, "type", True)
        }

    @cached_property
    def templates(self) -> list[tuple[Place, str]]:
        return [(place, template_at(place)[0]) for part in self.all_parts for place in template_places(part)]

    @cached_property
    def template_errors(self) -> dict[str, str]:
        errors = {text: templates.syntax_error(text) for text in {text for _, text in self.templates}}
        return {text: error for text, error in errors.items() if error}

    @cached_property
    def template_uses(self) -> list[Use]:
        """The names in templates that parse, each once for a string."""
        uses: list[Use] = []
        known: dict[str, dict[tuple[str, tuple[str | int, ...], bool], None]] = {
            text: {} for text in self.template_errors
        }
        for (part, steps, *_), text in self.templates:
            if text not in known:
                known[text] = {(name, path, guarded): None for name, path, _, guarded in templates.references(text)}
            uses += [Use(part, steps, *reference, True, text) for reference in known[text]]
        return uses

    @cached_property
    def key_uses(self) -> list[Use]:
        return [
            Use(part, steps, name)
            for part in (*self.parameters, *self.blocks)
            for _, steps, container, key, _ in key_places(part)
            if (name := name_at(self.source, container, key)) is not None
        ]

    @cached_property
    def result_uses(self) -> list[tuple[Use, Block, Timing]]:
        """Each use of a block's result by another block, with the block that makes it and when that runs."""
        found = []
        for use in (*self.template_uses, *self.key_uses):
            if use.name not in self.by_key and use.name not in RUN_VARIABLES and (user := use.part.block):
                maker = self.output_of(use.name) or (self.by_label.get(use.name) if use.in_template else None)
                if maker:
                    found.append((use, maker, self.timing(maker, user)))
        return found

    def timing(self, maker: Block, user: Block) -> Timing:
        """When `maker` runs, as seen from `user`. Where the links are broken, it is given the benefit of the doubt."""
        before = Timing.BEFORE
        if maker.scope is not user.scope:
            around_user = {block.scope: block for block in (user, *user.loops)}
            inner = maker
            maker = next(block for block in (maker, *maker.loops) if block.scope in around_user)
            if maker is user and inner is not user and user.type == "while_loop":
                return Timing.EARLIER_PASS
            user = around_user[maker.scope]
            if any(loop.flag("complete_if_empty") for loop in inner.loops if loop.body not in around_user):
                before = Timing.UNLESS_EMPTY
        graph = self.graphs[user.scope]
        if maker is not user:
            if user is graph.finally_block:
                return Timing.BEFORE if maker in graph.entries else Timing.UNLESS_FAILED
            if maker is graph.finally_block:
                return Timing.NEVER
            if not graph.is_connected or user not in graph.history or maker not in graph.position:
                return Timing.BEFORE
            sure, possible = graph.history[user]
            bit = 1 << graph.position[maker]
            if possible & bit:
                return before if sure & bit else Timing.ON_SOME_PATHS
        return Timing.EARLIER_PASS if user.scope.loop else Timing.NEVER

    @cached_property
    def code(self) -> dict[Block, ast.Module | python_code.Fault | None]:
        """Each code block's tree or syntax error, unless its templates are broken."""
        broken = {
            place.part for place, text in self.templates if text in self.template_errors and place.steps == ("code",)
        }
        texts = {block: block.text("code") for block in self.of_type("code") if block not in broken}
        parsed = {text: python_code.parse(text) for text in set(texts.values())}
        return {block: parsed[text] for block, text in texts.items()}

    @cached_property
    def shapes(self) -> NameShapes:
        return NameShapes(self)

    def defines(self, name: str) -> bool:
        """Whether some template of this workflow could find the name."""
        if name in self.by_key or name in _BUILT_IN or name in self.by_label or self.output_of(name):
            return True
        return templates.is_global(name)

    @cached_property
    def conditionals_reading(self) -> dict[str, list[Block]]:
        """By the name that one of their branches reads."""
        found: dict[str, list[Block]] = {}
        for use in self.template_uses:
            if (block := use.part.block) and block.branches:
                found.setdefault(use.name, []).append(block)
        return found

    @cached_property
    def repeated_decisions(self) -> list[tuple[Block, Block]]:
        """Pairs of conditionals of which the second reads the first's result, or has one of its expressions."""
        pairs = [(maker, user) for use, maker, _ in self.result_uses if maker.branches and (user := use.part.block)]
        first_with: dict[str, Block] = {}
        for place, text in self.templates:
            if (block := place.part.block) and block.branches:
                pairs.append((first_with.setdefault("".join(text.split()), block), block))
        return [(first, second) for first, second in pairs if first is not second and second.branches]

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.source)

    def part_at(self, path: Path) -> tuple[Part, Path]:
        """The innermost part on a path into the source, and the rest of the path."""
        best: tuple[Part, Path] = (self.settings or self.definition, path)
        value = self.source.root
        for depth, step in enumerate(path, 1):
            try:
                value = value[step]
            except (LookupError, TypeError):  # The path leads through a key that is written again later.
                break
            if part := self.part_holding(value):
                best = (part, path[depth:])
        return best

    def part_holding(self, data: Any) -> Part | None:
        """The part whose fields are this mapping of the source."""
        return self._parts_by_data.get(id(data))

    @cached_property
    def _parts_by_data(self) -> dict[int, Part]:
        return {id(getattr(part.data, "origin", None) or part.data): part for part in reversed(self.all_parts)}
