"""Files as people save them give the clean file's values, or a message that names the cause."""

import gzip
import random
import unicodedata
from datetime import date, timedelta

import pytest

from app.core.errors import InputError
from app.sources.files.ambiguity import AmbiguityError
from tests.sources.files.samples import read_sample, read_values

DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y"),
    *("%A %d %B %Y", "%b %d, %Y", "%Y-%m-%dT23:30:00-05:00", "%m/%d/%Y 11:59 PM"),
]


@pytest.mark.parametrize("seed", range(30))
def test_random_format_variations_parse_to_the_same_values(seed):
    rng = random.Random(seed)
    delimiter, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    group, decimal_separator = rng.choice(
        [("", "."), (",", "."), (".", ","), ("\xa0", ","), ("'", ".")]
    )
    date_format, format_header = rng.choice(DATE_FORMATS), rng.choice([str.upper, str.title])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    site = "Peña’s" if encoding == "cp1252" else unicodedata.normalize("NFD", "Peña’s")

    def format_number(value, digits):
        return f"{value:,.{digits}f}".translate(str.maketrans({",": group, ".": decimal_separator}))

    expected, rows = {}, []
    for step in range(16):
        day = date(2026, 3, 1) + timedelta(step)
        census, cold = rng.randint(900, 1200), rng.randint(-99, 99) / 10
        expected["Peña’s", "census", str(day)], expected["Peña’s", "cold", str(day)] = census, cold
        rows.append(
            [day.strftime(date_format), site, format_number(census, 0), format_number(cold, 1)]
        )
    rng.shuffle(rows)
    rows.insert(0, [format_header(name) for name in ("date", "hospital", "census", "cold")])
    rows.insert(rng.randint(1, 9), rng.choice([[], [" "], [""] * 4, rows[0]]))
    rows[:0] = rng.choice([[], [["Bed report"], []], [["Hospital:", "North"], ["Run", "1/2/26"]]])
    rows += rng.choice([[], [["Total", "", "9", "9"]], [[], ["Source", "the bed office"]]])
    lines = [
        delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in row) for row in rows
    ]
    data = line_end.join(lines).encode(encoding)
    assert read_values(rng.choice([data, gzip.compress(data)])) == expected


def test_ambiguous_date_order_raises():
    text = "date,census\n01/02/2026,5\n01/03/2026,6"
    with pytest.raises(
        AmbiguityError, match="row 2, column “date”: “01/02/2026” could have"
    ) as error:
        read_sample(text)
    assert error.value.question.field == "date_order"
    assert [day for _, _, day in read_values(text, date_order="mdy")] == [
        "2026-01-02",
        "2026-01-03",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["987", "1.012"], [987, 1012]), (["1.012", "1.5"], [1.012, 1.5]), (["1.012", "2"], None)],
)
def test_separator_before_three_digits_is_inferred_or_ambiguous(cells, expected):
    text = f"date;census\n2026-03-13;{cells[0]}\n2026-03-14;{cells[1]}"
    if expected:
        assert list(read_values(text).values()) == expected
    else:
        with pytest.raises(AmbiguityError, match="can be read in two ways"):
            read_sample(text)
        assert list(read_values(text, decimal=",").values()) == [1012, 2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "2026-03-13,N,5\n2026-03-14,N,about 6",
            "row 3, column “census”: “about 6” is not a number",
        ),
        ("2026-03-13,N,5\n2026-03-14,N,#DIV/0!", "row 3, column “census”"),
        ("2026-03-13,N,85%", "row 2, column “census”: “85%” is a percentage"),
        ("2026-03-13,N,5\n\n2026-02-30,N,6", "row 4, column “date”: “2026-02-30” is not a date"),
        ("13/03/2026,N,5\n03/14/2026,N,6", "row 2.*day first, but.*row 3.*month first"),
        ("2026-03-13,N,5\n,N,6", "row 3, column “date”: the cell needs a date"),
        ("2026-03-13,N,5\n2026-03-14,,6", "row 3, column “site”: the cell is blank"),
        ("2026-03-13,N,5\nSouth\n2026-03-13,N,6", "row 3, column “date”: “South”"),
        ("2026-03-13,N,5\n2026-03-14,N,1,204", "row 3 has more cells than the header"),
        ('2026-03-13,N,5\n2026-03-14,"N,6', "row 3: a quotation mark is never closed"),
        ('2026-03-13,N,1.5\n2026-03-14,N,"2,5"', "decimal point, but.*row 3.*decimal comma"),
        ("2026-03-13,N,1\x002", "is not a CSV file"),
        ("\n".join(f"2026-0{month}-01,N,5" for month in range(1, 6)), "a month or more apart"),
        ("2026-03-13,120,5\n2026-03-14,125,6", "“site” could hold counts or site codes"),
        ("25-12-31,N,5\n26-01-01,N,6\n26-01-02,N,7", "may have the year first"),
        ("2026-10-03,N,5\n2026-11-03,N,5\n2026-12-03,N,5\n13/03/2026,N,5", "row 5.*swapped"),
        ("", "no rows below its header"),
    ],
)
def test_an_error_names_row_column_and_cause(rows, message):
    with pytest.raises(InputError, match=message):
        read_sample(f"date,site,census\n{rows}")


def test_a_hospital_with_only_a_total_keeps_it():
    text = "date,hospital,unit,census\n2026-03-13,A,ICU,5\n2026-03-13,A,All,5\n2026-03-13,B,All,9"
    assert [site for site, _, _ in read_values(text)] == ["A / ICU", "B"]
