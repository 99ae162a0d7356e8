"""Infers the type and fields of each variable that a block can read: parameters, results, and its loop's item."""

from functools import cached_property

from . import loops
from .parts import Block, Workflow
from .paths import DataPath, Step, path_of
from .results import RUN_SUMMARY, failure_fields, label_shape, parameter_shape, result_shape
from .shapes import EXTRACTED, NUMBER, TEXT, UNKNOWN, ValueShape, list_of, record

ITEM_NAMES = ("current_value", "current_item")
_FIXED = {"workflow_run_summary": RUN_SUMMARY, "current_date": TEXT, "current_index": NUMBER}
_TYPES: dict[str, type] = {"object": dict, "array": list, "string": str, "number": int, "boolean": bool}


def follow(shape: ValueShape, steps: tuple[Step, ...]) -> tuple[ValueShape, int]:
    """Follow fields and indexes into a shape, up to one that cannot exist. Return the shape reached and the count."""
    for count, step in enumerate(steps):
        if step is None and shape.type != "array":
            return UNKNOWN, len(steps)
        inner = shape.at(0 if step is None else step)
        if inner is None and not (isinstance(step, str) and hasattr(_TYPES[shape.type], step)):
            return shape, count
        shape = inner or UNKNOWN
    return shape, len(steps)


def survives_failure(block: Block) -> bool:
    """Return whether the run may go on after this block has failed."""
    loop = block.scope.loop
    if loop and (block.flag("next_loop_on_failure") or loop.flag("next_loop_on_failure") or survives_failure(loop)):
        return True
    return block.flag("continue_on_failure")


class NameShapes:
    """Infers and caches the type and fields of a workflow's variables. `reader` is the block that reads one."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._finally_label = workflow, workflow.finally_label
        self._results: dict[tuple[Block, bool], ValueShape] = {}
        self._lists: dict[Block, tuple[DataPath | None, ValueShape]] = {}

    def of_name(self, name: str, reader: Block | None) -> ValueShape:
        workflow = self._workflow
        labelled = workflow.by_label.get(name)
        if parameter := workflow.by_key.get(name):
            return UNKNOWN if labelled else parameter_shape(parameter)
        if reader is None or labelled is reader:  # Under its own label, a block also finds its loop's variables.
            return UNKNOWN
        if producer := labelled or workflow.output_of(name):
            result = self.of_result(producer, survives_failure(producer) or self.runs_finally(reader))
            return label_shape(result) if labelled else result
        if name in ITEM_NAMES:
            return self.of_item(reader.scope.loop)
        return self._all_results if name == "workflow_run_outputs" else _FIXED.get(name, UNKNOWN)

    def of_path(self, path: DataPath | None, reader: Block | None) -> ValueShape:
        """Return the shape of the value at a path, or UNKNOWN if the path leads to no value."""
        if path is None:
            return UNKNOWN
        shape, count = follow(self.of_name(path.name, reader), path.steps)
        if count < len(path.steps):
            return UNKNOWN
        return list_of(shape) if path.is_list else shape

    def of_result(self, producer: Block, may_have_failed: bool = False) -> ValueShape:
        key = (producer, may_have_failed)
        if key not in self._results:
            shape = self._of_passes(producer, may_have_failed) if producer.body else result_shape(producer)
            if may_have_failed and shape.type:
                shape = shape._replace(
                    occasional={**dict.fromkeys(failure_fields(producer), UNKNOWN), **shape.occasional}
                )
            self._results[key] = shape
        return self._results[key]

    def of_list(self, loop: Block) -> tuple[DataPath | None, ValueShape]:
        """Return where a for_loop's list comes from, and that list's type and fields."""
        if loop not in self._lists:
            if reference := loop.text(loops.REFERENCE):
                path = path_of(loops.reference_expression(reference))
            else:
                path = self.source_path(loop.text("loop_over_parameter_key"), loop)
            self._lists[loop] = (path, self.of_path(path, loop))
        return self._lists[loop]

    def of_item(self, loop: Block | None) -> ValueShape:
        shape = self.of_list(loop)[1] if loop and loop.type == "for_loop" else UNKNOWN
        return (shape.item or UNKNOWN) if shape.type == "array" else UNKNOWN

    def source_path(self, key: str, reader: Block | None) -> DataPath:
        """Return the path that a loop or context parameter reads from `key`: its `extracted_information`, if any."""
        return DataPath(key, (EXTRACTED,) if EXTRACTED in self.of_name(key, reader).fields else ())

    def runs_finally(self, block: Block) -> bool:
        """Return whether a block is the finally block, or is inside it."""
        return bool(self._finally_label) and (block, *block.loops)[-1].label == self._finally_label

    def _of_passes(self, loop: Block, may_have_failed: bool) -> ValueShape:
        """Return the shape of a loop's output. Its `output_value` is known only if all its blocks give one shape."""
        blocks = loop.body.blocks if loop.body else []
        shapes = [self.of_result(block, may_have_failed or survives_failure(block)) for block in blocks]
        passes = result_shape(loop)
        if not loop.type or not shapes or any(shape != shapes[0] for shape in shapes):
            return passes
        entry, _ = follow(passes, (0, 0))
        return list_of(list_of(record(**{**entry.fields, "output_value": shapes[0]})))

    @cached_property
    def _all_results(self) -> ValueShape:
        """The shape of `workflow_run_outputs`."""
        blocks = self._workflow.by_label.items()
        fields = {label: label_shape(self.of_result(block, may_have_failed=True)) for label, block in blocks}
        return ValueShape("object", fields, is_closed=True)
