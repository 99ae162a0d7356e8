"""Puts code before a stretch of model-driven blocks, which then run only if the code fails.

    code -> conditional -+-> the old blocks -+-> join
                         +-------------------+

If the last old block extracts data, a join takes over its label, and passes on the data of whichever ran. So later
blocks, and the receiver of a webhook, need no change.
"""

from typing import Any

from ..model.blocks import BROWSER_TYPES
from ..model.parts import NEXT, Block
from ..model.references import rename_links
from ..wording import quote
from .batch import Batch
from .blocks import add_block
from .operations import AddBlock, InvalidEdit, TryCodeFirst

_JOIN = """\
# Passes on the data of whichever ran.
return {{"extracted_information": json.loads({{{{ ({choice}).extracted_information | tojson | tojson }}}})}}
"""


def try_code_first(batch: Batch, edit: TryCodeFirst) -> None:
    linker, first = batch.linker, batch.index.find(edit.first)
    if linker.is_finally(first):
        raise InvalidEdit(f"{first} is the finally block, which cannot be on a branch")
    linker.start_linking(first.scope)
    last = _last_of_stretch(batch, first, batch.index.find(edit.last or edit.first))
    if not first.text("url"):
        raise InvalidEdit(f"{first} has no url, so it would begin on whatever page the code failed on; set one first")
    if edit.block.get("block_type", "code") != "code" or NEXT in edit.block:
        raise InvalidEdit("the block must be a code block, with no next_block_label")
    code = edit.block.get("label")
    batch.check_new_name(code, "label")
    batch.check_new_name(decision := f"{code}_worked", "label")

    following = linker.graph(last.scope).target.get(last)
    meeting = following.label if following else None
    if last.text("data_extraction_goal") or last.type == "task_v2":
        meeting = _add_join(batch, last, f"{code}_output", decision)
    elif meeting:
        linker.point(last, meeting)
    written = {"block_type": "code", **edit.block, "continue_on_failure": True}
    add_block(batch, AddBlock(block=written, before=first.label))
    # Code that fails leaves no output, null or a failure_reason, by how and where it fails.
    worked = f"{{{{ {code}_output is mapping and {code}_output.failure_reason is not defined }}}}"
    branches = [{"criteria": {"expression": worked}, NEXT: meeting}, {"is_default": True, NEXT: first.label}]
    data: dict[str, Any] = {"block_type": "conditional", "label": decision, **({NEXT: meeting} if meeting else {})}
    conditional = Block(
        data | {"branch_conditions": branches}, first.scope, first.scope.owner, (), batch.workflow.source
    )
    linker.insert([conditional], linker.before(first), [])
    batch.index.add([conditional])
    linker.known_ends.clear()


def _last_of_stretch(batch: Batch, first: Block, last: Block) -> Block:
    """Return `last`, or raise InvalidEdit unless the run goes straight to it from `first`, through the browser."""
    block: Block | None = first
    seen = set()
    while block and block not in seen:
        seen.add(block)
        if block.type not in BROWSER_TYPES and block.type != "wait":
            raise InvalidEdit(f"{block} is no browser block, so code cannot stand in for it; end the stretch before it")
        if block is not first and len(batch.index.links_to(block.scope, block.label)) > 1:
            raise InvalidEdit(f"other blocks lead to {block} too; end the stretch before it")
        if block is last:
            return last
        block = batch.linker.next_of(block)
    raise InvalidEdit(f"{quote(last.label)} does not follow {quote(first.label)} in the same list of blocks")


def _add_join(batch: Batch, last: Block, result: str, decision: str) -> str:
    """Give a block's label to a new one after it, and return that label. Templates then read the new block."""
    label = last.label
    batch.check_new_name(renamed := f"{label}_by_model", "label")
    linking = [link.block for link in batch.index.links_to(last.scope, label) if link.block]
    batch.index.remove([last])
    last.label = last.data["label"] = renamed
    batch.index.add([last])
    rename_links(batch.workflow, linking, {label: renamed})
    for block in linking:
        batch.index.changed(block)
    code = _JOIN.format(choice=f"{result} if {decision}_output.branch_index == 0 else {renamed}_output")
    add_block(batch, AddBlock(block={"block_type": "code", "label": label, "code": code}, after=renamed))
    return label
