"""Repairs YAML and JSON syntax errors. A repair is kept only if the whole text can then be parsed."""

import json
import re
from collections.abc import Callable, Iterator

from ..checks.rules.yaml_pitfalls import ESCAPE, json_yaml_conflicts
from ..document.offsets import EditedText, replace_spans
from ..document.scalars import write_scalar
from ..document.source import BOM, Source, SourceError
from ..document.tree import same
from ..limits import Limits
from ..wording import escaped
from .working_copy import PendingRepair

Change = tuple[EditedText, list[PendingRepair]]
"""One edit of the text, with the repairs that it makes."""
_Replacement = tuple[int, int, str, str]
"""A replacement is its start, its end, the new text, and the message to report, which may be empty."""

_FENCE = re.compile(r"^( *+)(?:`{3,}+|~{3,}+) ?[\w-]*[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_QUOTED = r"""(?:"(?>(?:[^"\\]++|\\.)*)"|'(?>(?:[^']++|'')*)')"""
_KEY = rf"(?:&\S++ )?(?:[\w.-]++(?: [\w.-]++){{0,5}}|{_QUOTED}|<<)"
_ENTRY = re.compile(rf"(?P<margin> *(?:[-?:] +)*)(?:(?P<key>{_KEY}):(?:[ \t]+|$))?(?P<value>.*)", re.DOTALL)
_BLOCK_SCALAR = re.compile(r"(?:[&!]\S+ +)*[|>][-+0-9]*(?:\s*#.*)?")
_BEFORE_COMMENT = re.compile(rf"(?>(?:(?<![^\s\[{{,:]){_QUOTED}|\S|[ \t]++(?!#))*)(?P<gap>[ \t]*+)")
# In a flow collection: a quoted value or comment to pass over, or an unquoted value up to its comma or bracket.
_FLOW_VALUE = re.compile(
    rf"{_QUOTED}| #.*|(?:(?<=[\w\"']: )|(?<=\[)|(?<=, )(?=\{{\{{))"
    rf"(?P<value>(?:\{{\{{[^{{}}]*+\}}\}}|[^\s\"'{{}}\[\],&*!])"
    rf"(?>(?:\{{\{{[^{{}}]*+\}}\}}|[^{{}}\[\],#]++|(?<! )#)*))"
)
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\")
_FIELD_INSIDE = re.compile(r"(?:^|\s)(?:[a-z]+(?:_[a-z]+)+|label): ")


def repair(text: str, limits: Limits) -> tuple[Source, list[Change]] | None:
    """Return the parsed text and the changes that made it parse, or None if no safe changes do."""
    # Each line is tried by itself, which is not worth it for a text that cannot be a workflow.
    if "blocks" not in text or text.count("\n") > 20 * limits.max_blocks:
        return None
    bom = BOM if text.startswith(BOM) else ""
    readings = []
    # How wide a tab was meant to be is unknown, so the widths that give a readable text must agree.
    for width in (2, 4, 8) if re.search(r"^ *\t", text, re.MULTILINE) else (2,):
        if reading := _read_repaired(
            bom,
            text.removeprefix(BOM),
            limits,
            [_fences, _empty_documents, _no_break_spaces, _tabs(width), _unquoted_values],
        ):
            readings.append(reading)
    return readings[0] if readings and all(same(source.root, readings[0][0].root) for source, _ in readings) else None


def _read_repaired(
    bom: str, text: str, limits: Limits, repairers: list[Callable[[str], Iterator[_Replacement]]]
) -> tuple[Source, list[Change]] | None:
    """Apply the repairers in turn until the text parses. Return None if it never does, or is not a workflow."""
    changes: list[Change] = []
    for repairer in repairers:
        found = list(repairer(text))
        if not found:
            continue
        source = _read(bom, text, found, limits)
        if source and repairer is _unquoted_values and len(found) * len(text) <= 2 * limits.max_bytes:
            # Lines were judged one by one, which can mislead: keep only the changes that the whole text needs.
            found = [one for one in found if not _read(bom, text, [o for o in found if o is not one], limits)]
            source = _read(bom, text, found, limits)
        edited = EditedText.replacing(text, [replacement[:3] for replacement in found])
        rule = "multiple-documents" if repairer is _empty_documents else "yaml-syntax"
        changes.append((edited, [PendingRepair(rule, message, start) for start, _, _, message in found if message]))
        text = edited.text
        if source:
            is_workflow = isinstance(source.root, dict) and {"workflow_definition", "blocks"} & source.root.keys()
            return (source, changes) if is_workflow else None
    return None


def _read(bom: str, text: str, replacements: list[_Replacement], limits: Limits) -> Source | None:
    try:
        return Source(bom + replace_spans(text, [replacement[:3] for replacement in replacements]), limits)
    except SourceError:
        return None


