"""Reduces an error's text to its gist: what stays the same each time that one cause strikes. This runs in workers.

What differs from run to run becomes "#", or is left out. Which parts those are depends on who wrote the text:

- Playwright: the first line, the selector, and what stood in the way count. The rest of its log does not.
- An API: the messages and error codes in its JSON or XML count. Its other fields do not, nor does an error page's body.
- A model, which never says a thing the same way twice: only its topic counts, if that is a known one.
- Anything else: its words count, but not ids, numbers, addresses, people's names or the run's own data.
"""

import re
from collections.abc import Set

# Each alternative is anchored at a word's start, to keep the time linear.
_VARYING = re.compile(
    r"""(?<![\w.+@-])(?:
        (?P<code>                                                               # A status or an error's code stays.
            (?:HTTP(?:/[\d.]+)?|HTTP\ error|status(?:[\ _]code)?)["':=\ ]{1,4}[1-5]\d\d\b
          | (?:(?:error|reason|result|response|exit)[\ _]?code|errno|sqlstate)["':=\ ]{1,4}[a-z]{0,5}-?\d{1,6}\b(?!-)
          | ORA-\d{5}\b)
      | (?P<name>(?:id|ref|reference|ticket|nonce)["']?(?:\ ?[:=]\ ?|\ \#))["']?[\w-]{4,}["']?  # an id by its name
      | [a-z][a-z0-9+.-]{0,20}://[^\s"'<>]*                                     # a URL
      | [\w.+-]+@[\w.-]+                                                        # an email address
      | /[\w.~%-][^\s"'<>]*                                                     # a path
      | [\w-]+\.(?:pdf|csv|xlsx?|docx?|zip|png|jpe?g|txt)\b                     # a file
      | (?:[a-z0-9-]+\.)+(?:com|org|net|io|gov|edu|co|dev|app|example|internal|local|test|uk|de|fr)\b[^\s"'<>]*
      | (?:mon|tue|wed|thu|fri|sat|sun)(?:\w{0,3}day)?(?=,?\ (?:\w{3,9}\ )?\d)  # a date's words
      | (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?=\ \d)
      | [-+$€£]?(?=[\w.:+-]{0,80}\d)\w[\w.:+-]*(?<![.:])(?:\ ?[ap]m\b)?         # a number, or an id with a digit
      | [a-f]{8,}\b | [a-z]{24,}                                                # an id that happens to have none
      | (?-i:[a-z]{2,8}_(?=[a-z]{0,40}[A-Z])[A-Za-z]{8,}\b | (?:[A-Z]{0,3}[a-z]{1,2}[A-Z]){3}[A-Za-z]*)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_REPEATED_MARKS = re.compile(r"""#(?:[\s,;/'"]*#(?![\w-]))+""")

_STRING = r"""(?:'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*'(?!\w)|"(?:[^"\\]|\\.)*")"""
_QUOTED = re.compile(rf"(?<!\w)(?:{_STRING}|“[^“”]*”|‘[^‘’]*’)(?!\w)")  # noqa: RUF001
_BEFORE_A_NAME = re.compile(
    r"(?i)(?:attribute|keyerror|field|column|header|parameter|propert(?:y|ies)|argument|variable|module|key|type|"
    r"format|block|sheet|reading|function|button|link|tab|element|selector|code|status|reason|error|exception)s?:? $"
)
_AFTER_A_NAME = re.compile(
    r" (?:object|has no|is (?:undefined|not defined|a required|required|missing)|button|field)\b"
)
_OWNERS = "customer|client|user|username|vendor|supplier|employee|patient|company|contact|member|account|product"
_BEFORE_A_VALUE = re.compile(rf"(?i)(?:float|base \d+|value|literal|data|string|got|{_OWNERS}):? $")
_AFTER_A_VALUE = (" is not in list", " is not a valid")
_IDENTIFIER = re.compile(r"[a-z_][A-Za-z_.]*\d?|[A-Z]+(?:_[A-Z]+)+")
_NAME_WORD = r"(?:[OD]'|Ma?c)?[A-ZÀ-ÞŁŠŽ][^\W\d_A-Z][^\W\d_]*(?:['-][^\W\d_]+)?\b"
_RECORDS = "invoice|order|bill|statement|record|row|result|match|entry|entrie|payment|document|account"
_BEFORE_AN_OWNER = rf"(?i:{_OWNERS}|named|(?:{_RECORDS})(?:e?s)?(?: (?:was |were )?found)? for)"
_NAMED = re.compile(
    rf"\b(?:({_BEFORE_AN_OWNER} )(?!Not |Already |Does |Is ){_NAME_WORD}|((?:for|of|from) ){_NAME_WORD}(?= [A-Z]))"
    rf"(?: (?:& )?(?:{_NAME_WORD}|[A-Z]{{2,4}}\b|[A-Z]\.))*"
)

# A row's key in a database's error, and a code that is a record's data.
_DATA = re.compile(r"(?<=\)=\()[^()]*(?=\))|(?:(?<=[Cc]urrency )|(?<=[Cc]ountry ))[A-Z]{2,3}\b")

_LOG = re.compile(r"Call log:|Browser logs:|={5,} logs ={5,}")
_AFTER_FIRST_LINE = re.compile(r"\n|(?<=strict mode violation)")
_LOCATOR = re.compile(
    rf"\b(?:\.?(?:(?:frame_)?locator|get_by_\w+|filter|nth)\((?:{_STRING}|[^'\"()\n]|\([^()]*\))*\))+"
)
_AWAITED_ADDRESS = re.compile(r"""waiting for navigation to "(\*[^"?\n]*)""")  # A pattern is part of the code.
_OBSTACLES = {
    "intercepts pointer events": "another element covers it",
    "element is not enabled": "it is disabled",
    "element is not editable": "it is read-only",
    "did not find some options": "it lacks the option",
    "element is not visible": "it is hidden",
    "resolved to hidden": "it is hidden",
    "outside of the viewport": "it is out of view",
}
"""What a call's log may say of an element that was found. A log that says several means the first of them here."""
_BEFORE_A_RECORD = re.compile(
    r"""(?:get_by_role\(["'](?:row|cell|gridcell|rowheader|option|listitem|treeitem)["'], name=|has_text=)$"""
)
_BEFORE_A_TEXT = re.compile(r"""(?:get_by_text\(|get_by_role\(["']link["'], name=)$""")
_FULL_NAME = re.compile(rf"{_NAME_WORD}(?: {_NAME_WORD})+")
_CONTROL_WORD = re.compile(
    r"\b(?:Sign|Log|My|Your|All|Add|New|Next|View|Show|Edit|Save|Download|Export|Submit|Create|Go|Back|Pay|Continue"
    r"|Account|Order|Invoice|Bill|Payment|Report|Statement|Setting|Detail|History|Total|Page|Now|Us)(?:s|ing)?\b"
)
_RECORD_IN_SELECTOR = re.compile(
    r"""(?<=\b(?:tr|td|li))(?::has-text\([^)]*\)|:nth-(?:child|of-type)\(\d+\)|\[contains\([^\]]*\])
      | (?<=\b(?:tr|td|li))\[(?:td\[)?(?:text\(\)|\.|td|normalize-space\([\w().]*\))\ ?=[^\]]*\]
      | (?<=\b(?:tr|li))\[\d+\] | (?<=nth[(=])\d+
      | (?<=[-_=:'"/])(?<!\w=)(?=[\w-]{0,40}\d)(?:\d[\w-]*|[a-f][a-f\d-]{5,}(?!\w)) | \d{3,}""",
    re.VERBOSE,
)

_BODY = re.compile(rf"\[?\{{\s*{_STRING}\s*:")
_KEY_OR_VALUE = re.compile(rf"(?P<key>{_STRING})\s*:|{_STRING}|-?\d[\d.]*")
_CODE_KEY = re.compile(r"(?i)(?:(?:error|err|status|reason|result|response|decline|fault)_?)?(?:sub_?)?code|errno")
_MESSAGE_KEY = re.compile(
    r"(?i)(?:error_?)?(?:errors?|message|msg|details?|reason|title|type|description|field|param|loc|faultstring)"
)
_CODE = re.compile(r"[A-Za-z_.]*-?\d{0,6}")
_SENTENCE = re.compile(r"\b[a-z]+ [a-z]+\b")
_ERROR_PAGE = re.compile(r"(?i)<(?:!doctype|html|head|body)\b")
_TITLE = re.compile(r"(?i)<(?:title|h1)\b[^<>]*>([^<]*)")
_XML_FIELD = re.compile(r"<(?:\w+:)?(\w+)(?: [^<>]*)?>([^<>]+)</")
_XML = re.compile(r"<\?xml|<(?:\w+:)?(?:Envelope|Fault|Error\w*|errors?)[ >]")
_SERVERS_FAULT = re.compile(r"\b5\d\d\b")

_MODELS_GUESS = "Possible failure reasons:"
_PASSWORD, _REFUSED = "(?:password|credentials?)", "(?:invalid|incorrect|wrong|expired|rejected|refused)"
_TOPICS = {
    "the model's provider failed": r"\bLLM|model provider",
    "a captcha, or another check for bots": r"captcha|turnstile|not a robot|are (?:a )?human|bot (?:check|detec)",
    "the one-time code": (
        r"\b(?:t?otp|2fa|mfa|authenticator)\b|two.(?:factor|step)|(?:verification|one.time|digit|sms) (?:pass)?code"
    ),
    "the account is locked": r"account (?:\w+ ){0,3}(?:locked|suspended|deactivated)|locked out",
    "the session has ended": r"session (?:\w+ ){0,2}(?:expired|timed out)|(?:logged|signed) out",
    "the sign-in was refused": rf"{_REFUSED} (?:\w+ ){{0,3}}{_PASSWORD}|{_PASSWORD} (?:\w+ ){{0,3}}{_REFUSED}",
    "the site is down": r"maintenance|(?:service|site|temporarily) unavailable|bad gateway|internal server error",
    "a form is not complete": r"required field|validation error|button (?:\w+ ){0,2}disabled",
}


def gist(error: str, run_values: Set[str], *, by_a_model: bool) -> str:
    """Reduce an error to one line. `run_values` are texts that the run worked on, such as a customer's name.

    `by_a_model` says that the whole text is a model's, and not the engine's.
    """
    error, _, guess = error.partition(_MODELS_GUESS)
    if guess:
        topic = _topic_of(guess)
        return _words(error, run_values) + (f" Likely cause: {topic}." if topic else "")
    if by_a_model and (topic := _topic_of(error)):
        return f"The browser agent stopped: {topic}."
    if log := _LOG.search(error):
        return _of_playwright(error[: log.start()], error[log.end() :], run_values)
    body, page = _BODY.search(error), _ERROR_PAGE.search(error)
    if page and not (body and body.start() < page.start()):
        start, title = error[: page.start()], _TITLE.search(error)
        # In an outage, each proxy on the way has a page of its own.
        return _words(start + (title[1] if title and not _SERVERS_FAULT.search(start) else "an error page"), run_values)
    if (xml := _XML.search(error)) and not (body and body.start() < xml.start()):
        fields = {name: text.strip() for name, text in _XML_FIELD.findall(error)}
        if fields:
            return f"{_words(error[: xml.start()], run_values)} {_of_json(repr(fields), run_values)}".strip()
    if body:
        return f"{_words(error[: body.start()], run_values)} {_of_json(error[body.start() :], run_values)}".strip()
    return _words(error, run_values)


def _topic_of(prose: str) -> str:
    """Name what a model's account of a failure is about, or return "" if it is none of the common causes."""
    return next((topic for topic, pattern in _TOPICS.items() if re.search(pattern, prose, re.IGNORECASE)), "")


def _words(text: str, run_values: Set[str]) -> str:
    text = " ".join(text.split())
    text = _QUOTED.sub(lambda found: found[0] if _is_a_name(found, run_values) else "#", text)
    # A value in lower case, such as "error", may be one of the message's own words.
    for value in sorted((value for value in run_values if not value.islower() and value in text), key=len)[::-1]:
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "#", text)
    text = _NAMED.sub(lambda found: f"{found[1] or found[2]}#", _DATA.sub("#", text))
    return _REPEATED_MARKS.sub("#", _VARYING.sub(lambda found: found["code"] or f"{found['name'] or ''}#", text))


