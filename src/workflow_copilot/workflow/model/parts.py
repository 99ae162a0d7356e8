"""Presents a parsed document as a workflow, with its blocks, parameters and lists of blocks.

This view can be built for any data. It leaves out what is not where it should be, and the rules report that.
"""

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any

from ..document.source import Source
from ..document.tree import put, span_of
from ..format.schema import (
    BLOCK_TYPES,
    BRANCH,
    DEFINITION,
    LOOP_TYPES,
    PARAMETER_TYPES,
    UNTYPED_BLOCK,
    UNTYPED_PARAMETER,
    WORKFLOW,
    FieldKind,
    Shape,
)
from ..format.values import as_boolean, as_integer
from ..wording import Path, format_path, quote

NEXT = "next_block_label"

_quoted = lru_cache(1024)(quote)  # A simulation names a block in every pass.


class Form(Enum):
    """The three forms in which a text can hold a workflow."""

    WORKFLOW = "workflow"
    """A whole workflow, as Skyvern's create API takes it."""
    DEFINITION = "definition"
    """Only the part of a workflow that goes under `workflow_definition`."""
    EXPORT = "export"
    """A definition as Skyvern stores it, alone or inside the workflow that its API returns."""


class Part:
    """A mapping with known fields: a workflow's top level, its definition, a parameter, a block, or one in those."""

    __slots__ = ("data", "parent", "shape", "steps")

    def __init__(self, data: dict[Any, Any], shape: Shape, parent: "Part | None", steps: Path) -> None:
        self.data, self.shape, self.parent, self.steps = data, shape, parent, steps

    @property
    def path(self) -> Path:
        return (*self.parent.path, *self.steps) if self.parent else self.steps

    @property
    def block(self) -> "Block | None":
        """The nearest block that contains this part, or the part itself if it is a block."""
        return self.parent.block if self.parent else None

    def text(self, key: str) -> str:
        """Return a field's value if it is text, and otherwise ""."""
        value = self.data.get(key)
        return value if isinstance(value, str) else ""

    def flag(self, key: str) -> bool:
        """Return whether Skyvern reads a field's value as true."""
        value = self.data.get(key)
        return value is not None and as_boolean(value) is True

    def children(self) -> Iterator["Part"]:
        """Yield the parts inside this one, at any depth, other than blocks and parameters."""
        for key, shape in self.shape.nested.items():
            value = self.data.get(key)
            if self.shape.fields[key].kinds[0] is FieldKind.OBJECT:
                parts = [Part(value, shape, self, (key,))] if isinstance(value, dict) else []
            else:
                parts = [Part(data, shape, self, (key, index)) for index, data in mappings_in(value)]
            for part in parts:
                yield part
                yield from part.children()

    def name_of(self, steps: Path) -> str:
        """Name a value inside this part for a message, as in `headers.Accept of block "fetch"`."""
        return f"{format_path(steps)} of {self}"

    def __str__(self) -> str:
        if self.parent is None or self.shape is DEFINITION:
            return f"the {self.shape.name}"
        return self.parent.name_of(self.steps)


class Parameter(Part):
    __slots__ = ("key", "type")

    def __init__(self, data: dict[Any, Any], parent: Part, steps: Path, source: Source) -> None:
        written = data.get("parameter_type")
        self.type: str = written if isinstance(written, str) and written in PARAMETER_TYPES else ""
        self.key = name_at(source, data, "key") or ""
        super().__init__(data, PARAMETER_TYPES.get(self.type, UNTYPED_PARAMETER), parent, steps)

    def __str__(self) -> str:
        return f"parameter {quote(self.key)}" if self.key else "a parameter"


class Block(Part):
    __slots__ = ("body", "branches", "label", "scope", "type")

    def __init__(self, data: dict[Any, Any], scope: "Scope", parent: Part, steps: Path, source: Source) -> None:
        super().__init__(data, UNTYPED_BLOCK, parent, steps)
        self.scope = scope
        self.read(source)

    def read(self, source: Source) -> None:
        """Set the block's type, label, branches and body from its data. Call it again after changing the data."""
        data = self.data
        written = data.get("block_type")
        self.type: str = written if isinstance(written, str) and written in BLOCK_TYPES else ""
        self.shape = BLOCK_TYPES.get(self.type, UNTYPED_BLOCK)
        self.label = name_at(source, data, "label") or ""
        # A block of unknown type keeps its branches and body, so that one misspelling does not cut the graph apart.
        self.branches: list[Part] | None = None
        if self.type == "conditional" or (not self.type and "branch_conditions" in data):
            found = mappings_in(data.get("branch_conditions"))
            self.branches = [Part(item, BRANCH, self, ("branch_conditions", index)) for index, item in found]
        self.body: Scope | None = None
        if self.type in LOOP_TYPES or (not self.type and "loop_blocks" in data):
            self.body = Scope(self, "loop_blocks", source)

    @property
    def block(self) -> "Block":
        return self

    @property
    def links(self) -> list[Part]:
        """The parts that have a `next_block_label`: the branches, and the block itself."""
        return [*self.branches, self] if self.branches else [self]

    @property
    def loops(self) -> list["Block"]:
        """The loops around this block, the innermost first."""
        loops, loop = [], self.scope.loop
        while loop:
            loops.append(loop)
            loop = loop.scope.loop
        return loops

    def walk(self) -> list["Block"]:
        return [self, *self.body.walk()] if self.body else [self]

    def __str__(self) -> str:
        return f"block {_quoted(self.label)}" if self.label else "a block"


