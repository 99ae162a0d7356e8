"""Searches code for names and calls that do not fit Playwright's API."""

import ast
from collections.abc import Iterator

from ....wording import advice, either, nearest, quote
from ..given_names import HELPERS, REFUSED_ATTRIBUTES
from ..page.api import Member, members, python_spelling
from ..page.expressions import arguments
from ..page.uses import Flow
from ..page.values import Builtin, Function, Instance, Method, Value, type_of
from ..syntax import is_rendered
from . import Fault, name_of

# The names of Selenium, Puppeteer and the DOM, with those that do their work in Playwright's classes.
_OTHER_NAMES = {
    "get": ("goto", "get_attribute"),
    "navigate": ("goto",),
    "current_url": ("url",),
    "page_source": ("content",),
    "refresh": ("reload",),
    "execute_script": ("evaluate",),
    "send_keys": ("fill",),
    "select": ("select_option",),
    "double_click": ("dblclick",),
    "is_displayed": ("is_visible",),
    "attr": ("get_attribute",),
    "text": ("inner_text",),
    "get_text": ("inner_text",),
    "value": ("input_value",),
    "wait_for_navigation": ("expect_navigation",),
    "wait_for_download": ("expect_download",),
    "wait_for_popup": ("expect_popup",),
    "wait_for_request": ("expect_request",),
    "wait_for_response": ("expect_response",),
    "wait_for_network_idle": ("wait_for_load_state",),
    "wait_for_selector": ("wait_for",),
    "wait_for": ("wait_for_selector",),
    "status_code": ("status",),
    **dict.fromkeys(("filename", "name"), ("suggested_filename",)),
    **dict.fromkeys(("length", "size", "exists"), ("count",)),
    **dict.fromkeys(("wait", "sleep"), ("wait_for", "wait_for_timeout")),
    **dict.fromkeys(("find_element", "find_elements", "find", "xpath", "get_by_id"), ("locator", "query_selector")),
    **dict.fromkeys(("query_selector", "query_selector_all"), ("locator",)),
    "locator": ("query_selector",),
}
# Skyvern's SDK and its cached scripts have a page with more methods, which is not the page of a code block.
_DRIVEN_BY_A_MODEL = frozenset({"act", "agent", "extract", "validate", "prompt", "classify", "complete", "terminate"})
_JAVASCRIPT = {
    "length": "len()",
    "trim": "strip()",
    **dict.fromkeys(("includes", "contains"), "the operator in"),
    "toLowerCase": "lower()",
    "toUpperCase": "upper()",
    "startsWith": "startswith()",
    "endsWith": "endswith()",
    "replaceAll": "replace()",
    "toString": "str()",
    "indexOf": "index()",
    "push": "append()",
    **dict.fromkeys(("slice", "substring"), "a slice"),
    **dict.fromkeys(("forEach", "map", "filter"), "a for loop"),
}
# Some calls that give text give bytes instead, if they are given bytes.
_PYTHONS_OWN = {"str": {*dir(str), *dir(bytes)}, "list": {*dir(list)}, "dict": {*dir(dict)}}


def unknown_members(flow: Flow) -> Iterator[Fault]:
    for node, value in flow.values.items():
        parent, kind = flow.parents[node], type_of(value)
        if isinstance(parent, ast.Attribute):
            if found := _unknown_member(flow, parent, kind):
                yield found._replace(raised_by=parent)
        elif kind == "Locator" and (fix := _taken_for_a_list(flow, node)):
            yield Fault(node, f"takes a locator for a list; {fix}", raised_by=node)
        # A variable that is tested may be None on some path.
        elif kind == "Locator" and getattr(parent, "test", None) is node and _is_playwrights_result(flow, node):
            yield Fault(node, "tests a locator, which is true even if it matches nothing; await its count()")