def _is_a_name(quoted: re.Match[str], run_values: Set[str]) -> bool:
    """Tell a quoted part of the program or of a message, such as a field's name, from a quoted value."""
    inner, before = quoted[0][1:-1], quoted.string[max(quoted.start() - 20, 0) : quoted.start()]
    if inner in run_values or _BEFORE_A_VALUE.search(before) or quoted.string.startswith(_AFTER_A_VALUE, quoted.end()):
        return False
    if _BEFORE_A_NAME.search(before) or _AFTER_A_NAME.match(quoted.string, quoted.end()):
        return True
    return bool(_IDENTIFIER.fullmatch(inner) or _SENTENCE.search(inner))


def _of_playwright(message: str, log: str, run_values: Set[str]) -> str:
    first_line = _AFTER_FIRST_LINE.split(message)[0]
    text = _words(first_line, run_values)
    if locator := _LOCATOR.search(log.strip().partition("\n")[0]):
        text = f"{text.rstrip('.')}. Waiting for {_of_locator(locator[0], run_values)}"
    elif address := _AWAITED_ADDRESS.match(log.strip()):
        text = f"{text.rstrip('.')}. Waiting for {_RECORD_IN_SELECTOR.sub('#', address[1])}"
    return text + next((f", but {obstacle}" for said, obstacle in _OBSTACLES.items() if said in log), "")


