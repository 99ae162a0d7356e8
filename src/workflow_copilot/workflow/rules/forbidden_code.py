import ast
import re
from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..wording import quote
from .python_syntax import code_line

# The sandbox goes by an attribute's name, whatever it is taken from.
_REFUSED_ATTRIBUTES = re.compile(
    r"_\w*|v?format(?:_map)?|get_field|get_type_hints|std(?:in|out|err)|[gs]etattr|delattr|globals|locals|vars|eval|mro"
    r"|modules|builtins|codecs|listdir|makedirs|rmdir|system|[pP]open|check_(?:call|output)|fork(?:pty)?|fexecve"
    r"|exec(?:[lv]p?e?)?|spawn(?:[lv]p?e?)?|posix_spawnp?|(?:create_)?subprocess_(?:exec|shell)|(?:dict|file)Config"
    r"|(?:open|create)_connection|(?:start|create)_server|f_(?:globals|locals|builtins|code)"
    r"|co_(?:code|consts|names|varnames)|(?:gi|cr)_(?:frame|code)|tb_(?:frame|next)"
)
_SUSPECT = re.compile(rf"import|__|\.[\s\\]*(?:{_REFUSED_ATTRIBUTES.pattern})\b")
_MOST_FINDINGS = 20


@rule("forbidden-code", Severity.ERROR)
def forbidden_code(workflow: Analysis) -> Iterator[Finding]:
    """A code block imports, or uses a name or attribute that Skyvern's sandbox refuses."""
    for block, tree in workflow.code.items():
        if isinstance(tree, ast.Module) and _SUSPECT.search(block.text("code")):
            faults = {fault: getattr(node, "lineno", 1) for node in ast.walk(tree) if (fault := _fault(node))}
            for fault, line in list(faults.items())[:_MOST_FINDINGS]:
                yield Finding(
                    block, ("code",), f"the code of {block} {fault}", offsets=code_line(workflow, block, line)
                )


def _fault(node: ast.AST) -> str:
    match node:
        case ast.Import(names=[ast.alias(name=module), *_]) | ast.ImportFrom(module=module):
            return f"imports {quote(module or '.')}, and Skyvern allows no import; the run fails there"
        case ast.Attribute(attr=name) if _REFUSED_ATTRIBUTES.fullmatch(name):
            hint = "; use an f-string" if name == "format" else ""
            return f"uses the attribute {quote(name)}, which Skyvern refuses{hint}"
        case ast.Name(id=name) if name.startswith("__"):
            return f"uses the name {quote(name)}, which Skyvern refuses"
    return ""
