"""Reads YAML that `Source` refuses, but that still has a structure: several documents, tags, a template as a key."""

import json
from typing import Any

import yaml

from ..document.source import SURROGATE_ESCAPE
from ..document.tree import COLLECTION, MERGE, Map, RawSpan, Seq, merged_maps
from ..limits import DEPTH_CEILING


def read_documents(text: str) -> list[tuple[Any, RawSpan]]:
    """Each document as `Source` would give it, but with every scalar as text. Raises YAMLError or ValueError."""
    try:
        nodes = list(yaml.compose_all(text, yaml.CBaseLoader))
    except yaml.YAMLError:
        if not SURROGATE_ESCAPE.search(text):
            raise
        # JSON writes an emoji as two escapes, which the parser refuses. These stand-ins are as long.
        nodes = list(yaml.compose_all(SURROGATE_ESCAPE.sub(r"\\uE", text), yaml.CBaseLoader))
    read: dict[int, tuple[Any, RawSpan]] = {}

    def visit(node: yaml.Node, depth: int) -> tuple[Any, RawSpan]:
        if depth > DEPTH_CEILING:
            raise ValueError("nested too deeply")
        if id(node) not in read:
            start, end = node.start_mark.index, node.end_mark.index
            value: Any
            if isinstance(node, yaml.ScalarNode):
                value, style = node.value, node.style or ""
                if style == '"' and not value.isascii() and SURROGATE_ESCAPE.search(text, start, end):
                    value = json.loads(text[start:end])
            elif isinstance(node, yaml.SequenceNode):
                value, style = _list([visit(item, depth + 1) for item in node.value]), COLLECTION
            else:
                entries = [(visit(key, depth + 1), visit(item, depth + 1)) for key, item in node.value]
                value, style = _mapping(entries), COLLECTION
            read[id(node)] = value, (start, start, start, end, style, None)
        return read[id(node)]

    return [visit(node, 0) for node in nodes]


def _list(items: list[tuple[Any, RawSpan]]) -> Seq:
    result = Seq(value for value, _ in items)
    result.spans = [span for _, span in items]
    return result


def _mapping(entries: list[tuple[tuple[Any, RawSpan], tuple[Any, RawSpan]]]) -> Map:
    result = Map()
    result.spans, result.hidden = {}, []
    for (key, key_span), (value, value_span) in entries:
        span = (key_span[2], key_span[3], *value_span[2:])
        if not isinstance(key, str):  # What is in it belongs to the field, as what is merged does.
            result.hidden += [(MERGE, key, key_span), ("?", value, span)]
        elif key == "<<" and not key_span[4]:
            result.hidden.append((MERGE, value, span))
            for other in merged_maps(value):
                result.update(other | result if isinstance(other, dict) else {})
        else:
            if key in result.spans:
                result.hidden.append((key, result[key], result.spans[key]))
            result[key], result.spans[key] = value, span
    return result
