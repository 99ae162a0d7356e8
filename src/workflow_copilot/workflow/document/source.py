"""Parses YAML or JSON into data that knows its offsets in the text, and enforces the limits on size and depth."""

import io
import json
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
)

from ..diagnostics import Diagnostic, Identity, Severity, fingerprint
from ..limits import DEFAULT_LIMITS, DEPTH_CEILING, Limits
from .scalars import NUMBER_STARTS, TAG, WORDS, read_plain, read_tagged
from .syntax_errors import UNQUOTED_TEMPLATE, explain, find_json_comment
from .tree import ALIAS, COLLECTION, MERGE, Map, RawSpan, Seq, Span, merged_maps, plain, span_of

BOM = "\ufeff"


class Lines:
    """Turns offsets into lines and columns, which count from 1. Offsets do not count a byte order mark."""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix(BOM)

    @cached_property
    def _starts(self) -> list[int]:
        lines = io.StringIO(self._text + " ", newline="").readlines()  # The space keeps an empty last line.
        return [0, *accumulate(map(len, lines[:-1]))]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1


class SourceError(ValueError):
    """The text cannot be read as one YAML document within the limits."""

    def __init__(
        self, rule: str, message: str, offset: int = 0, line: int = 1, column: int = 1, identity: Identity | None = None
    ) -> None:
        super().__init__(rule, message, offset, line, column, identity)
        self.identity = identity
        self.rule, self.message, self.offset, self.line, self.column = rule, message, offset, line, column

    @property
    def diagnostic(self) -> Diagnostic:
        place = (self.line, self.column, self.line, self.column + 1)
        return Diagnostic(Severity.ERROR, self.rule, self.message, *place, identity=self.identity)

    def __str__(self) -> str:
        return str(self.diagnostic)


