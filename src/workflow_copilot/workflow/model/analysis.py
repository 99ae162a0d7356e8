"""Computes the facts about a workflow that several rules need, and defines the findings that rules yield."""

import ast
import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ..document.source import Source
from ..format.schema import LOOP_VARIABLES, RUN_VARIABLES, Field
from ..format.values import Violation, violations
from ..secrets.in_workflow import Secrets
from ..secrets.names import names_a_secret
from ..wording import Path, nearest, quote
from . import templates
from .blocks.browser_state import left_by, of_settings
from .blocks.row import Browser
from .code import syntax
from .code.faults import CodeFaults, Inputs
from .code.given_names import BROWSER_NAMES, CREDENTIAL_METHODS
from .graph import Graph
from .names import NameShapes
from .parts import Block, Form, Part, Scope, Workflow, name_at
from .paths import DataPath
from .references import Place, key_places, listed_keys, template_at, template_places

if TYPE_CHECKING:
    from .code.page.uses import Flow

# A search for the nearest spelling reads every candidate. After this many in all, findings get no suggestion.
_SPELLING_BUDGET = 500_000
# Rules walk a template once for each suspect name in it. After this many characters in all, they skip templates.
_PARSING_BUDGET = 1_000_000
_BROWSER_OR_ASYNC = re.compile("|".join(sorted({*BROWSER_NAMES, *CREDENTIAL_METHODS, "sleep", "await", "async"})))
_BUILT_IN = RUN_VARIABLES | LOOP_VARIABLES


class Finding(NamedTuple):
    """A problem that a rule found. `checks.check` turns it into a diagnostic, with a line and column."""

    part: Part
    steps: Path
    """The path from the part to the value at fault. The finding is shown at the last step that exists."""
    message: str
    suggestion: str = ""
    at_key: bool = False
    """Whether to show the finding at the value's key."""
    offsets: tuple[int, int] | None = None
    """The range of the text at which to show the finding, if that is not its value."""
    needle: str = ""
    """A word within the value, to which the finding's range is narrowed."""


class BadValue(NamedTuple):
    """A value that Skyvern refuses, with the part and the field that hold it."""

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
        if self.violation.is_key:
            return f"{self.part.name_of(self.steps[:-1])} has the key {shown}"
        return f"{self.part.name_of(self.steps)} is {shown}"


class Timing(Enum):
    """Whether a block (the producer) has already run when another block (the reader) uses its result."""

    BEFORE = auto()
    ON_SOME_PATHS = auto()
    EARLIER_PASS = auto()
    """The producer can only have run on an earlier pass of a loop."""
    UNLESS_EMPTY = auto()
    """The producer is in an earlier loop that may have no items."""
    UNLESS_FAILED = auto()
    """The reader is the finally block, which also runs when a failure has skipped the producer."""
    NEVER = auto()


class Use(NamedTuple):
    """One use of a name: as a variable in a template, or as a key in a field such as `parameter_keys`."""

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
        """Return a finding at this use, with a message such as `url of block "a" uses "b", <fault>`."""
        message = f"{self.part.name_of(self.steps)} uses {quote(self.name)}, {fault}"
        return Finding(self.part, self.steps, message, suggestion, needle=self.name)


