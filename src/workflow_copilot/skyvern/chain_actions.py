"""Turns the actions of one of Skyvern's steps into those of a chain. Workers run this.

An action that code could not be compared with becomes "other", with a phrase that says what Skyvern did.
"""

import re
from collections.abc import Iterator

from workflow_copilot.browser.chain import STAMP, Action
from workflow_copilot.browser.dom import Element, by_stamp, parse, text_of
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.chain_steps import READING
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text

_ON_AN_ELEMENT = ("click", "input_text", "select_option", "checkbox")
_OTHERS = {
    "hover": "hovered over an element",
    "scroll": "scrolled",
    "upload_file": "uploaded a file",
    "download_file": "downloaded a file by its address",
    "paste_text": "pasted a text",
    "solve_captcha": "solved a captcha",
    "verification_code": "fetched a verification code",
    "reload_page": "reloaded the page",
    "goto_url": "opened an address that the model chose",
    "go_back": "went back",
    "go_forward": "went forward",
    "new_tab": "opened a tab",
    "switch_tab": "switched to another tab",
    "close_page": "closed a tab",
    "execute_js": "ran a script",
}
_STATES = ("aria-checked", "aria-pressed", "aria-selected", "aria-expanded")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def read_actions(actions: list[Json], page_html: str, answers: list[Json | None]) -> list[Action]:
    """Convert a step's actions. `answers` are those of Skyvern's model in that step, with None for one that is lost."""
    done = [one for one in actions if one.get("action_type") not in READING and one.get("status") != "skipped"]
    root = parse(page_html if done else "")
    keys = _planned_keys(answers, sum(action.get("action_type") == "keypress" for action in actions))
    found: list[Action] = []
    for action in done:
        kind = as_text(action.get("action_type"))
        if action.get("status") != "completed":
            found.append(_other(f"tried an action that failed ({kind[:40]})"))
        elif kind == "keypress":
            focus = found[-1].element if found and found[-1].kind == "fill" else ""
            key = next(keys, "")
            found.append(Action(kind="press", element=focus, value=key) if key else _other("pressed a key"))
        elif kind not in _ON_AN_ELEMENT:
            found.append(_other(_OTHERS.get(kind, f"used the mouse or another means ({kind[:40]})")))
        elif (element := _element_of(action, root)) is None:
            found.append(_other("used an element that is not on the recorded page, as in a frame or a shadow root"))
        else:
            found += _on_element(kind, action, element)
        found[-1:] = _with_download(found[-1], action)
    # The answer to "which of these options?" names an action, and is not a plan of actions.
    clicks = [index for index, action in enumerate(found) if action.kind == "click"]
    if clicks and any(answer is None or "action_type" in answer for answer in answers):
        found.insert(clicks[0] + 1, _other("may have chosen from a menu that a click opened"))
    return found


def _other(what: str, element: str = "") -> Action:
    return Action(kind="other", element=element, value=what)


def _planned_keys(answers: list[Json | None], count: int) -> Iterator[str]:
    """Return the keys that a step pressed, by its plan. There are none unless each press was of one known key."""
    plan = next((as_list(answer["actions"]) for answer in answers if answer and "actions" in answer), [])
    presses = [one for one in map(as_mapping, plan) if as_text(one.get("action_type")).lower() == "keypress"]
    keys = [as_text(press.get("key")) for press in presses if press.get("repeat") in (None, 1)]
    # A single character may be a digit of a one-time code.
    return iter(keys if len(keys) == len(presses) == count and all(len(key) > 1 for key in keys) else [])


def _element_of(action: Json, root: Element) -> Element:
    """Find an action's element, or return None. Skyvern may have looked at the page again, and stamped it anew."""
    stamp, noted = as_text(action.get("element_id")), as_mapping(action.get("skyvern_element_data"))
    found = by_stamp(root, stamp)
    if found is None or noted.get("frame", "main.frame") != "main.frame":
        return None
    if noted.get("id") != stamp:  # Skyvern passed a click on a disabled element to the one inside it.
        return found
    attributes = as_mapping(noted.get("attributes"))
    is_same = all(found.get(name) == attributes[name] for name in ("id", "name") if as_text(attributes.get(name)))
    return found if is_same and found.tag == as_text(noted.get("tagName")).lower() else None


def _on_element(kind: str, action: Json, element: Element) -> list[Action]:
    stamp, text = element.get(STAMP), as_text(action.get("text"))
    if element.tag == "select" and kind in ("select_option", "input_text"):
        return [_choice(element, as_mapping(action.get("option")) or {"label": text})]
    if kind == "input_text":
        if element.tag not in ("input", "textarea") and element.get("contenteditable") is None:
            return [_other("typed into an element that is no field", stamp)]
        typed = Action(kind="fill", element=stamp, value=text)
        is_exact_date = element.get("type") == "date" and _ISO_DATE.fullmatch(text)
        if action.get("totp_timing_info") or (action.get("has_mini_agent") and not is_exact_date):
            return [typed, _other("adapted the text to the field, or chose one of its suggestions", stamp)]
        return [typed]
    if kind == "click":
        if action.get("file_url"):
            return [_other(_OTHERS["upload_file"], stamp)]
        wanted = as_mapping(action.get("click_context")).get("desired_state")
        return [_set_state(element, wanted) if isinstance(wanted, bool) else Action(kind="click", element=stamp)]
    if _is_toggle(element):
        return [_set_state(element, kind == "select_option" or bool(action.get("is_checked")))]
    return [_other("chose an option in a list that scripts draw", stamp)]


def _choice(select: Element, wanted: Json) -> Action:
    """Find the option that was chosen. Unless one matches exactly, a model picked the nearest, and left no record."""
    options = [(text_of(option), option.get("value", text_of(option))) for option in select.iter("option")]
    names = {as_text(wanted.get(key)).strip() for key in ("label", "value")} - {""}
    values = {value for text, value in options if text in names or value in names}
    if len(values) != 1:
        return _other("chose an option that the record does not name exactly", select.get(STAMP))
    return Action(kind="select", element=select.get(STAMP), value=values.pop())


def _is_toggle(element: Element) -> bool:
    return bool(element.tag == "input" and element.get("type") in ("checkbox", "radio"))


def _set_state(element: Element, wanted: bool) -> Action:
    """Convert a click that was to leave a control on or off. Skyvern does not click one that is so already."""
    stamp, controls = element.get(STAMP), [element]
    if element.tag == "label":
        controls = element.xpath("//*[@id=$id]", id=element.get("for")) if element.get("for") else element.iter("input")
    if (toggle := next(filter(_is_toggle, controls), None)) is not None:
        return Action(kind="check" if wanted else "uncheck", element=toggle.get(STAMP, stamp))
    if any(element.get(state) == str(wanted).lower() for state in _STATES):
        return _other("clicked a control only if it was not in the wanted state", stamp)
    return Action(kind="click", element=stamp)


def _with_download(done: Action, action: Json) -> list[Action]:
    names = [as_text(name) for name in as_list(action.get("downloaded_files"))]
    if len(names) == 1 and names[0]:
        return [done.model_copy(update={"download": names[0]})]
    if names or action.get("download_triggered"):
        return [done, _other("downloaded several files, or one whose name was not recorded")]
    return [done]