class Source:
    """One YAML or JSON document, read the way Skyvern reads it. The constructor raises SourceError.

    `root` is the data. `text` has no byte order mark, and every offset counts from its start.
    """

    def __init__(self, text: str, limits: Limits = DEFAULT_LIMITS) -> None:
        self.bom = BOM if text.startswith(BOM) else ""
        self.text = text.removeprefix(BOM)
        self.limits = limits
        self.lines = Lines(text)
        self.repeated_keys: list[tuple[Map, Any, Span, Span]] = []
        """This lists each key that a mapping has twice, with its earlier and its later place."""
        self._anchors: dict[str, tuple[Any, int, int, int] | None] = {}
        self.anchored_scalars: dict[str | None, RawSpan] = {}
        """This gives the place of each scalar that has an anchor, by the anchor's name."""
        self._size = len(self.text)
        self._top = Seq()
        self._top.spans, self._top.flow = [], False
        try:
            self._read()
        except SourceError as error:
            if error.rule == "yaml-syntax":
                self._refuse_json_comment()
            raise
        self.root: Any = self._top[0] if self._top else None
        if not isinstance(self.root, dict) and not self.is_json:
            self._refuse_json_comment()
        self.span = Span(*self._top.spans[0]) if self._top else Span(0, 0, 0, 0, "", None)

    @cached_property
    def is_json(self) -> bool:
        if not self.text.lstrip().startswith(("{", "[")):
            return False
        try:
            json.loads(self.text)
        except (ValueError, RecursionError):
            return False
        return True

    @property
    def has_anchors(self) -> bool:
        return bool(self._anchors)

    def spelling(self, container: Any, key: Any) -> str | None:
        """Return how an unquoted scalar was written, such as `NO` for false, or None for any other value."""
        span = span_of(container, key)
        if span and span.anchor in self.anchored_scalars:  # An alias is spelled at its anchor.
            span = Span(*self.anchored_scalars[span.anchor])
        if span is None or span.style:
            return None
        written = self.text[span.start : span.end].split()
        return None if not written or any(word.startswith("!") for word in written) else written[-1]

    def error(self, rule: str, message: str, offset: int = 0) -> SourceError:
        # Reading stops here, so any change from the last line that was read may be another error behind this one.
        last_line = self.text[:offset].rstrip().rfind("\n") + 1
        identity = Identity("", fingerprint(self.text[last_line:]))
        return SourceError(rule, message, offset, *self.lines.position(offset), identity)

    def _refuse_json_comment(self) -> None:
        """Raise SourceError if the text is JSON with a comment. YAML's own error would point further on."""
        if comment := find_json_comment(self.text):
            raise self.error("yaml-syntax", *comment) from None

    def _read(self) -> None:
        text, most = self.text, self.limits.max_bytes
        try:
            if len(text) > most or len(text.encode()) > most:
                raise self.error("limit-exceeded", f"the text is larger than the limit of {most:,} bytes (max_bytes)")
        except UnicodeEncodeError as error:
            raise self.error("yaml-syntax", "the text holds half of a surrogate pair", error.start) from None
        if BOM in text and (stray := re.search(rf"(?<![^\r\n]){BOM}", text)):
            raise self.error("yaml-syntax", "a byte order mark is allowed only once, at the very start", stray.start())
        # JSON writes an emoji as two escapes that libyaml refuses. Stand-ins of the same length get past it.
        parsed = SURROGATE_ESCAPE.sub(r"\\uE", text) if SURROGATE_ESCAPE.search(text) and self.is_json else text
        parser = yaml.CSafeLoader(parsed)
        try:
            self._build_with_tabs(parser.get_event, parsed)
            if ("\t" in text or _COMMENT_ON_HEADER.search(text)) and not self.is_json:
                # Skyvern reads with PyYAML's slow scanner, which allows these in fewer places than libyaml does.
                deque(yaml.scan(text, yaml.SafeLoader), maxlen=0)
        except yaml.MarkedYAMLError as error:
            offset = min(error.problem_mark.index if error.problem_mark else 0, len(text))
            if "depth" in (error.problem or ""):  # libyaml looks ahead, and so may meet its own limit first.
                raise self._too_deep(offset) from None
            raise self.error("yaml-syntax", *explain(error, text, offset)) from None
        except yaml.reader.ReaderError as error:
            offset = len(text.encode()[: error.position].decode(errors="ignore"))
            message = f"the control character U+{ord(text[offset : offset + 1] or ' '):04X} is not allowed in YAML"
            raise self.error("yaml-syntax", message, offset) from None
        except UnicodeError:
            raise self.error("yaml-syntax", "a tag holds an escape that is not valid UTF-8") from None
        finally:
            parser.dispose()

    def _build_with_tabs(self, next_event: Any, parsed_text: str) -> None:
        """Build the data with libyaml, or with PyYAML's pure Python parser if a block scalar begins with a tab.

        libyaml refuses such a scalar, but Skyvern uses the Python parser, which accepts it.
        """
        try:
            self._build(next_event, parsed_text)
        except yaml.scanner.ScannerError as error:
            if "block scalar" not in (error.context or "") or "tab character" not in (error.problem or ""):
                raise
            self.repeated_keys, self._anchors, self.anchored_scalars, self._size = [], {}, {}, len(self.text)
            self._build(_slow_events(parsed_text).__next__, parsed_text)

    def _build(self, next_event: Any, parsed_text: str) -> None:
        """Build the data from the parser's events, and enforce the limits on depth and size.

        This is the hot loop of every check, so it is one function that works on local variables.
        """
        text, max_nodes, max_depth = self.text, self.limits.max_nodes, min(self.limits.max_depth, DEPTH_CEILING)
        has_stand_ins = parsed_text is not text
        stack: list[tuple[Any, ...]] = []
        parent: Any = self._top
        spans: Any = parent.spans
        key: Any = _IN_LIST
        keys: dict[str, str] = {}  # Equal keys share one string, which saves memory and quickens lookups.
        value: Any
        key_start = key_end = end = nodes = deepest = 0
        while True:
            event = next_event()
            kind = type(event)
            if kind is ScalarEvent:
                value, style, anchor = event.value, event.style, event.anchor
                start, end = event.start_mark.index, event.end_mark.index
                nodes += 1
                if event.tag is not None or (not style and (value in _SPECIAL_WORDS or value[0] in NUMBER_STARTS)):
                    value = self._typed(event, key is _NO_KEY)
                    if start == end and text[start - 1 : start] != ":" and key not in _NOT_KEYS and not parent.flow:
                        # After a lone `? key`, libyaml puts the missing value at whatever comes next.
                        start = end = key_start + len(text[key_start:key_end].rstrip("\r\n"))
                elif has_stand_ins and style and parsed_text[start:end] != text[start:end]:
                    value = self._json_string(start, end)
                if parent.flow and not style and "?" in event.value:
                    raise self.error("yaml-syntax", "inside {...} or [...], a value with a ? must be in quotes", start)
                if anchor is not None:
                    self._open_anchor(anchor, start)
                    self._anchors[anchor] = (value, 1, end - start, 0)
                    self.anchored_scalars[anchor] = (start, start, start, end, style, anchor)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                start, opened = event.start_mark.index, event.end_mark.index
                if key is _NO_KEY:
                    raise self._complex_key(start)
                if len(stack) >= max_depth:
                    raise self._too_deep(start)
                if event.tag not in (None, "!", TAG + ("map" if kind is MappingStartEvent else "seq")):
                    raise self.error("yaml-syntax", "this tag is not supported; remove it", start)
                if event.anchor is not None:
                    self._open_anchor(event.anchor, start)
                stack.append((parent, key, key_start, key_end, start, event.anchor, nodes, self._size, deepest))
                nodes += 1
                deepest = len(stack)
                if kind is MappingStartEvent:
                    parent, spans, key = Map(), {}, _NO_KEY
                    parent.extra = []
                else:
                    parent, spans, key = Seq(), [], _IN_LIST
                parent.spans, parent.flow, parent.origin, parent.home = spans, bool(event.flow_style), None, None
                parent.start = opened - 1 if opened > start and text[opened - 1] in "[{-" else opened
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value, style = parent, COLLECTION
                # A block collection ends with its last leaf: its own end mark runs on past comments.
                if value.flow and event.end_mark.index > event.start_mark.index:
                    end = event.end_mark.index
                if kind is MappingEndEvent and value.extra:
                    self._merge(value)
                parent, key, key_start, key_end, start, anchor, nodes_before, size_before, outer = stack.pop()
                spans = parent.spans
                if anchor is not None:
                    size = end - start + self._size - size_before
                    self._anchors[anchor] = (value, nodes - nodes_before, size, deepest - len(stack))
                if outer > deepest:
                    deepest = outer
                if nodes > max_nodes:
                    raise self._too_many(start)
            elif kind is AliasEvent:
                start, end, style, anchor = event.start_mark.index, event.end_mark.index, ALIAS, event.anchor
                value, count, height = self._alias(anchor, start)
                nodes += count
                deepest = max(deepest, len(stack) + height)
                if nodes > max_nodes:
                    raise self._too_many(start)
                if deepest > max_depth:
                    raise self._too_deep(start)
                if key is _NO_KEY and height:
                    raise self._complex_key(start)
            elif kind is DocumentStartEvent and parent:
                message = "a second YAML document starts here, and Skyvern takes one; split the bundle, or drop the ---"
                raise self.error("multiple-documents", message, event.start_mark.index)
            elif kind is StreamEndEvent:
                return
            else:
                continue

            if key is _NO_KEY:
                key = keys.setdefault(value, value) if type(value) is str else value
                key_start, key_end = start, end
            elif key is _IN_LIST:
                parent.append(value)
                spans.append((start, start, start, end, style, anchor))
            else:
                span = (key_start, key_end, start, end, style, anchor)
                if key in spans or key is MERGE:
                    self._add_extra(parent, key, value, span)
                else:
                    parent[key] = value
                    spans[key] = span
                key = _NO_KEY

    def _typed(self, event: Any, is_key: bool) -> Any:
        try:
            if event.tag not in (None, "!"):
                return read_tagged(event.tag, event.value)
            if event.value == "<<" and is_key:
                return MERGE
            if event.value == "<<" or (event.value == "=" and not is_key):
                raise ValueError(f"a bare {event.value} has a meaning of its own in YAML; quote it")
            return read_plain(event.value)
        except ValueError as error:
            raise self.error("yaml-syntax", str(error), event.start_mark.index) from None

    def _json_string(self, start: int, end: int) -> str:
        value: str = json.loads(self.text[start:end])
        if re.search("[\ud800-\udfff]", value):
            raise self.error("yaml-syntax", "this string holds half of a surrogate pair", start)
        return value

    def _open_anchor(self, name: str, offset: int) -> None:
        if name in self._anchors:
            # The name is not shown: it may be a password that starts with an ampersand.
            raise self.error("yaml-syntax", "this anchor is defined twice; quote it if it is text", offset)
        self._anchors[name] = None

    def _alias(self, name: str, offset: int) -> tuple[Any, int, int]:
        """Return the value that an alias stands for, its number of nodes, and its depth."""
        found = self._anchors.get(name)
        if found is None:
            # The name is not shown: it may be a password that starts with an asterisk.
            reason = "is inside its own anchor" if name in self._anchors else "has no anchor; quote it if it is text"
            raise self.error("yaml-syntax", f"this alias {reason}", offset)
        value, count, size, height = found
        self._size += size
        if self._size > self.limits.max_expanded_bytes:
            most = f"{self.limits.max_expanded_bytes:,} bytes (16 times max_bytes)"
            raise self.error("limit-exceeded", f"aliases expand to more than the limit of {most}", offset)
        return value, count, height

    def _add_extra(self, mapping: Map, key: Any, value: Any, span: RawSpan) -> None:
        """Record a `<<` merge key or a repeated key in `mapping.extra`. A repeated key's later value wins."""
        if key is MERGE:
            if not all(isinstance(other, dict) for other in merged_maps(value)):
                raise self.error("yaml-syntax", "<< takes a mapping or a list of mappings", span[2])
            mapping.extra.append((key, value, span))
            return
        self.repeated_keys.append((mapping, key, Span(*mapping.spans[key]), Span(*span)))
        mapping.extra.append((key, mapping[key], mapping.spans[key]))
        mapping[key], mapping.spans[key] = value, span

    def _merge(self, mapping: Map) -> None:
        for key, value, _ in reversed(mapping.extra):
            for other in merged_maps(value) if key is MERGE else ():
                for name, item in other.items():
                    mapping.setdefault(name, item)

    def _complex_key(self, offset: int) -> SourceError:
        if self.text.startswith("{{", offset - 1):
            return self.error("yaml-syntax", UNQUOTED_TEMPLATE, offset - 1)
        return self.error("yaml-syntax", "a key cannot be a list or a mapping", offset)

    def _too_deep(self, offset: int) -> SourceError:
        most = min(self.limits.max_depth, DEPTH_CEILING)
        return self.error("limit-exceeded", f"nesting is deeper than the limit of {most} levels (max_depth)", offset)

    def _too_many(self, offset: int) -> SourceError:
        most = f"{self.limits.max_nodes:,} nodes (max_nodes)"
        return self.error("limit-exceeded", f"with aliases expanded, the text is over the limit of {most}", offset)


def _slow_events(text: str) -> Iterator[yaml.Event]:
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, ScalarEvent):
            event.style = event.style or ""  # As libyaml has it.
        yield event


def load(text: str, *, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Return the plain data of a document, as Skyvern reads it. Raises SourceError."""
    return plain(Source(text, limits).root)


_NOT_KEYS = _NO_KEY, _IN_LIST = object(), object()
_SPECIAL_WORDS = frozenset([*WORDS, "<<", "="])
_COMMENT_ON_HEADER = re.compile(r"#(?:(?<= [|>]#)|(?<= [|>][-+0-9]#)|(?<= [|>][-+0-9]{2}#))")  # As in `a: |#note`.
SURROGATE_ESCAPE = re.compile(r"\\u[dD](?=[89a-fA-F])")