class Scope:
    """One list of blocks: the top level, or a loop's body. A `next_block_label` must stay within its own list."""

    __slots__ = ("blocks", "key", "loop", "owner")

    def __init__(self, owner: Part, key: str, source: Source) -> None:
        self.owner, self.key = owner, key
        self.loop = owner if isinstance(owner, Block) else None
        self.blocks = [
            Block(data, self, owner, (key, index), source) for index, data in mappings_in(owner.data.get(key))
        ]

    def walk(self) -> list[Block]:
        """Return the blocks of this list and of the loops in it, depth first."""
        found = []
        for block in self.blocks:
            found.append(block)
            if block.body:
                found += block.body.walk()
        return found


class Workflow:
    """A workflow's parts, with its blocks indexed by label and its parameters by key."""

    def __init__(self, source: Source, root: dict[Any, Any]) -> None:
        """Find the parts in `root`, which is the source's own data or a changed copy of it."""
        self.source, self.root = source, root
        self.is_bare = "workflow_definition" not in root and ("blocks" in root or "parameters" in root)
        self.settings = None if self.is_bare else Part(root, WORKFLOW, None, ())
        data = root if self.is_bare else root.get("workflow_definition")
        self.has_definition = isinstance(data, dict)
        steps = () if self.is_bare else ("workflow_definition",)
        self.definition = Part(data if isinstance(data, dict) else {}, DEFINITION, self.settings, steps)
        self.parameters = [
            Parameter(item, self.definition, ("parameters", index), source)
            for index, item in mappings_in(self.definition.data.get("parameters"))
        ]
        self.top = Scope(self.definition, "blocks", source)
        self.blocks = self.top.walk()
        self.by_label = {block.label: block for block in reversed(self.blocks) if block.label}
        self.by_key = {parameter.key: parameter for parameter in reversed(self.parameters) if parameter.key}

    @property
    def title(self) -> str:
        return name_at(self.source, self.root, "title") or ""

    @property
    def outermost(self) -> Part:
        """The part at the top level of the text, to which findings about the whole text belong."""
        return self.settings or self.definition

    @property
    def scopes(self) -> list[Scope]:
        return [self.top, *(block.body for block in self.blocks if block.body)]

    @property
    def finally_label(self) -> str:
        return name_at(self.source, self.definition.data, "finally_block_label") or ""

    @property
    def declared_version(self) -> int | None:
        return as_integer(self.definition.data.get("version"))

    @property
    def version_2_block(self) -> Block | None:
        """The first top-level block that needs `version: 2`: a conditional, or one with a `next_block_label`."""
        return next((b for b in self.top.blocks if b.branches is not None or b.data.get(NEXT) is not None), None)

    @property
    def is_linked(self) -> bool:
        """Whether `next_block_label` decides what runs next, as in `version: 2`, and not the order of the list."""
        return (self.declared_version or 1) >= 2 or self.version_2_block is not None

    def line_of(self, part: Part) -> int:
        return self.source.lines.position(getattr(part.data, "start", 0))[0]

    def line_of_code(self, block: Block, line: int) -> int:
        """Return the text's line for a line of a block's code, or 0 if the text does not show the code line by line."""
        span = span_of(block.data, "code")
        return self.source.lines.position(span.start)[0] + line if line and span and span.style == "|" else 0

    def target(self, link: Part) -> str | None:
        """Return the `next_block_label` of a block or branch."""
        return name_at(self.source, link.data, NEXT)

    def output_of(self, key: str) -> Block | None:
        """Return the block whose result has this key, which is of the form `<label>_output`."""
        return self.by_label.get(key[:-7]) if key.endswith("_output") else None

    def is_key(self, name: str) -> bool:
        """Return whether this is the key of a parameter or of a block's result."""
        return name in self.by_key or self.output_of(name) is not None

    def producer_of(self, name: str) -> Block | None:
        """Return the block whose result a template reads by this name: `<label>_output`, or the bare label."""
        return None if name in self.by_key else self.output_of(name) or self.by_label.get(name)

    def parts(self) -> list[Part]:
        found = [self.settings] if self.settings else []
        for part in (*([self.definition] if self.has_definition else []), *self.parameters, *self.blocks):
            found.append(part)
            if part.shape.nested:
                found += part.children()
        return found


def mappings_in(value: Any) -> list[tuple[int, dict[Any, Any]]]:
    """Return the mappings in a list, each with its index. A value that is not a list has none."""
    return (
        [(index, item) for index, item in enumerate(value) if isinstance(item, dict)] if isinstance(value, list) else []
    )


def name_at(source: Source, container: Any, key: Any) -> str | None:
    """Return a label or key as its author wrote it: `no` is the name "no", although YAML reads it as false."""
    value = container.get(key) if isinstance(container, dict) else container[key]
    if value is None or isinstance(value, str):
        return value
    return None if isinstance(value, (dict, list)) else source.spelling(container, key) or str(value)


def set_target(link: Part, label: str | None) -> None:
    """Set the `next_block_label` of a block or branch, or clear it if `label` is None."""
    if label is None and isinstance(link, Block):
        link.data.pop(NEXT, None)
    elif isinstance(link, Block) and "label" in link.data:
        put(link.data, NEXT, label, after="label")
    else:
        link.data[NEXT] = label