class Analysis(Workflow):
    """A workflow with facts about it that are computed on first use. Its data must not change in the meantime."""

    def __init__(self, source: Source, root: dict[Any, Any], *, form: Form = Form.WORKFLOW) -> None:
        super().__init__(source, root)
        self.form = form
        self.findings: dict[object, list[Finding]] = {}
        """What each rule that has run found, by the rule's function."""
        self._spelling_budget = _SPELLING_BUDGET
        self._parsing_budget = _PARSING_BUDGET
        self._leaving: dict[Browser, list[Block]] = {}

    def template_to_parse(self, use: Use) -> str:
        """Return the template that holds a use, or "" once rules have asked for too much text, to bound their time."""
        self._parsing_budget -= len(use.template)
        return use.template if self._parsing_budget >= 0 else ""

    def nearest(self, name: str, choices: Iterable[str]) -> str:
        """Return the choice spelled most like `name`, or "" if none is close or too many were already compared."""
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
        linked = self.is_linked
        return {scope: Graph(self, scope, linked=linked) for scope in self.scopes}

    @cached_property
    def well_formed_graphs(self) -> list[Graph]:
        """The graphs that can be checked: each item is a block with a unique label, and no conditional is empty."""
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

    def leaving(self, wanted: Browser) -> list[Block]:
        """Return the blocks that may leave one of these things in the browser."""
        if wanted not in self._leaving:
            bits = wanted.value
            self._leaving[wanted] = [block for block, left in self._left.items() if left & bits]
        return self._leaving[wanted]

    @cached_property
    def browser_at_start(self) -> Browser:
        return of_settings(self)

    @cached_property
    def _left(self) -> dict[Block, int]:
        return {block: left_by(block).value for block in self.blocks}

    @cached_property
    def bound_keys(self) -> set[str]:
        """The keys in any block's `parameter_keys`. Skyvern drops that list from a type that has no such field."""
        listing = (block for block in self.blocks if "parameter_keys" in block.shape.fields or not block.type)
        return {key for block in listing for key in listed_keys(block)}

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
        """The syntax error of each invalid template, by the template's text."""
        errors = {text: templates.syntax_error(text) for text in {text for _, text in self.templates}}
        return {text: error for text, error in errors.items() if error}

    @cached_property
    def template_uses(self) -> list[Use]:
        """The uses of names in valid templates. A use that is repeated within one string is listed once."""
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
        """Each use of a block's result, with the block that produces the result and its timing."""
        found = []
        for use in (*self.template_uses, *self.key_uses):
            if use.name not in self.by_key and use.name not in RUN_VARIABLES and (reader := use.part.block):
                producer = self.output_of(use.name) or (self.by_label.get(use.name) if use.in_template else None)
                if producer:
                    found.append((use, producer, self.timing(producer, reader)))
        return found

    def timing(self, producer: Block, reader: Block) -> Timing:
        """Return whether `producer` has run when `reader` does. Where links are broken, assume that it has."""
        before = Timing.BEFORE
        if producer.scope is not reader.scope:
            around_reader = {block.scope: block for block in (reader, *reader.loops)}
            inner = producer
            producer = next(block for block in (producer, *producer.loops) if block.scope in around_reader)
            if producer is reader and inner is not reader and reader.type == "while_loop":
                return Timing.EARLIER_PASS
            reader = around_reader[producer.scope]
            if any(loop.flag("complete_if_empty") for loop in inner.loops if loop.body not in around_reader):
                before = Timing.UNLESS_EMPTY
        graph = self.graphs[reader.scope]
        if producer is not reader:
            if reader is graph.finally_block:
                return Timing.BEFORE if producer in graph.entries else Timing.UNLESS_FAILED
            if producer is graph.finally_block:
                return Timing.NEVER
            if not graph.is_connected or reader not in graph.history or producer not in graph.position:
                return Timing.BEFORE
            sure, possible = graph.history[reader]
            bit = 1 << graph.position[producer]
            if possible & bit:
                return before if sure & bit else Timing.ON_SOME_PATHS
        return Timing.EARLIER_PASS if reader.scope.loop else Timing.NEVER

    def may_precede(self, first: Block, second: Block) -> bool:
        """Return whether `first` may have run before `second` runs for the first time."""
        return self.timing(first, second) not in (Timing.NEVER, Timing.EARLIER_PASS)

    @cached_property
    def code(self) -> dict[Block, ast.Module | syntax.SyntaxFault | None]:
        """The syntax tree or syntax error of each code block, except those whose code is an invalid template."""
        broken = {
            place.part for place, text in self.templates if text in self.template_errors and place.steps == ("code",)
        }
        texts = {block: block.text("code") for block in self.of_type("code") if block not in broken}
        parsed = {text: syntax.parse(text) for text in set(texts.values())}
        return {block: parsed[text] for block, text in texts.items()}

    @cached_property
    def code_faults(self) -> dict[Block, CodeFaults]:
        """The variables and faults of each code block that has a syntax tree."""
        faults_of = cache(CodeFaults)  # Blocks with equal code share a tree.
        trees = self.code.items()
        return {block: faults_of(tree, Inputs.of(self, block)) for block, tree in trees if isinstance(tree, ast.Module)}

    @cached_property
    def code_variable_owners(self) -> dict[str, list[Block]]:
        """For each name, the code blocks that have a variable of that name."""
        owners: dict[str, list[Block]] = {}
        for block, faults in self.code_faults.items():
            for name in faults.variables.top:
                owners.setdefault(name, []).append(block)
        return owners

    @cached_property
    def page_flows(self) -> "dict[Block, Flow]":
        """What each expression is, in the valid code that may use the browser or await something."""
        trees = {
            block: tree
            for block, tree in self.code.items()
            if isinstance(tree, ast.Module) and _BROWSER_OR_ASYNC.search(block.text("code"))
        }
        if not trees:
            return {}
        from .code.page.flow import flows

        return flows(trees, self.by_key)

    @cached_property
    def shapes(self) -> NameShapes:
        return NameShapes(self)

    def defines(self, name: str) -> bool:
        """Return whether a name is defined for at least some templates of this workflow."""
        if self.is_key(name) or name in _BUILT_IN or name in self.by_label:
            return True
        return templates.is_global(name)

    @cached_property
    def conditionals_reading(self) -> dict[str, list[Block]]:
        """For each name, the conditionals that read it in one of their branches."""
        found: dict[str, list[Block]] = {}
        for use in self.template_uses:
            if (block := use.part.block) and block.branches:
                found.setdefault(use.name, []).append(block)
        return found

    @cached_property
    def repeated_decisions(self) -> list[tuple[Block, Block]]:
        """The pairs of conditionals in which the second reads the first's result, or repeats one of its expressions."""
        pairs = [
            (producer, reader)
            for use, producer, _ in self.result_uses
            if producer.branches and (reader := use.part.block)
        ]
        first_with: dict[str, Block] = {}
        for place, text in self.templates:
            if (block := place.part.block) and block.branches:
                pairs.append((first_with.setdefault("".join(text.split()), block), block))
        return [(first, second) for first, second in pairs if first is not second and second.branches]

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.source)

    def part_at(self, path: Path) -> tuple[Part, Path]:
        """Return the innermost block, parameter or other part on a path in the document, and the rest of the path."""
        best: tuple[Part, Path] = (self.outermost, path)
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
        """Return the block, parameter or other part whose `data` is this mapping of the document, if any."""
        return self._parts_by_data.get(id(data))

    @cached_property
    def _parts_by_data(self) -> dict[int, Part]:
        return {id(getattr(part.data, "origin", None) or part.data): part for part in reversed(self.all_parts)}
