"""Says what is odd about a run beside what is usual, with masked examples. Workers run this."""

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import one_line, plural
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


def describe(run: Run, deviations: list[Deviation], redactor: RunRedactor) -> list[Anomaly]:
    """Put each deviation of a run in a sentence."""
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
            Anomaly(kind=one.kind, block_label=one_line(label, PATH_CHARS), path=path, description=f"{subject} {odd}.")
        )
    return anomalies


def _short(path: str) -> str:
    return quote(path.removeprefix("extracted_information.").removeprefix("extracted_information[]."))


def _what_is_odd(one: Deviation, field: Field | None, other: str) -> str:
    count, among, trait = round(one.count), round(one.among), one.trait
    where = "" if among <= 1 else " in every row" if count == among else f" in {count} of {among} rows that were read"
    before = f"; that happened in {max(one.usual, 0.01):.0%} of cases before" if one.usual else ""
    usual = _in_words(one.usual_form, one.usual_example)
    if one.field_id == ANY_DATA:
        return f"has no {'data' if trait == EMPTY else 'rows'}, where it always had some"
    if trait == FAILED:
        times = f" {count} of {among} times" if among > 1 else ""
        return f"failed{times} and the run went on, where it usually succeeds{before}"
    if trait in (compare.FEW_ROWS, compare.NO_ROWS):
        if one.field_id == PASSES:
            return f"made {count or 'no'} pass{'es' * (count != 1)}, where it usually makes about {one.usual:,.0f}"
        return f"has {plural(count, 'row') if count else 'no rows'}, where it usually has about {one.usual:,.0f}"
    if trait == EMPTY:
        state = "has no rows" if one.kind == compare.TOO_FEW_ROWS else "is empty" if field else "is missing"
        return f"{state}{where}, where it usually holds {usual}{before}"
    if trait == PLACEHOLDER:
        texts = (value.strip() for value in (field.reading.values if field else ()) if isinstance(value, str))
        shown = next((text for text in texts if text.lower() in forms.PLACEHOLDERS), "NaN")
        return f"holds {quote(shown)}{where}, where it usually holds {usual}"
    if trait in (HEADING, WORDS_FIRST):
        what = f"its own heading{where}" if trait == HEADING else "words in its first row, as a heading would"
        return f"holds {what}, where it usually holds {usual}"
    if trait == compare.SAME_FILE:
        return "shows the same file as in the run before, whose inputs were different; each run usually has its own"
    if one.kind == compare.REPEATED_VALUE:
        thing = "file" if field and field.key == "checksum" else "value"
        what = f"one {thing} {among + 1} times" if count == among else f"{count} repeats among {among + 1} {thing}s"
        return f"shows {what}, where its {thing}s usually differ"
    if trait == COPY:
        return "is the same as another field in every row, where the two usually differ"
    if trait.startswith(compare.SWAPPED):
        return f"and {other} seem to have moved: each looks more like the other usually does than like itself"
    if trait in _STYLES:
        return f"has {_STYLES[trait]}, where it usually has {_STYLES[forms.RIVALS[trait]]}"
    if trait in (compare.LARGER, compare.SMALLER):
        return f"holds numbers about {float(f'{one.count:.1g}'):,.0f} times {trait} than it usually does"
    moved = f"what {other} usually does: " if one.other_id else ""
    return f"holds {moved}{_in_words(trait, _example(field, trait))}{where}, where it usually holds {usual}"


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
