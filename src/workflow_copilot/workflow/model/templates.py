"""Reads Jinja templates without running them: whether they parse, and which names they use.

Jinja itself decides what is valid. Its tree has no offsets, which renaming needs, and a broken template has no tree, so
references are found by scanning tokens. Jinja is imported only when needed: most templates only print a path, such as
`{{ a.b }}`, and the scanner alone handles those.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..wording import advice, escaped, nearest, quote

if TYPE_CHECKING:
    from jinja2 import Environment, nodes

_MAX_DEPTH = 100
_SHORT_CHARACTERS = 400
KEYWORDS = frozenset(
    ["and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None", "recursive"]
)

_STRING = r"""(?:'(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)")"""
_INSIDE = rf"""(?>(?:[^'"{{}}%]++|{_STRING}|%(?!\}})|\{{(?>(?:[^'"{{}}]++|{_STRING}|\{{[^{{}}]*+\}})*)\}})*)"""
# An unclosed tag runs to the end of the text, which also keeps the search linear.
TAG = re.compile(
    rf"\{{(?:%[-+]?\s*raw\s*[-+]?%\}}.*?(?:\{{%[-+]?\s*endraw\s*[-+]?%\}}|\Z)|\#.*?(?:\#\}}|\Z)"
    rf"|\{{(?P<expression>{_INSIDE}(?=\}}\}})|.*?)(?:\}}\}}|\Z)|%(?P<statement>{_INSIDE}(?=%\}})|.*?)(?:%\}}|\Z))",
    re.DOTALL,
)
_NAME = r"[^\W\d]\w*+"
_STEP = r"""\.(\w++)|\[(?:(-?\d{1,9})|'([^'\\]*+)'|"([^"\\]*+)")\]"""
_STEPS = re.compile(_STEP)
_TOKEN = re.compile(
    rf"{_STRING}|(?:[.|]\s*+|\bis\s++(?:not\s++)?|\d)\w*+|(?P<name>{_NAME})(?P<steps>(?>(?:{_STEP})*))(?P<keyword>\s*+=(?!=))?",
    re.DOTALL,
)
PATH_TAG = re.compile(
    rf"\{{\{{ *+(?!(?:{'|'.join(sorted(KEYWORDS))})\b)([A-Za-z_]\w*+)((?>(?:\.[A-Za-z_]\w*+)*))"
    r" *+(?:\| *+(?P<filter>json|tojson|urlencode|length) *+)?\}\}",
    re.ASCII,
)
_GUARD = re.compile(r"\s*(?:\|\s*d(?:efault)?\b|is\s+(?:not\s+)?(?:un)?defined\b|(?:or|and|else)\b|-?%?$)")
_STATEMENT = re.compile(r"[-+]?\s*(\w*)")
_BINDING = {
    "for": re.compile(r".*?(?=\bin\b)", re.DOTALL),
    "set": re.compile(r"[^=|]*"),
    "macro": re.compile(r".*", re.DOTALL),
}


class Reference(NamedTuple):
    """One use, in a template, of a name that the template does not define itself."""

    name: str
    steps: tuple[str | int, ...]
    """The fields and items taken from the name, as far as they are constant."""
    start: int
    guarded: bool
    """Whether the template allows for the name being undefined, with a test or a default."""


class Parsed(NamedTuple):
    """A template as Jinja parsed it. The checks and the simulator share the tree, so never modify it."""

    tree: "nodes.Template"
    all_nodes: list[Any]
    """Every node below the root, each before its children."""
    depth: int


def has_template(text: str) -> bool:
    return "{" in text and ("{{" in text or "{%" in text or "{#" in text)


def is_one_expression(text: str) -> bool:
    """Return whether a text is a single `{{ ... }}`. Skyvern has an LLM judge any other branch condition."""
    text = text.strip()
    return text.startswith("{{") and text.endswith("}}") and text.count("{{") == 1


def references(text: str) -> list[Reference]:
    """Return the references in a template, which need not be valid."""
    if paths := _only_paths(text):
        return [Reference(tag[1], tuple(tag[2].split(".")[1:]), tag.start(1), False) for tag in paths]
    found: list[Reference] = []
    scopes: list[set[str]] = [set()]
    guarded: set[str] = set()
    for tag in TAG.finditer(text):
        if tag.lastgroup is None:
            continue
        start, end = tag.span(tag.lastgroup)
        word, bound = "", set[str]()
        if tag.lastgroup == "statement" and (statement := _STATEMENT.match(text, start, end)):
            word, start = statement[1], statement.end()
            if word in _BINDING and (names := _BINDING[word].match(text, start, end)):
                bound, start = set(re.findall(_NAME, names[0])), names.end()
            elif word in ("filter", "block", "endblock", "call", "import", "from"):
                continue
        first = len(found)
        for token in _TOKEN.finditer(text, start, end):
            name = token["name"]
            if name is None or name in KEYWORDS or name in scopes[-1]:
                continue
            if token["keyword"]:
                bound.update([name] if word == "with" else [])
                continue
            found.append(Reference(name, _steps(token["steps"]) if token["steps"] else (), token.start(), False))
            guard = None if token["steps"] else _GUARD.match(text, token.end(), end)
            is_test = word in ("if", "elif") or text.endswith(" if ", 0, token.start())
            if guard and (is_test or guard[0].strip(" -%")):
                guarded.add(name)
        if word in ("for", "macro", "with"):
            scopes[-1].update(re.findall(_NAME, tag[0])[1:2] if word == "macro" else [])
            scopes.append(
                scopes[-1] | bound | {"loop", "caller", "varargs", "kwargs"} if len(scopes) < 50 else scopes[-1]
            )
            # The condition of a `for` already sees its variables.
            condition = text.find(" if ", start, end)
            found[first:] = [r for r in found[first:] if not (0 <= condition < r.start and r.name in bound)]
        elif word in ("endfor", "endmacro", "endwith") and len(scopes) > 1:
            scopes.pop()
        elif bound:
            scopes[-1].update(bound)
    return [r._replace(guarded=True) if r.name in guarded else r for r in found] if guarded else found


def _only_paths(text: str) -> list[re.Match[str]]:
    """Return a text's tags if all are as simple as `{{ a.b }}` or `{{ a.b | json }}`, and otherwise an empty list."""
    tags = list(PATH_TAG.finditer(text))
    return tags if 2 * len(tags) == text.count("{") else []


def _steps(text: str) -> tuple[str | int, ...]:
    return tuple(
        int(index) if index else int(name) if name.isdecimal() and len(name) < 10 else name or single or double
        for name, index, single, double in _STEPS.findall(text)
    )


def syntax_error(text: str) -> str:
    """Return why Jinja refuses a template, or "" if it does not."""
    if _only_paths(text):
        return ""
    from jinja2 import TemplateSyntaxError, nodes

    environment = _environment()
    try:
        for node in parse_or_raise(text).all_nodes:
            if isinstance(node, (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
                return "it loads another template, and there are none"
            if isinstance(node, (nodes.Filter, nodes.Test)):
                is_filter = isinstance(node, nodes.Filter)
                kind, known = ("filter", environment.filters) if is_filter else ("test", environment.tests)
                if node.name not in known:
                    return f"there is no {kind} {quote(node.name)}{advice(nearest(node.name, sorted(known)))}"
    except TemplateSyntaxError as error:
        return escaped((error.message or "it cannot be parsed")[:200].rstrip("."))
    except (RecursionError, ValueError, SyntaxError):
        return "it is nested too deeply, or holds a number that cannot be read"
    return ""


def parse(text: str) -> Parsed | None:
    """Parse a template. Return None if it is invalid, or too deep to walk recursively, as a long `a + b + ...` is."""
    from jinja2 import TemplateSyntaxError

    try:
        parsed = parse_or_raise(text)
    except (TemplateSyntaxError, RecursionError, ValueError, SyntaxError):
        return None
    return parsed if parsed.depth <= _MAX_DEPTH else None


def parse_or_raise(text: str) -> Parsed:
    """Parse a template with Jinja, or take it from a cache of recent ones. Raise Jinja's error if it is invalid."""
    return (_parse_short if len(text) <= _SHORT_CHARACTERS else _parse_long)(text)


def _parse(text: str) -> Parsed:
    import jinja2.parser

    try:
        # `Environment.parse` would also walk the tree, to set an environment on each node that nothing here reads.
        tree = jinja2.nodes.Template(jinja2.parser.Parser(_environment(), text).subparse(), lineno=1)
    except jinja2.TemplateSyntaxError as error:
        error.translated = True  # As after `Environment.parse`, `str(error)` is then the message alone.
        raise
    found: list[Any] = []
    return Parsed(tree, found, _collect_nodes(tree, found))


# A tree can take 60 times the memory of its text, so only the last long one is kept.
_parse_short = lru_cache(512)(_parse)
_parse_long = lru_cache(1)(_parse)


def _collect_nodes(node: Any, found: list[Any]) -> int:
    """Append the nodes below `node` to `found`, and return the tree's depth. Jinja's `find_all` is slower."""
    depth = 0
    for name in node.fields:
        value = getattr(node, name, None)
        for child in value if type(value) is list else (value,):
            if hasattr(child, "fields"):
                found.append(child)
                depth = max(depth, _collect_nodes(child, found))
    return depth + 1


def only_expression(text: str) -> Any:
    """Return the expression's node if a template is one `{{ ... }}` and nothing else, and otherwise None."""
    parsed = parse(text)
    printed = getattr(parsed.tree.body[0], "nodes", []) if parsed and len(parsed.tree.body) == 1 else []
    return printed[0] if len(printed) == 1 else None


def is_only_written_out(text: str, name: str) -> bool:
    """Return whether a template uses a variable only as `{{ name }}`, if at all. An invalid template counts as one."""
    from jinja2 import nodes

    found = parsed.all_nodes if (parsed := parse(text)) else []
    written_out = {id(inner) for node in found if isinstance(node, nodes.Output) for inner in node.nodes}
    return all(id(node) in written_out for node in found if isinstance(node, nodes.Name) and node.name == name)


def is_global(name: str) -> bool:
    """Return whether Jinja gives this name to every template, as it does `range`."""
    return name in _environment().globals


@cache
def _environment() -> "Environment":
    from jinja2 import Environment

    environment = Environment()
    environment.filters["json"] = str  # Skyvern adds this filter. Nothing is rendered, so only its name matters.
    return environment