def repair_json(source: Source) -> tuple[Source, list[Change]]:
    """Rewrite the parts of a JSON text that a YAML parser would refuse or misread."""
    conflicts = json_yaml_conflicts(source)
    if not conflicts:
        return source, []
    edited = EditedText.replacing(source.text, [conflict[1:] for conflict in conflicts])
    messages = {"tabs": "replaced each tab in the JSON with spaces", "pair": "wrote out each pair of \\u escapes"}
    first = {kind: start for kind, start, _, _ in reversed(conflicts)}
    try:
        repaired = Source(source.bom + edited.text, source.limits)
    except SourceError:
        return source, []  # The spaces take it past the size limit.
    return repaired, [
        (edited, [PendingRepair("json-not-yaml", messages[kind], start) for kind, start in first.items()])
    ]


def without_fences(text: str) -> str:
    """Blank out a Markdown code fence and the prose around it, keeping the line numbers of the YAML inside."""
    body = text.removeprefix(BOM)
    blanks = [(start, end, re.sub(r"[^\r\n]", " ", body[start:end])) for start, end, _, _ in _fences(body)]
    return replace_spans(body, blanks) if blanks else text


def _fences(text: str) -> Iterator[_Replacement]:
    # A fence that is indented further than the text's first line belongs to a value.
    margin = _indent(text.lstrip("\r\n"))
    fences = [fence for fence in _FENCE.finditer(text) if len(fence[1]) <= margin]
    if len(fences) == 1 and not text[fences[0].end() :].strip():
        yield *fences[0].span(), "", "removed a Markdown code fence"
    elif len(fences) in (1, 2):
        around = text[: fences[0].start()] + (text[fences[1].end() :] if fences[1:] else "")
        if not re.search(r"^(?:title|workflow_definition|blocks):", around, re.MULTILINE):
            yield (
                0,
                fences[0].end(),
                "",
                f"removed the Markdown code fence{' and the text around it' if around.strip() else ''}",
            )
            yield from ((fence.start(), len(text), "", "") for fence in fences[1:])


def _empty_documents(text: str) -> Iterator[_Replacement]:
    markers = list(re.finditer(r"^---[ \t]*(?:\r?\n|\Z)", text, re.MULTILINE))
    for marker, end in zip(markers, [*(marker.start() for marker in markers[1:]), len(text)], strict=False):
        if re.compile(r"(?>(?:\s+|#.*)*)").fullmatch(text, marker.end(), end):
            yield *marker.span(), "", "removed a --- that starts an empty document"


def _no_break_spaces(text: str) -> Iterator[_Replacement]:
    """Replace the no-break spaces that text from a web page often has in its indentation and after its keys."""
    message = "replaced each no-break space in the indentation, or after a key, with a space"
    for start in re.finditer(r"^(?>(?:-?[ \xa0])*)(?:\w+:\xa0)?", text, re.MULTILINE) if "\xa0" in text else ():
        if "\xa0" in start[0]:
            yield *start.span(), start[0].replace("\xa0", " "), message
            message = ""


def _tabs(width: int) -> Callable[[str], Iterator[_Replacement]]:
    """Return a repairer that replaces tabs by spaces, with tab stops `width` columns apart."""

    def repairer(text: str) -> Iterator[_Replacement]:
        message = "replaced each tab in the indentation, or around a value, with spaces"
        # Within a block scalar, tabs past the scalar's own indentation are a part of its text.
        scalar_column, scalar_margin = -1, None
        for line in _LINE.finditer(text):
            margin = line[0][: len(line[0]) - len(line[0].lstrip(" \t"))]
            if scalar_column >= 0 and (not line[0].strip() or len(margin.expandtabs(width)) > scalar_column):
                if scalar_margin is None and line[0].strip():
                    scalar_margin = margin
                margin = scalar_margin if scalar_margin and margin.startswith(scalar_margin) else margin
                spaced = margin.expandtabs(width) + line[0][len(margin) :]
            else:
                spaced = margin.expandtabs(width) + re.sub(r"^(-|(?:- )?[\w-]+:)\t+", r"\1 ", line[0][len(margin) :])
                content = spaced.rstrip()
                spaced = content + spaced[len(content) :].replace("\t", "")
                if "\t" in spaced and (before := _BEFORE_COMMENT.match(spaced)):
                    spaced = spaced[: before.start("gap")] + before["gap"].replace("\t", " ") + spaced[before.end() :]
                entry = _entry(spaced)
                scalar_column, scalar_margin = _column(entry) if _BLOCK_SCALAR.fullmatch(entry["value"]) else -1, None
            if spaced != line[0]:
                yield *line.span(), spaced, message
                message = ""

    return repairer


def _entry(line: str) -> re.Match[str]:
    entry = _ENTRY.match(line.rstrip())
    assert entry, "every part of the pattern is optional"
    return entry