def _is_playwrights_result(flow: Flow, node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(flow.values.get(node.func), Method)
    return isinstance(node, ast.Attribute)


def _unknown_member(flow: Flow, node: ast.Attribute, kind: str) -> Fault | None:
    name, known = node.attr, members(kind)
    if name in known or not kind or REFUSED_ATTRIBUTES.fullmatch(name) or is_rendered(name):
        return None
    uses = f"uses {quote(name)}"
    if name in flow.own_attributes:
        return None
    if kind in _PYTHONS_OWN:
        return _unknown_in_python(flow, node, kind)
    if kind == "wait":
        return Fault(node, f"{uses} on {name_of(node.value)}, which only works in async with")
    if kind == "event" and name not in ("value", "is_done"):
        return Fault(node, f"{uses} on what async with gave; first get the result, by awaiting its value")
    if not known:
        return None
    uses += f", which Playwright's {kind} does not have"
    spelling = python_spelling(name)
    if kind == "Page" and name in _DRIVEN_BY_A_MODEL:
        return Fault(node, f"{uses}; a code block cannot ask Skyvern's model, so use a block of its own for that")
    if kind == "Page" and (helper := "click_and_claim_download" if name.startswith("download") else name) in HELPERS:
        return Fault(node, f"{uses}; call Skyvern's function {quote(helper)}, which is no method")
    choices = (spelling, f"{spelling}_", *_OTHER_NAMES.get(spelling, ()))
    close = next((choice for choice in choices if choice in known), "")
    if not close and "locator" in known and name in members("Locator"):
        return Fault(node, f"{uses}; get a locator from it first")
    close = close or nearest(spelling, known)
    return Fault(node, uses + advice(close), close)


def _unknown_in_python(flow: Flow, node: ast.Attribute, kind: str) -> Fault | None:
    """Judge an attribute of a text, a list or a dict."""
    name, uses = node.attr, f"uses {quote(node.attr)}"
    match kind, flow.parents[node]:
        case "list", ast.Call(ast.Attribute(_, "count") as function, []) if function is node:
            return Fault(node, f"{uses} on a list, as if it were a locator; use len()")
    if name in _PYTHONS_OWN[kind]:
        return None
    if kind == "dict":
        return Fault(node, f"{uses} on a dict, whose keys are not attributes; write [{quote(name)}]")
    if name in _JAVASCRIPT:
        return Fault(node, f"{uses}, which is JavaScript; use {_JAVASCRIPT[name]}")
    if kind == "list" and name == "join":
        return Fault(node, f'{uses} on a list; in Python the separator comes first, as in ", ".join(items)')
    if kind == "list" and (name in members("Locator") or hasattr(str, name)):
        return Fault(node, f"{uses} on a list; loop over it, or take one item")
    close = nearest(name, dir(str if kind == "str" else list))
    return Fault(node, f"{uses}, which {'a string' if kind == 'str' else 'a list'} does not have{advice(close)}", close)


def _taken_for_a_list(flow: Flow, node: ast.expr) -> str:
    """Return the fix if the code counts, indexes or loops over this expression, or else ""."""
    parent = flow.parents[node]
    if isinstance(parent, ast.Subscript) and parent.value is node:
        return "use its nth(), or await its all()"
    function = flow.values.get(parent.func) if isinstance(parent, ast.Call) else None
    name = function.name if isinstance(function, Builtin) else ""
    if name == "len":
        return "await its count()"
    is_looped_over = getattr(parent, "iter", None) is node or name in ("list", "enumerate", "zip", "reversed")
    return "await its all(), and loop over that" if is_looped_over else ""


def wrong_calls(flow: Flow) -> Iterator[Fault]:
    for node, value in flow.values.items():
        parent = flow.parents[node]
        if isinstance(parent, ast.Call) and parent.func is node:
            if isinstance(value, Method):
                # Skyvern's proxy passes the arguments of an action on only once it is awaited.
                outer = flow.parents[parent]
                raised_by = outer if isinstance(outer, ast.Await) else parent if value.member.kind == "sync" else None
                yield from (fault._replace(raised_by=raised_by) for fault in _signature_faults(parent, value.member))
                for name, argument in arguments(parent, value.member).items():
                    if words := _type_fault(value.member, name, flow.values.get(argument)):
                        yield Fault(argument, f"gives {quote(value.member.name)} {words}")
            elif isinstance(value, Function) and isinstance(node, ast.Name):
                faults = _signature_faults(parent, _as_member(node.id, value.node.args))
                yield from (fault._replace(raised_by=parent) for fault in faults)
            elif isinstance(node, ast.Attribute) and _is_property(flow, node):
                yield Fault(
                    node, f"calls {name_of(node)}, which is a property; remove the parentheses", raised_by=parent
                )
        elif isinstance(value, Method) and _is_left_uncalled(flow, node):
            fix = "await and parentheses" if value.member.kind == "async" else "parentheses"
            yield Fault(
                node,
                f"names {name_of(node)} but never calls it; it needs {fix}",
                raised_by=parent if isinstance(parent, ast.Await) else None,
            )


def _as_member(name: str, takes: ast.arguments) -> Member:
    """Return one of the code's own functions in the form of Playwright's table."""
    positional = [one.arg for one in (*takes.posonlyargs, *takes.args)]
    parameters = dict.fromkeys((*positional, *(one.arg for one in takes.kwonlyargs)), "")
    required = positional[: len(positional) - len(takes.defaults)]
    return Member("", name, "sync", "", parameters, len(positional), required, bool(takes.vararg or takes.kwarg))


def _is_left_uncalled(flow: Flow, node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute) and node.attr != python_spelling(node.attr):
        return False  # The name itself is wrong, and one finding is enough.
    # A variable that holds a method is judged where the method was named.
    is_named_here = isinstance(node, ast.Attribute) or isinstance(flow.parents[node], ast.Await)
    return is_named_here and flow.is_never_called(node)


def _is_property(flow: Flow, node: ast.Attribute) -> bool:
    member = members(type_of(flow.values.get(node.value))).get(python_spelling(node.attr))
    return member is not None and member.kind == "property"


def _signature_faults(call: ast.Call, member: Member) -> Iterator[Fault]:
    if member.takes_anything:
        return
    method, given = quote(member.name), arguments(call, member)
    by_position = list(member.parameters)[: member.positional]
    is_open = any(isinstance(node, ast.Starred) or is_rendered(_written(node)) for node in call.args)
    is_open = is_open or any(keyword.arg is None or is_rendered(keyword.arg) for keyword in call.keywords)
    surplus = [] if is_open else call.args[member.positional :]
    unknown = [key.arg for key in call.keywords if key.arg and key.arg not in given and not is_rendered(key.arg)]

    if any(isinstance(node, ast.Dict) for node in surplus):
        yield Fault(call, f"gives {method} its options in a dict, as JavaScript does; write them as keywords")
    elif surplus:
        takes = f"only {either(by_position, word='and')}" if by_position else "nothing"
        hint = "; give the others as keywords" if len(member.parameters) > member.positional else ""
        yield Fault(call, f"gives {method} too many arguments, as it takes {takes} by position{hint}")
    elif not (is_open or unknown) and (missing := [name for name in member.required if name not in given]):
        # Which one is missing is a guess, as the others then move up.
        hint = f"; it takes {either(member.required, word='and')}" if len(member.required) > 1 else ""
        lacks = "an argument" if hint else f"its argument {quote(missing[0])}"
        yield Fault(call, f"calls {method} without {lacks}{hint}")
    for name in unknown:
        spelling = python_spelling(name)
        close = spelling if spelling in member.parameters else nearest(spelling, member.parameters)
        hint = advice(close, member.parameters) or "; it takes no arguments"
        yield Fault(call, f"gives {method} the keyword {quote(name)}, which it does not have{hint}", close)
    for keyword in call.keywords:
        if not is_open and keyword.arg in by_position[: len(call.args)]:
            yield Fault(call, f"gives {method} its argument {quote(keyword.arg)} twice")


def _written(node: ast.expr) -> object:
    """Return the name or number that an argument is. A template in its place may render several arguments."""
    if isinstance(node, ast.Constant):
        return None if isinstance(node.value, str) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _type_fault(member: Member, name: str, value: Value) -> str:
    takes = member.parameters[name]
    takes = takes if isinstance(takes, str) else "text"
    match takes, value:
        case "text" | "number", Instance("dict"):
            return f"a dict as {quote(name)}; unlike in JavaScript, options are keywords"
        case "text", Instance("number"):
            return f"a number as {quote(name)}, which must be text; use str()"
        case "number", _ if type_of(value) == "str":
            return f"text as {quote(name)}, which must be a number"
        case "text", Instance("Locator" | "ElementHandle") if name == "selector":
            return "an element in place of a selector; call that element's own method"
    return ""
