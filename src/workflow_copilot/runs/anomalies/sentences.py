"""Says what is odd about a run beside what is usual, with masked examples. Workers run this."""

from typing import NamedTuple

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Anomaly, Run
from workflow_copilot.workflow.wording import quote

from . import compare, forms
from .columns import AS, COPY, EMPTY, FAILED, HEADING, IS, PLACEHOLDER, READ_CHARS, WORDS_FIRST
from .compare import Deviation
from .fields import ROOT, Field
from .presence import ANY_DATA
from .profile import PASSES, read_blocks

PATH_CHARS = 200

_FAMILIES = {
    forms.NUMBER: "numbers",
    forms.NUMERAL: "numbers as text",
    forms.DATE: "dates",
    forms.CODE: "codes",
    forms.TEXT: "words",
    forms.EMAIL: "email addresses",
    forms.URL: "URLs",
    forms.FLAG: "true or false",
    forms.LIST: "lists",
    forms.OBJECT: "objects",
}
_STYLES = {
    forms.GROUPED: "a separator between thousands",
    forms.UNGROUPED: "no separator between thousands",
    forms.DAY_FIRST: "the day before the month",
    forms.MONTH_FIRST: "the month before the day",
}


class _Oddity(NamedTuple):
    predicate: str
    """The sentence, after its subject."""
    found: str
    usual: str


def describe(run: Run, deviations: list[Deviation], redactor: RunRedactor) -> list[Anomaly]:
    """Put each deviation of a run in a sentence, and in two phrases to show side by side."""
    fields = {(label, one.id): one for label, _, found in read_blocks(run) for one in found}

    def path_of(label: str, field_id: str, known: str = "") -> str:
        path = fields[label, field_id].path if (label, field_id) in fields else known
        return one_line(redactor.show(path, PATH_CHARS), PATH_CHARS)

    anomalies = []
    for one in deviations:
        label, path = one.block_label, path_of(one.block_label, one.field_id, one.name)
        if one.field_id == PASSES:
            subject = f"The block {quote(label)}"
        elif one.field_id in (ROOT, ANY_DATA):
            subject = f"The output of {quote(label)}"
        else:
            subject = _short(path) if path else "A field"
        odd = _what_is_odd(one, fields.get((label, one.field_id)), _short(path_of(label, one.other_id)))
        anomalies.append(
            Anomaly(
                kind=one.kind,
                block_label=one_line(label, PATH_CHARS),
                path=path,
                description=f"{subject} {odd.predicate}.",
                found=odd.found,
                usual=odd.usual,
            )
        )
    return anomalies


def _short(path: str) -> str:
    return quote(path.removeprefix("extracted_information.").removeprefix("extracted_information[]."))


def _what_is_odd(one: Deviation, field: Field | None, other: str) -> _Oddity:
    count, among, trait = round(one.count), round(one.among), one.trait
    where = "" if among <= 1 else " in every row" if count == among else f" in {count} of {among} rows that were read"
    before = f"; that happened in {max(one.usual, 0.01):.0%} of cases before" if one.usual else ""
    usual = _in_words(one.usual_form, one.usual_example)

    def holds(found: str, whose: str = "") -> _Oddity:
        return _Oddity(f"holds {whose}{found}, where it usually holds {usual}", found, usual)

    if one.field_id == ANY_DATA:
        what = "data" if trait == EMPTY else "rows"
        return _Oddity(f"has no {what}, where it always had some", f"no {what}", f"some {what}")
    if trait == FAILED:
        found = f"failed {count} of {among} times" if among > 1 else "failed"
        return _Oddity(f"{found} and the run went on, where it usually succeeds{before}", found, "succeeds")
    if trait in (compare.FEW_ROWS, compare.NO_ROWS):
        return _too_few(count, one.usual, are_passes=one.field_id == PASSES)
    if trait == EMPTY:
        verb, state = (
            ("has", "no rows") if one.kind == compare.TOO_FEW_ROWS else ("is", "empty" if field else "missing")
        )
        return _Oddity(f"{verb} {state}{where}, where it usually holds {usual}{before}", state + where, usual)
    if trait == PLACEHOLDER:
        texts = (value.strip() for value in (field.reading.values if field else ()) if isinstance(value, str))
        return holds(quote(next((text for text in texts if text.lower() in forms.PLACEHOLDERS), "NaN")) + where)
    if trait in (HEADING, WORDS_FIRST):
        return holds(f"its own heading{where}" if trait == HEADING else "words in its first row, as a heading would")
    if trait == compare.SAME_FILE:
        found = "the same file as in the run before"
        predicate = f"shows {found}, whose inputs were different; each run usually has its own"
        return _Oddity(predicate, found, "another file in each run")
    if one.kind == compare.REPEATED_VALUE:
        thing = "file" if field and field.key == "checksum" else "value"
        found = f"one {thing} {among + 1} times" if count == among else f"{count} repeats among {among + 1} {thing}s"
        return _Oddity(f"shows {found}, where its {thing}s usually differ", found, f"different {thing}s")
    if trait == COPY:
        found = "the same as another field in every row"
        return _Oddity(f"is {found}, where the two usually differ", found, "values of its own")
    if trait.startswith(compare.SWAPPED):
        predicate = f"and {other} seem to have moved: each looks more like the other usually does than like itself"
        return _Oddity(predicate, f"values like those of {other}", "values of its own")
    if trait in _STYLES:
        found, rival = _STYLES[trait], _STYLES[forms.RIVALS[trait]]
        return _Oddity(f"has {found}, where it usually has {rival}", found, rival)
    if trait in (compare.LARGER, compare.SMALLER):
        found = f"numbers about {float(f'{one.count:.1g}'):,.0f} times {trait}"
        return _Oddity(f"holds {found} than it usually does", found, usual)
    moved = f"what {other} usually does: " if one.other_id else ""
    return holds(_in_words(trait, _example(field, trait)) + where, moved)


def _too_few(count: int, typical: float, *, are_passes: bool) -> _Oddity:
    one, many = ("pass", "passes") if are_passes else ("row", "rows")
    did, does = ("made", "makes") if are_passes else ("has", "has")
    found, about = f"{f'{count:,}' if count else 'no'} {one if count == 1 else many}", f"about {typical:,.0f}"
    return _Oddity(f"{did} {found}, where it usually {does} {about}", found, f"{about} {many}")


def _example(field: Field | None, trait: str) -> str:
    """Return the mask of a value that has this family or form."""
    for value in field.reading.values if field else ():
        if isinstance(value, str):
            form = forms.form_of(forms.mask_of(value.strip()[:READ_CHARS]))
            if trait in (IS + form.family, f"{AS}{form.family} {form.form}"):
                return form.example
    return ""


def _in_words(trait: str, example: str) -> str:
    family, _, form = trait[len(IS) :].partition(" ")
    if family == forms.NUMBER and form:
        return "whole numbers" if form == "9" else "numbers such as 9.99"
    if family == forms.TEXT and form:
        return form
    words = _FAMILIES.get(family, "values")
    return (
        f"{words} such as {quote(example)}" if example and family in (forms.NUMERAL, forms.DATE, forms.CODE) else words
    )
