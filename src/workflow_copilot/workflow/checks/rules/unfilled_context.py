from collections.abc import Iterator

from ...diagnostics import Severity
from ...model import loops
from ...model.analysis import Analysis, Finding, Use
from ...model.parts import Block, Parameter
from ...model.paths import DataPath
from ...model.python_code import words
from ...model.references import key_or_text_places, listed_keys
from ...model.results import TASK_TYPES
from ...wording import quote
from ..rule import rule
from ..suggestions import is_response


@rule("unfilled-context", Severity.WARNING)
def unfilled_context(workflow: Analysis) -> Iterator[Finding]:
    """A context parameter is used where Skyvern does not fill it."""
    contexts = {key: parameter for key, parameter in workflow.by_key.items() if parameter.type == "context"}
    if not contexts:
        return
    listed = [use for use in workflow.key_uses if use.name in contexts and _reads_what_it_lists(use)]
    tied = _TiedLoops(workflow)
    reported = set()
    for use in (*workflow.template_uses, *listed):
        block = use.part.block
        if use.name in contexts and block and (block, use.name) not in reported:
            reported.add((block, use.name))
            if fault := _fault(workflow, tied, contexts[use.name], block):
                yield use.finding(*fault)


def _reads_what_it_lists(use: Use) -> bool:
    """A browser block shows its parameters to the model. Most others list them only for their templates."""
    block = use.part.block
    if block is None or use.steps[0] != "parameter_keys":
        return False
    return block.type in TASK_TYPES or use.name in words(block.text("code"))


class _TiedLoops:
    """A loop fills the context parameters whose source it goes over, if any block inside it lists them."""

    def __init__(self, workflow: Analysis) -> None:
        self.sources = {loop: loops.source_key(workflow, loop) for loop in workflow.of_type("for_loop")}
        self._listed: dict[Block, set[str]] = {}

    def around(self, block: Block, source: str) -> list[Block]:
        return [loop for loop in block.loops if self.sources.get(loop) == source]

    def fills(self, loop: Block, key: str) -> bool:
        if loop not in self._listed:
            self._listed[loop] = {name for block in loop.walk()[1:] for name in self._keys_of(block)}
        return key in self._listed[loop]

    def _keys_of(self, block: Block) -> list[str]:
        listed = listed_keys(block) if "parameter_keys" in block.shape.fields else []
        return [*listed, *(place.text for place in key_or_text_places(block)), self.sources.get(block, "")]


def _fault(workflow: Analysis, tied: _TiedLoops, parameter: Parameter, block: Block) -> tuple[str, str] | None:
    key, source = parameter.key, parameter.text("source_parameter_key")
    around = tied.around(block, source)
    if key in workflow.by_label or any(tied.fills(loop, key) for loop in around):
        return None
    path = workflow.shapes.source_path(source, block)
    shape = workflow.shapes.of_path(path, block)
    is_result = source not in workflow.by_key
    if is_result and not workflow.output_of(source):
        return None  # unknown-parameter says so.
    if around and not (is_result and shape.type == "object"):
        meant = str(DataPath("current_value", (key,))) if around[0] is block.scope.loop else ""
        cures = [f"write {quote(meant)}"] if meant else []
        cures.append("add it to the parameter_keys of a block in the loop")
        return f"a context parameter that {around[0]} fills only if a block lists it; {', or '.join(cures)}", meant
    if not is_result:
        meant = str(DataPath(source, (key,)))
        fault = f"a context parameter that only a loop over {quote(source)} fills, and this is outside one"
        if source in tied.sources.values():
            return f"{fault}; move the block into that loop", ""
        return f"{fault}; write {quote(meant)}", meant
    if shape.type == "object" and shape.at(key) is None:
        field = workflow.nearest(key, shape.fields)
        steps = ("body", key) if is_response(shape) else (field,) if field else ()
        meant = str(DataPath(source, (*path.steps, *steps))) if steps else ""
        hint = f"write {quote(meant)}" if meant else "name the parameter like one of its fields"
        return f"a context parameter that is always null, since {quote(str(path))} has no such field; {hint}", meant
    return None
