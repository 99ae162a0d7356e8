"""These rules find faults that lie between a browser block and the rest of its workflow."""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import LOOP_VARIABLES
from ...model import templates
from ...model.analysis import Analysis, Finding, Timing
from ...model.blocks import BLOCKS, TASK_TYPES
from ...model.blocks.row import Browser, Renders
from ...model.parts import Block
from ...model.undefined import Effect, effect_of_missing
from ...wording import Path, advice, quote
from ..rule import rule

_PROMPT, _CODES = "workflow_system_prompt", "error_code_mapping"
_MOST_TRIED = 50  # Each question of order compares a pair of blocks.


@rule("ignored-url", Severity.WARNING)
def ignored_url(workflow: Analysis) -> Iterator[Finding]:
    """The first task of a run has a url, and comes after a `task_v2`.

    Skyvern does not open that url: the block works on the page where the task_v2 stopped.

    Example:
          blocks:
            - {block_type: task_v2, label: buy, url: shop.example, prompt: Buy milk}
        +   - {block_type: goto_url, label: open, url: bank.example}
        -   - {block_type: extraction, label: read, data_extraction_goal: The balance, url: bank.example}
        +   - {block_type: extraction, label: read, data_extraction_goal: The balance}
    """
    planners = workflow.of_type("task_v2")[:_MOST_TRIED]
    tasks = workflow.leaving(Browser.TASK)[:_MOST_TRIED] if planners else []
    for block in tasks:
        # A goto_url, a task with no goal and a file_download open their url in any case.
        has_goal = block.type == "login" or block.text("navigation_goal") or block.text("data_extraction_goal")
        if block.type not in TASK_TYPES or block.type == "file_download" or not (has_goal and block.text("url")):
            continue
        planner = next((one for one in planners if workflow.may_precede(one, block)), None)
        if planner and not any(workflow.may_precede(other, block) for other in tasks if other is not block):
            message = f"{block} is the run's first task, so it stays on the page where {planner} stopped"
            yield Finding(block, ("url",), f"{message}; open this url with a goto_url block before it")


@rule("broken-shared-template", Severity.WARNING)
def broken_shared_template(workflow: Analysis) -> Iterator[Finding]:
    """The workflow's `workflow_system_prompt` or `error_code_mapping` is invalid Jinja, or reads what is not there.

    Skyvern renders the prompt for each block that may ask a model, and the codes for each browser task, even a
    goto_url. An error fails that block.

    Example:
        - error_code_mapping: {NO_ORDER: "Order {{ order.id }} is missing"}
        + error_code_mapping: {NO_ORDER: The order is missing}
          blocks: [{block_type: goto_url, label: open, url: example.com}]
    """
    for steps, text in _shared_templates(workflow):
        readers = [block for block in workflow.blocks if _renders(block, steps)][:_MOST_TRIED]
        if readers and (fault := _fault(workflow, text, readers, has_loop_variables=steps[0] == _CODES)):
            yield Finding(workflow.definition, steps, f"{workflow.definition.name_of(steps)} {fault}")


def _shared_templates(workflow: Analysis) -> list[tuple[Path, str]]:
    codes = workflow.definition.data.get(_CODES)
    found: list[tuple[Path, object]] = [((_PROMPT,), workflow.definition.data.get(_PROMPT))]
    if isinstance(codes, dict):
        found += [((_CODES, code), text) for code, description in codes.items() for text in (code, description)]
    return [(steps, text) for steps, text in found if isinstance(text, str) and templates.has_template(text)]


def _renders(block: Block, steps: Path) -> bool:
    """Return whether a block renders the workflow's template at this path, and neither ignores nor replaces it."""
    demands = BLOCKS[block.type].demands if block.type else ()
    if not any(isinstance(one, Renders) and one.is_inherited and steps[0] in one.fields for one in demands):
        return False
    if steps[0] == _PROMPT:
        return not block.flag("ignore_workflow_system_prompt")
    own = block.data.get(_CODES) if _CODES in block.shape.fields else None
    return not (isinstance(own, dict) and steps[1] in own)


def _fault(workflow: Analysis, text: str, readers: list[Block], *, has_loop_variables: bool) -> str:
    if error := templates.syntax_error(text):
        return f"is not a valid template, so {readers[0]} fails: {error}"
    for name in dict.fromkeys(reference.name for reference in templates.references(text)):
        producer = workflow.producer_of(name)
        if name in LOOP_VARIABLES:
            lacking = [block for block in readers if not (has_loop_variables and block.loops)]
            why, hint = "which only the blocks of a loop have", "; move that part into a block of the loop"
        elif producer:
            lacking = [b for b in readers if b is producer or workflow.timing(producer, b) is Timing.NEVER]
            why, hint = "which has no value at first", "; move that part into a later block"
        else:
            lacking = [] if workflow.defines(name) else readers
            why = "which is not defined"
            hint = advice(workflow.nearest(name, workflow.by_key)) or "; declare it under parameters"
        effect = effect_of_missing(text, name) if lacking else Effect.NONE
        if effect is Effect.FAILS:
            return f"uses {quote(name)}, {why}, so {lacking[0]} fails{hint}"
        if effect is Effect.EMPTY and lacking == readers and not producer:
            return f"uses {quote(name)}, {why}, so it renders as empty{hint}"
    return ""
