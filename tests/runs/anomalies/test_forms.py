import pytest

from workflow_copilot.runs.anomalies.forms import Form, form_of, mask_of, number_in, read_dates


def form(text: str) -> Form:
    return form_of(mask_of(text))


@pytest.mark.parametrize(
    "texts",
    [
        ("7.50", "-1,234.50", "(12.00)", "1,23,456.78"),
        ("7,50", "1.234,50", "1\u202f234,50"),
        ("$7.50", "-€1,234.50", "USD 12.00", "12.00 £"),
        ("1/2/2024", "12/25/2024"),
        ("May 1, 2024", "September 22nd, 2024", "Tue, Jan 2 2024"),
        ("2024-01-02T09:30:00Z", "2024-01-02 19:30:00.123+01:00"),
        ("ORD-9", "INV-10000"),
        ("Ann", "Jean-Luc O'Brien", "王伟", "Иван Петров"),
    ],
)
def test_texts_of_one_form(texts: tuple[str, ...]) -> None:
    assert len({form(text)[:2] for text in texts}) == 1


def test_texts_of_different_forms() -> None:
    texts = ["7.50", "7,50", "750", "$7.50", "7.5%", "2024-01-02", "01/02/2024", "2 Jan 2024", "ORD-9", "a@b.c", "Ann"]
    assert len({form(text)[:2] for text in texts}) == len(texts)


@pytest.mark.parametrize(("text", "number"), [("$1,234.50", 1234.5), ("1.234,50 €", 1234.5), ("1.234.567", 1234567)])
def test_a_numeral_is_read(text: str, number: float) -> None:
    assert number_in(text, form(text)) == number


@pytest.mark.parametrize(
    ("texts", "style"),
    [
        (["25/01/2024"], "day first"),
        (["01/25/2024"], "month first"),
        (["01/02/2024"], ""),
        ([f"0{day}/03/2024" for day in range(1, 6)], "day first"),
        ([f"0{month}/01/2024" for month in range(1, 6)], ""),
    ],
)
def test_which_part_of_a_date_is_the_day(texts: list[str], style: str) -> None:
    assert read_dates(texts, "99/99/9999")[0] == style