def _of_locator(locator: str, run_values: Set[str]) -> str:
    """Take out of a locator what picks one of the run's records, such as a row's name. The selector itself stays."""

    def reduce(quoted: re.Match[str]) -> str:
        inner, before = quoted[0][1:-1], locator[: quoted.start()]
        is_someones_name = _BEFORE_A_TEXT.search(before) and _FULL_NAME.fullmatch(inner)
        if (
            inner in run_values
            or _BEFORE_A_RECORD.search(before)
            or (is_someones_name and not _CONTROL_WORD.search(inner))
        ):
            return "#"
        if not before.endswith("locator("):
            return f'"{_words(inner, run_values)}"'
        for value in sorted((value for value in run_values if value in inner), key=len)[::-1]:
            inner = re.sub(rf"""(?<=['"=]){re.escape(value)}(?![\w-])""", "#", inner)
        return f'"{inner}"'

    return _RECORD_IN_SELECTOR.sub("#", _QUOTED.sub(reduce, locator))


def _of_json(body: str, run_values: Set[str]) -> str:
    """Keep the fields of an answer that say what is wrong. It is scanned and not parsed, since it may be cut short."""
    fields, key = [], ""
    for token in _KEY_OR_VALUE.finditer(body):
        value = token["key"] or token[0]
        if value[0] in "'\"":
            value = re.sub(r"""\\(['"])""", r"\1", value[1:-1])
        if token["key"]:
            key = value
        elif _CODE.fullmatch(value) and (_CODE_KEY.fullmatch(key) or key in ("error", "status")):
            fields.append(f"{key}: {value}")
        elif _MESSAGE_KEY.fullmatch(key) or _SENTENCE.search(value):
            fields.append(f"{_words(key, run_values)}: {_words(value, run_values)}")
    return "{" + ", ".join(sorted(set(fields))) + "}"