def _column(entry: re.Match[str]) -> int:
    """Return the column of a line's key or dash. Lines that are indented further continue its value."""
    return len(entry["margin"]) if entry["key"] else len(entry["margin"].rstrip()) - 1


def _unquoted_values(text: str) -> Iterator[_Replacement]:
    """Put quotes around each value that cannot be parsed as it stands."""
    lines = list(_LINE.finditer(text))
    index = 0
    while index < len(lines):
        first, entry = lines[index], _entry(lines[index][0])
        index += 1
        value, start = entry["value"], first.start() + entry.start("value")
        opens_a_collection = re.fullmatch(r"(?:[&!]\S+ *)?(?:#.*)?", value)
        if opens_a_collection or not (entry["key"] or entry["margin"].strip()):
            continue
        end = start + len(value)
        while index < len(lines) and (not lines[index][0].strip() or _indent(lines[index][0]) > _column(entry)):
            if lines[index][0].strip() and not lines[index][0].lstrip().startswith("#"):
                end = lines[index].start() + len(lines[index][0].rstrip())
            index += 1
        written = text[start:end]
        if _BLOCK_SCALAR.fullmatch(value) or re.fullmatch(r"\*[\w-]+(?: +#.*)?", value) or _is_readable(written):
            continue
        what = f"the value of {escaped(entry['key'][:80])}" if entry["key"] else "a list item"
        if re.match(r"\{(?![{%])|\[", written) and not re.fullmatch(r"\[[^\[\]{}]*\] *[^\s#].*", written):
            for inner in filter(_needs_quotes_in_flow, _FLOW_VALUE.finditer(text, start, end)):
                unquoted = inner["value"].rstrip()
                quoted = write_scalar(unquoted, style='"')
                yield inner.start(), inner.start() + len(unquoted), quoted, f"put quotes around a part of {what}"
        elif meant := _meant_text(written):
            quoted = write_scalar(meant[1], style="'" if "\\" in meant[1] and meant[1].isprintable() else '"')
            yield start, start + len(meant[0]), quoted, f"put {what} in quotes that YAML can read"


def _needs_quotes_in_flow(match: re.Match[str]) -> bool:
    value = (match["value"] or "").rstrip()
    is_pair_in_list = ": " in value and match.string[match.start() - 1] == "["
    looks_like_fields = "\n" in value or _FIELD_INSIDE.search(value) or is_pair_in_list
    return bool(re.search(r"\{\{|\?|: ", value)) and not looks_like_fields


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_readable(value: str) -> bool:
    if re.fullmatch(r"[\w][\w ./-]*", value):
        return True
    try:
        Source(f"key: {value}")
    except SourceError as error:
        return "alias" in error.message and value.startswith(("[", "{"))
    return True


def _meant_text(written: str) -> tuple[str, str] | None:
    """For a value that YAML rejects, return (its source less any comment, the intended string), or None if unsure."""
    lines = [line.strip() for line in written.split("\n")]
    # A line that looks like a field of its own is more likely indented wrongly than a part of the text.
    if any(not line or re.match(r"- |[a-z_]+:(?:\s|$)", line) for line in lines[1:]):
        return None
    comment = re.search(r" +# [^\n\"']*$|(?<=[\"'}]) +#[^\n\"']*$", written[-500:])
    written = written[: len(written) - len(comment[0])] if comment else written
    text = " ".join(line.strip() for line in written.split("\n"))
    quote = text[0] if text[0] in "\"'" else ""
    if _FIELD_INSIDE.search(text) or (quote and text.count(quote) == 1) or text.endswith(('",', "',", "},", "],")):
        return None
    # 'it's here' and "C:\dir" were meant as quoted. "Save" or "Cancel" only begins and ends with a quotation.
    if quote and text.endswith(quote) and not re.match(rf"{quote}[^{quote}]*[^\s{quote}]{quote}[\s,]", text):
        inner = _meant_inside(quote, text[1:-1])
        return None if inner is None else (written, inner)
    return written, text


def _meant_inside(quote: str, text: str) -> str | None:
    """Return the intended string for a badly escaped quoted value, or None if its backslashes are ambiguous."""
    text = ESCAPE.sub(_plain_escape, text)
    if quote == "'" or "\\" not in text:
        return text
    try:
        read = Source(f'"{text}"').root
        return read if isinstance(read, str) else None  # With a quote inside, it may read as a mapping.
    except SourceError:
        is_path = _WINDOWS_PATH.search(text) and not re.search(r'\\["\\]|\s\\', text)
        return text if is_path or not re.search(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4})', text) else None


def _plain_escape(escape: re.Match[str]) -> str:
    """Replace an escape that YAML lacks, a surrogate pair or an escaped apostrophe, by its character."""
    return str(json.loads(f'"{escape[0]}"')) if escape["pair"] else "'" if escape[0] == "\\'" else escape[0]
