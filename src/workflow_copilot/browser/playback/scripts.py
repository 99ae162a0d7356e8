"""Decides whether a script that code gives to `evaluate` only reads what a snapshot has.

Globals are checked as the script runs, in commands.js, and so is that it left the page alone. Properties are checked
here, since a read of one that needs the page's scripts or styles would give a wrong answer and no error.
"""

import json
import re
from typing import Any

from workflow_copilot.browser.playback.findings import Unsure
from workflow_copilot.workflow.wording import quote

_OF_THE_PAGE = """
    document body documentElement title forms links querySelector querySelectorAll getElementById getElementsByClassName
    getElementsByTagName getElementsByName closest matches contains children childNodes childElementCount parentElement
    parentNode firstChild lastChild firstElementChild lastElementChild nextElementSibling previousElementSibling
    nextSibling previousSibling nodeType nodeValue nodeName tagName textContent innerText innerHTML outerHTML
    getAttribute hasAttribute dataset id className classList name type value checked disabled selected selectedIndex
    selectedOptions options text label htmlFor placeholder href src alt rows cells tBodies tHead rowIndex cellIndex
    elements item location pathname search hash host hostname origin searchParams
"""
_OF_THE_LANGUAGE = """
    length size from isArray keys values entries fromEntries map flatMap flat filter find findIndex findLast some every
    reduce forEach slice concat join includes indexOf lastIndexOf at push pop shift unshift sort reverse get has set add
    trim trimStart trimEnd split replace replaceAll match matchAll test exec groups startsWith endsWith substring charAt
    toLowerCase toUpperCase padStart padEnd toString toFixed parse stringify min max abs round floor ceil
"""
_PAGE_PROPERTIES = frozenset(_OF_THE_PAGE.split())
_PROPERTIES = _PAGE_PROPERTIES | frozenset(_OF_THE_LANGUAGE.split())
# Strings and patterns hold dots that are no properties. Template strings may hold code, so they stay.
_LITERAL = re.compile(r"""(?<![\w\])])\[|\[\s*(["'])(\w+)\1\s*\]|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`[^`$]*`""")
_PROPERTY = re.compile(r"(?<!\.\.)\.\s*([A-Za-z_$][\w$]*)(\s*(?:[-+*|&?]{0,2}=(?![=>])|\+\+|--))?")
_DATA_ATTRIBUTE = re.compile(r"\.dataset\??\.\w+")
_OWN_KEY = re.compile(r"""[{,]\s*["']?([A-Za-z]\w*)["']?\s*:""")
_NEVER = re.compile(r"\b(this|import|delete|debugger|location(?=\s*=(?![=>])))\b")
_CLICK_ON_ARGUMENT = re.compile(r"\s*\(?(\w+)\)?\s*=>\s*\1\.click\(\);?\s*")
_CLICK_ON_SELECTOR = re.compile(
    r"""\s*(?:\(\)\s*=>\s*)?(?P<query>document\.querySelector\((["'])(?P<css>(?:(?!\2)[^\\\n])+)\2\))\.click\(\);?\s*"""
)
_REACHES_OUT = re.compile(
    r"\b(?:fetch|XMLHttpRequest|WebSocket|EventSource|Worker|eval|Function|Reflect|set(?:Timeout|Interval)|postMessage)\b"
    r"|\b(?:click|submit|requestSubmit|dispatchEvent|sendBeacon)\b|\]\s*(?:\?\.)?\s*[(`]|\]\s*=(?![=>])"
)
_CALLED = re.compile(r"(?<![\w$.])([A-Za-z_$][\w$]*)\s*(?:\?\.)?\s*[(`]")
_DECLARED = re.compile(r"\bfunction\s+([\w$]+)|([\w$]+)\s*=\s*(?:function\b|(?:\([^()]*\)|[\w$]+)\s*=>)")
_HARMLESS_CALLS = """
    function async if for while switch catch return typeof of in Number String Boolean Array Set Map URL Date RegExp
    parseInt parseFloat isNaN decodeURIComponent encodeURIComponent
"""


def only_reads(source: str) -> bool:
    """Whether a script is sure to leave a live page alone: it uses no property or function that could do more."""
    try:
        check_script(source, None)
    except Unsure:
        return False
    code = _without_literals(source)
    declared = {name for names in _DECLARED.findall(code) for name in names}
    return not _REACHES_OUT.search(code) and set(_CALLED.findall(code)) <= declared.union(_HARMLESS_CALLS.split())


def only_clicks_its_argument(source: str) -> bool:
    return bool(_CLICK_ON_ARGUMENT.fullmatch(source))


def only_clicks_selector(source: str) -> tuple[str, str] | None:
    """If a script is one `querySelector(...).click()`, return the part that finds the element, and the selector."""
    found = _CLICK_ON_SELECTOR.fullmatch(source)
    return (found["query"], found["css"]) if found else None


def check_script(source: str, argument: Any) -> list[str]:
    """Raise Unsure unless the script uses only properties that a snapshot answers as a live page would.

    Returns the others that it uses and that seem to be keys of its own objects. No element may have those.
    """
    own_keys = set(_OWN_KEY.findall(source + json.dumps(argument, default=str)))
    code = _without_literals(source)
    if word := _NEVER.search(code):
        raise Unsure(f"the script uses {quote(word[1])}, which is not replayed")
    uses = _PROPERTY.findall(_DATA_ATTRIBUTE.sub(".dataset", code))
    for name, assigns in uses:
        if assigns and name in _PAGE_PROPERTIES and name not in own_keys:
            raise Unsure(f"the script sets {quote(name)}, and only the page's own scripts could show what that does")
        if name not in _PROPERTIES and name not in own_keys:
            raise Unsure(f"the script uses {quote(name)}, which may need the page's own scripts or styles")
    return sorted({name for name, _ in uses} - _PROPERTIES)


def _without_literals(source: str) -> str:
    return _LITERAL.sub(lambda found: f".{found[2]}" if found[2] else "[" if found[0] == "[" else '""', source)
