"""Reads the Python of a code block without running it."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..templates import TAG, has_template

_STRING = "|".join(rf"{q}{{3}}(?:[^\\]|\\.)*?(?:{q}{{3}}|\\?\Z)|{q}(?>(?:[^{q}\\\n]++|\\.)*){q}?" for q in "'\"")
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|\{{#.*?(?:#\}}|\Z)|(?P<comment>#[^\n]*)", re.DOTALL)
_WORD = re.compile(r"(?<![\w.'\"])\w+")
_TOKEN = re.compile(
    rf"(?P<prefix>\b[a-zA-Z]{{1,2}})?(?P<string>{_STRING})|#[^\n]*|(?:\.\s*+|\d)\w*+"
    r"|(?P<name>\w++)(?P<assigned>(?=\s*+=(?!=)))?|(?P<open>\()|(?P<close>\))",
    re.DOTALL,
)
# In a syntax tree, one of these stands for what a `{{ }}` renders.
_RENDERED_NAME = "rendered_by_jinja"
_RENDERED_NUMBER = "7310942865"
RENDERED = re.compile(f"{_RENDERED_NAME}|{_RENDERED_NUMBER}")


class SyntaxFault(NamedTuple):
    message: str
    line: int


def without_comments(code: str) -> str:
    """Replace the code's comments with spaces, which keeps offsets. Skyvern does not render templates in comments."""
    if "#" not in code:
        return code
    return _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match["comment"] else match[0], code)


def parse(code: str) -> ast.Module | SyntaxFault | None:
    """Return the code's syntax tree or its syntax error, or None if that depends on what its templates render."""
    if not has_template(code):
        return _parse(code)
    code = without_comments(code)
    # What a template renders is unknown: code is at fault only if neither a name nor a number makes it parse.
    result = _parse(_with_tags_replaced(code, _RENDERED_NAME))
    if isinstance(result, SyntaxFault):
        with_numbers = _parse(_with_tags_replaced(code, _RENDERED_NUMBER))
        return with_numbers if isinstance(with_numbers, ast.Module) else None if "{%" in code else result
    return result


def is_rendered(value: object) -> bool:
    """Return whether a name or constant in a tree from `parse` holds what a template renders, and so is unknown."""
    if isinstance(value, int) and value.bit_length() > 1000:  # Python refuses to write a very long number.
        return False
    return bool(RENDERED.search(str(value)))


def written_text(node: ast.AST | None) -> str | None:
    """Return the value of a node that is a string with no template in it, or None."""
    value = node.value if isinstance(node, ast.Constant) else None
    return value if isinstance(value, str) and not is_rendered(value) else None


def _with_tags_replaced(code: str, placeholder: str) -> str:
    """Replace each Jinja tag. Every line keeps its number."""

    def fill(tag: re.Match[str]) -> str:
        lines = tag[0].count("\n")
        return placeholder + "\\\n" * lines if tag.lastgroup == "expression" else "\n" * lines

    return TAG.sub(fill, code)


def _parse(code: str) -> ast.Module | SyntaxFault:
    if code[:1].isspace():
        code = textwrap.dedent(code)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            if any(word in code for word in ("break", "continue", "yield", "global", "nonlocal", "def ", "lambda")):
                # Only the compiler sees the faults that come with these. Skyvern runs the code as a coroutine's body.
                wrapper = ast.parse("async def block(): return {}")
                wrapper.body[0].body[:0] = tree.body  # type: ignore[attr-defined]
                compile(wrapper, "<code block>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return SyntaxFault(re.sub(r" \(detected at line \d+\)| on line \d+", "", error.msg), error.lineno or 1)
    except (ValueError, RecursionError, MemoryError):
        return SyntaxFault("it is nested too deeply, or holds a character that Python refuses", 1)
    return tree


@lru_cache(256)
def normal_form(code: str, renames: tuple[tuple[str, str], ...] = ()) -> str:
    """Return the code without comments or formatting, and with variables renamed. Invalid code is returned as it is."""
    tree, names = _parse(code), dict(renames)
    if isinstance(tree, SyntaxFault):
        return code
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    try:
        return ast.unparse(tree)
    except (RecursionError, ValueError):
        return code


def variables(code: str) -> Iterator[tuple[str, int]]:
    """Yield each variable name with its offset, including those in f-strings. The code need not be valid Python."""
    if has_template(code):
        code = TAG.sub(lambda tag: " " * len(tag[0]), without_comments(code))
    return _variables(code, 0, len(code))


def _variables(code: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    depth = 0
    for token in _TOKEN.finditer(code, start, end):
        depth += bool(token["open"]) - bool(token["close"])
        if token["name"] and not (depth > 0 and token["assigned"] is not None):
            yield token["name"], token.start()
        elif "f" in (token["prefix"] or "").lower():
            for field in re.compile(r"\{([^{}]*?)(?:![rsa])?(?::[^{}\[\]()]*)?\}").finditer(
                code, *token.span("string")
            ):
                yield from _variables(code, *field.span(1))


def words(code: str) -> set[str]:
    """Return every word that could be a variable. This needs no parsing, so it is cheap."""
    return set(_WORD.findall(code))


def free_names(tree: ast.Module) -> set[str]:
    """Return the names that the code reads but never assigns."""
    read: set[str] = set()
    bound: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(name := getattr(node, "name", None), str):
            bound.add(name)
    return read - bound
