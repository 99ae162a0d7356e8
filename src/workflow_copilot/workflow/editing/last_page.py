"""Applies the edit that makes a workflow keep the page on which a run ends."""

from itertools import count

from ..model.blocks.browser_state import left_by
from ..model.blocks.row import Browser
from ..model.last_page import LABEL, is_keeper, keeper_code
from .batch import Batch
from .blocks import add_block, move_block
from .operations import AddBlock, InvalidEdit, KeepLastPage, MoveBlock, SetSetting, UnsetSetting
from .settings import set_setting, unset_setting


def keep_last_page(batch: Batch, _: KeepLastPage) -> None:
    workflow = batch.workflow
    blocks = workflow.top.walk()
    old = batch.index.in_scope(workflow.top, workflow.finally_label)
    if old and any(map(is_keeper, old.walk())):
        return
    if not any(Browser.PAGE in left_by(block) for block in blocks):
        raise InvalidEdit("no block uses a page, so there is none to keep, and each run would start a browser for it")
    if old and old.type == "human_interaction":
        raise InvalidEdit(f"the finally {old} would have to move into a loop, where Skyvern gives it no session")

    # Without the flag, a browser that has crashed would fail a good run.
    keeper = {"block_type": "code", "label": _free_label(batch, LABEL), "continue_on_failure": True}
    final = keeper = keeper | {"code": keeper_code()}
    if old:
        # A workflow has one finally block, so a loop of one pass holds both. The old one may sign out, so it is last.
        loop = {"block_type": "for_loop", "label": _free_label(batch, "finish"), "loop_variable_reference": "{{ [1] }}"}
        final = loop | {"loop_blocks": [keeper]}
        unset_setting(batch, UnsetSetting(field="finally_block_label"))
    label = str(final["label"])
    set_setting(batch, SetSetting(field="finally_block_label", value=label))
    add_block(batch, AddBlock(block=final))
    if old:
        move_block(batch, MoveBlock(label=old.label, parent=label))


def _free_label(batch: Batch, wanted: str) -> str:
    labels = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
    taken = batch.workflow.by_key
    return next(one for one in labels if not (batch.index.labelled(one) or one in taken or f"{one}_output" in taken))
