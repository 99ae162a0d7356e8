"""Rewrites the code blocks of a test's scratch copy, so that they record the pages that they see.

Text is only inserted, since code may hold templates that Skyvern has yet to render. `page.click("a")` becomes
`copilot_recorder.watch(page, "click")("a")`, inside an `async with` that sends the pages when the block ends.
The added names are global, because a block that returns nothing has its local variables as its output.
"""

import ast
import functools
import itertools
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator
from importlib.resources import files

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.capture.messages import LAST_TRY_MS
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow import Source
from workflow_copilot.workflow.model.code import syntax
from workflow_copilot.workflow.model.code.faults import Inputs
from workflow_copilot.workflow.model.code.given_names import BROWSER_NAMES, KEPT_NAMES
from workflow_copilot.workflow.model.last_page import CARRIER, is_keeper
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.model.templates import TAG

_ON_ELEMENTS = (
    *("click", "dblclick", "tap", "hover", "fill", "clear", "type", "press_sequentially", "press", "select_option"),
    *("check", "uncheck", "set_checked", "set_input_files", "dispatch_event", "drag_to", "drag_and_drop"),
)
_METHODS = (
    *_ON_ELEMENTS,
    *("goto", "go_back", "go_forward", "reload", "set_content", "close", "insert_text", "down", "up", "move", "wheel"),
    *("evaluate", "evaluate_all", "evaluate_handle", "eval_on_selector", "eval_on_selector_all", "select_text"),
    *("add_script_tag", "add_style_tag", "add_init_script", "route", "add_cookies", "clear_cookies", "new_cdp_session"),
    *("fetch", "post", "put", "patch", "delete", "set_viewport_size", "set_extra_http_headers", "add_locator_handler"),
    *("magic_link", "set_files", "emulate_media", "on", "once"),
)
_HELPERS = (
    *("click_and_claim_download", "attach_authorized_file", "solve_captcha"),
    *("open_page", "clear_browser_data", "set_dialog_policy"),
)
_NAME = "copilot_recorder"
_SYNTAX_ERROR = re.compile(r"Failed to execute code block\. Reason: (?:Syntax|Indentation|Tab)Error: ")
_RAW = re.compile(r"\{%[-+]?\s*(?:end)?raw\s*[-+]?%\}")
_LINE = re.compile(r"(?<=\bline )\d{1,9}")


def add_recorders(document: Json) -> list[str]:
    """Give each block of page code a recorder, where that is safe, in place. Returns those blocks' labels."""
    workflow, labels = Workflow(Source(""), document), []
    for block in workflow.blocks:
        if block.type != "code" or is_keeper(block) or BROWSER_NAMES.isdisjoint(syntax.words(block.text("code"))):
            continue
        if code := recording(block.text("code"), _secrets(workflow, block), Inputs.of(workflow, block).keys):
            block.data["code"] = code
            labels.append(block.label)
    return labels


def restore_line_numbers(run: Run, labels: Collection[str]) -> None:
    """Make the failures of these blocks count the lines of their own code. Only a syntax error names a line."""
    added = _header()[0].count("\n") + 4
    for block in run.blocks:
        if block.label in labels and _SYNTAX_ERROR.match(reason := block.failure_reason):
            block.failure_reason = _LINE.sub(lambda line: str(max(int(line[0]) - added, 1)), reason)
            run.error = run.error.replace(reason, block.failure_reason)


def recording(code: str, secrets: list[str], keys: tuple[str, ...]) -> str | None:
    """Return the code with a recorder, or None if that might change what it does.

    `secrets` are the expressions that give stored secrets, and `keys` are the block's parameters.
    """
    code = textwrap.dedent(code)
    header, needed = _header()
    if "\r" in code or "-%}" in code or _NAME in code or not (needed - KEPT_NAMES).isdisjoint(keys):
        return None
    tags = list(TAG.finditer(syntax.without_comments(code)))
    plain = _without_tags(code, tags)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(plain)
        changes = sorted(_changes(tree, plain, tags))  # At one position, a line's indent sorts first.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    pieces, position = [], 0
    for start, end, text in changes:
        pieces += [code[position:start], text]
        position = end
    readers = ", ".join(f'("__stored({secret})__", lambda: {secret})' for secret in secrets)
    return f"{header}\n{_NAME} = {_NAME}([{readers}])\nasync with {_NAME}:\n pass\n{''.join(pieces)}{code[position:]}"


