"""Finds what makes Skyvern fail a code block before it runs any of its Python."""

import ast
import re
from collections.abc import Iterator

from ...wording import quote
from .given_names import MODULES, REFUSED_ATTRIBUTES
from .syntax import is_rendered

GIVEN_MODULES = f"{', '.join([*MODULES][:-1])} and {[*MODULES][-1]}"
SUSPECT = re.compile(rf"import|__|ErrorCode|\bclass\b|\bcase\b|\.[\s\\]*(?:{REFUSED_ATTRIBUTES.pattern})\b")
"""Code in which this finds nothing has no refusal."""

_ONE_FORM = 'Skyvern takes only `raise ErrorCode("CODE", reason)`, with the code written out and no keywords'


def refusals(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """Yield each reason to refuse the code, as words that follow "the code", with its line."""
    raised: set[ast.expr | None] = set()
    for node in ast.walk(tree):  # It gives a `raise` before the call in it.
        if isinstance(node, ast.Raise):
            raised.add(node.exc)
        if fault := _unsafe(node) or _misused_error_code(node, is_raised=node in raised):
            yield fault, getattr(node, "lineno", 1)


def _unsafe(node: ast.AST) -> str:
    match node:
        case ast.Import(names=[ast.alias(name=module), *_]) | ast.ImportFrom(module=module):
            return (
                f"imports {quote(module or '.')}, but Skyvern allows no import; {GIVEN_MODULES} are already available"
            )
        case ast.Attribute(attr=name) if REFUSED_ATTRIBUTES.fullmatch(name):
            hint = "; use an f-string" if name == "format" else ""
            return f"uses the attribute {quote(name)}, which Skyvern refuses{hint}"
        case ast.Name(id=name) if name.startswith("__"):
            return f"uses the name {quote(name)}, but Skyvern refuses names that start with two underscores"
        case ast.ClassDef(keywords=[_, *_]):
            return "gives a class a metaclass or another keyword, which Skyvern refuses"
        case ast.MatchClass(patterns=[_, *_]):
            return "has a class pattern with a positional part, which Skyvern refuses; write `case str() as text`"
        case ast.MatchClass(kwd_attrs=names) if refused := next(filter(REFUSED_ATTRIBUTES.fullmatch, names), ""):
            return f"uses the attribute {quote(refused)}, which Skyvern refuses"
    return ""


def _misused_error_code(node: ast.AST, *, is_raised: bool) -> str:
    match node:
        case ast.Call(ast.Name("ErrorCode"), [ast.Constant(str()), _], []) if is_raised:
            pass
        case ast.Call(ast.Name("ErrorCode"), [ast.Name(code), _], []) if is_raised and is_rendered(code):
            pass
        case ast.Call(ast.Name("ErrorCode")) | ast.Raise(ast.Name("ErrorCode")):
            return f"makes an ErrorCode in a way that is refused: {_ONE_FORM}"
        case (
            ast.Name("ErrorCode", ast.Store())
            | ast.Assign(value=ast.Name("ErrorCode"))
            | ast.ClassDef("ErrorCode")
            | ast.FunctionDef("ErrorCode")
        ):
            return f"defines or renames ErrorCode, which is already there: {_ONE_FORM}"
    return ""
