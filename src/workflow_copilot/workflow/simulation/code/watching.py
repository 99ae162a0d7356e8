"""Lets code run on inputs that are known only in part, such as an answer without its headers.

Each unknown part goes in as a token. The code is rewritten to report any token that it takes out, and any list or
mapping with one inside that it hands to something which may look all through it.
"""

import ast

from .fitting import call

_SHALLOW = frozenset(
    {"len", "list", "tuple", "dict", "bool", "isinstance", "enumerate", "zip", "reversed", "iter", "next", "print"}
    | {"get", "append", "extend", "insert", "update", "setdefault"}
)
"""Functions and methods that leave the items of their arguments unread."""


class Watcher(ast.NodeTransformer):
    def __init__(self, free: set[str], tree: ast.Module) -> None:
        self.free = free
        own = {node.name for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))}
        self.shallow = _SHALLOW | own

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return call("__known", node) if isinstance(node.ctx, ast.Load) and node.id not in self.free else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return call("__known", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Subscript(slice=ast.Constant("output_parameter")) as parameter, "key", ast.Load()):
                parameter.value = self.visit(parameter.value)
                return call("__key_of", parameter)
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        if any(isinstance(part, ast.Call) for part in ast.walk(target)):  # It must not be worked out twice.
            return [self.generic_visit(node)]
        return [ast.Expr(self.visit(target)), self.generic_visit(node)]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        has_key = any(keyword.arg == "key" and isinstance(keyword.value, ast.Lambda) for keyword in node.keywords)
        self.generic_visit(node)
        if name not in self.shallow and not has_key:
            node.args = [_wholly_known(argument) for argument in node.args]
        if name in ("index", "count", "remove", "sort") and isinstance(node.func, ast.Attribute) and not has_key:
            node.func.value = _wholly_known(node.func.value)
        return call("__known", node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node.ops:
            case [ast.In() | ast.NotIn()]:
                node.left, node.comparators = _wholly_known(node.left), [call("__searched", node.comparators[0])]
            case [ast.Is() | ast.IsNot()]:
                pass
            case _:
                node.left, *node.comparators = map(_wholly_known, [node.left, *node.comparators])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod):
            node.right = _wholly_known(node.right)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = _wholly_known(node.value)
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = _wholly_known(node.subject)
        return node

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        return node  # A pattern takes a name, and no call.


def _wholly_known(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred):
        return ast.Starred(_wholly_known(node.value), ast.Load())
    return node if isinstance(node, (ast.Constant, ast.GeneratorExp)) else call("__wholly_known", node)