@functools.cache
def _header() -> tuple[str, frozenset[str]]:
    """Return the function that makes a recorder, and the names that it needs from Skyvern."""
    constants = {"CARRIER": CARRIER, "LAST_TRY_MS": LAST_TRY_MS, "ON_ELEMENTS": _ON_ELEMENTS}
    constants["SNAPSHOT"] = re.sub(r"(?m)^\s*//.*\n", "", files(__package__).joinpath("snapshot.js").read_text("utf-8"))
    methods = ", ".join(f"{name}=lambda it: it.{name}" for name in _METHODS)  # Skyvern withholds `getattr`.
    lines = [*(f"{name} = {value!r}" for name, value in constants.items()), f"METHODS = dict({methods})"]
    lines += ["secrets = dict(secrets)", files(__package__).joinpath("recorder.code").read_text("utf-8")]
    body = "\n".join(lines)
    needed = frozenset(syntax.free_names(ast.parse(body)))
    # The block's own variables, such as `html`, must not hide these.
    body = textwrap.indent(f"global {', '.join(sorted(needed))}\n{body}", "    ")
    return f"global {_NAME}\ndef {_NAME}(secrets):\n{body}", needed


def _secrets(workflow: Workflow, block: Block) -> list[str]:
    """List the expressions by which a block's code can read a secret that Skyvern stores."""
    inputs, named = Inputs.of(workflow, block), sorted(set(re.findall(r"\b[A-Za-z]\w*", block.text("code"))))
    found = [f"{key}.{name}" for key, kind in inputs.credentials for name in named if name in kind.fields]
    for key in inputs.keys:
        if key in workflow.by_key and workflow.by_key[key].text("parameter_type") in ("aws_secret", "azure_secret"):
            found.append(key)
    return [secret for secret in found if secret.partition(".")[0].isidentifier()]


def _without_tags(code: str, tags: list[re.Match[str]]) -> str:
    """Replace each Jinja tag by a name or by spaces, of the same length, so that Python can parse the code."""
    pieces, position = [], 0
    for tag in tags:
        filling = ("_" if tag.lastgroup == "expression" else " ") * len(tag[0])
        if _RAW.match(tag[0]):
            filling = _RAW.sub(lambda mark: " " * len(mark[0]), tag[0])
        pieces += [code[position : tag.start()], filling]
        position = tag.end()
    return "".join(pieces) + code[position:]


def _changes(tree: ast.Module, plain: str, tags: list[re.Match[str]]) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the new text of each change. Raises ValueError if one would not be safe."""
    lines = plain.split("\n")
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    statements = [tag.start() for tag in tags if tag.lastgroup != "expression"]

    def span(node: ast.expr) -> tuple[int, int]:
        places = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        start, end = (starts[line - 1] + len(lines[line - 1].encode()[:column].decode()) for line, column in places)
        return start, end

    own_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - syntax.free_names(tree)
    inside_strings: set[int] = set()
    pending: list[ast.AST] = [tree]
    while pending:
        match node := pending.pop():
            case ast.Expr(ast.Name(name)) if not name.strip("_"):
                raise ValueError("a template renders statements, which would need indenting")
            case ast.Constant() | ast.JoinedStr():
                # Python 3.11 does not say where the parts of an f-string are.
                if any(isinstance(one, ast.Attribute) and one.attr in _METHODS for one in ast.walk(node)):
                    raise ValueError("an f-string may act on the page")
                inside_strings.update(range(node.lineno, node.end_lineno or 0))
                continue
            case ast.Attribute(receiver, name, ast.Load()) if name in _METHODS:
                start, end = span(node)
                if any(start <= position <= end for position in statements):
                    raise ValueError("a template decides what is called")
                yield start, start, f"{_NAME}.watch("
                # The receiver may end in brackets, and the dot may be on a later line.
                after = span(receiver)[1]
                dot = after + syntax.without_comments(plain[after:end]).rindex(".")
                yield dot, dot + 1, ", "
                yield end - len(name), end, f'"{name}")'
            case ast.Call(ast.Name(name) as helper) if name in _HELPERS and name not in own_names:
                yield *span(helper), f'{_NAME}.watch_helper({name}, "{name}")'
        pending += ast.iter_child_nodes(node)
    yield from ((start, start, " ") for line, start in enumerate(starts[:-1]) if line not in inside_strings)
