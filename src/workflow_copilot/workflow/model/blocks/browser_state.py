"""Says what a workflow's settings, and each block that acts, may leave in the browser for later blocks."""

from ..code import syntax
from ..loops import REFERENCE
from ..parts import Block, Workflow
from ..paths import is_plain
from ..templates import is_one_expression
from .row import Browser

A_TASK = Browser.WINDOW | Browser.TASK
A_PAGE = Browser.WINDOW | Browser.PAGE

_TASKS = ("task", "navigation", "action", "extraction", "login", "file_download", "goto_url")
_LEFT_BY_TYPE = {
    **dict.fromkeys([*_TASKS, ""], A_TASK | A_PAGE),  # A block of no known type may be any.
    "task_v2": A_PAGE,
    "print_page": Browser.WINDOW,
}


def of_settings(workflow: Workflow) -> Browser:
    """Return what the browser may begin with, because the workflow keeps a profile, or keeps or needs a session."""
    get, state = workflow.root.get, Browser.NOTHING
    if get("browser_profile_id") or get("persist_browser_session"):
        state |= Browser.PROFILE
    if get("reuse_browser_session"):
        state |= Browser.SESSION | A_PAGE
    if gets_a_session(workflow):
        state |= Browser.SESSION
    return state


def gets_a_session(workflow: Workflow) -> bool:
    """Return whether Skyvern makes a session for each run, to keep the browser while a person decides."""
    is_asking = any(block.type == "human_interaction" for block in workflow.top.blocks)
    return is_asking and not workflow.root.get("browser_profile_id")


def left_by(block: Block) -> Browser:
    """Return what the browser may have once a block has acted. A validation needs a task and a page, and adds none."""
    match block.type:
        case "code":
            # Skyvern starts the browser and makes a task for any code.
            names = syntax.words(block.text("code"))
            return A_TASK | A_PAGE if "page" in names or "open_page" in names else A_TASK
        case "for_loop":
            # A model finds a list, or judges a condition, in a task of its own.
            reference = block.text(REFERENCE)
            if reference and "{" not in reference and not is_plain(reference):
                return A_TASK
        case "conditional" | "while_loop":
            for part in block.children():
                expression = part.text("expression")
                if expression and (part.text("criteria_type") == "prompt" or not is_one_expression(expression)):
                    return A_TASK
        case "workflow_trigger" if block.flag("use_parent_browser_session"):
            return A_PAGE
    return _LEFT_BY_TYPE.get(block.type, Browser.NOTHING)
