"""Parses dates and times. One date order applies to a whole file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import filterfalse
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import DateOrder
from app.sources.files.number_parser import is_missing
from app.sources.files.table import Column

FIRST_YEAR, LAST_YEAR = 1900, 2250
NO_TIME = -1
NO_OFFSET = 2**20

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTHS, 1) for spelling in (name, name[:3])
}
_WEEKDAY = re.compile(r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b\.?")
_TIME = re.compile(r"[T_, :] ?(?:at )?\d\d?(?::\d\d|\.\d\d\.\d\d(?:\.\d+)? [AP]M).*")
_CLOCK = re.compile(
    r"[T_, :]*(?:at )?(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)? ?"
    r"(?:(z|utc|gmt|([+-])(\d\d):?(\d\d)?)|[ecmp][sd]?t|bst|ces?t)?",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(\d{1,4})(?:[-/.] ?| )(\d\d?)(?:[-/.] ?| )(\d{1,4})\.?")
_ISO_WEEK = re.compile(r"(\d{4})-?w(\d\d)")
_WEEK_ENDING = re.compile(r"^(w/e|week ending) ")
# What systems and people write for the end of a stay that has not ended.
_OPEN_END_PLACEHOLDER = re.compile(
    r"(\d\d?\D\d\d?\D)?(9999|2999|4712|1899|1900|1753|0001|0000)(\D|$)|99991231|00000000"
    r"|(still in.*|in.?house|current|active|open|not discharged)$",
    re.IGNORECASE,
)
_EXCEL_EPOCH = date(1899, 12, 30)
_EPOCH = date(1970, 1, 1).toordinal()
_NOT_A_DAY = np.iinfo(np.int64).min
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True, eq=False)
class Timestamps:
    """As written: the day, the seconds into it, and the seconds ahead of UTC."""

    days: NDArray[np.datetime64]
    seconds: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def fill_missing(self, other: Timestamps) -> Timestamps:
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Timestamps(*(np.where(np.isnat(self.days), *pair) for pair in pairs))


def parse_times_of_day(column: Column) -> NDArray[np.int64]:
    """Times of day that have a column to themselves: 14:30, 1430, or 14 if all are hours."""
    are_hours = all(len(text) <= 2 for text in column.texts if text.isdecimal())

    def parse_seconds(text: str) -> int:
        if re.fullmatch(r"0\.\d{3,}", text):
            return round(float(text) * 86400)
        if text.isdecimal():
            text = f"{text}:00" if are_hours else f"{text[:-2] or 0}:{text[-2:]:0>2}"
        # A spreadsheet may put its day zero in front.
        return _parse_time_of_day(re.sub(r"^(1899-12-3.|1900-01-01) ?", "", text))[0]

    return column.map_cells(parse_seconds, np.int64)


def check_no_placeholder(column: Column, days: NDArray[np.datetime64]) -> None:
    """A blank or mistyped date often comes out as one lone day, long before the others."""
    first, *others = np.unique(days)
    if others and others[0] - first > np.timedelta64(3653, "D"):
        text = column.texts[column.codes[days.argmin()]]
        raise column.build_error(text, "is over ten years before every other date")


def parse_birth_year(text: str) -> float:
    """Needs no order of day and month. NaN for a two-digit year, whose century is a guess."""
    match = re.search(r"(?<!\d)(19|2[012])\d\d(?=(\d{4})?(?!\d))", text)
    return float(match[0]) if match else np.nan


def has_dates(column: Column, allow_numbers: bool = False) -> bool:
    """Return whether most sampled cells are dates. `allow_numbers` accepts 46094 and 20260313."""
    non_missing = [
        text
        for text in column.texts[:20]
        if not (is_missing(text) or _OPEN_END_PLACEHOLDER.match(text))
    ]
    dated = [
        text
        for text in non_missing
        if looks_like_date(text) or (allow_numbers and _try_parse_day(text, "dmy"))
    ]
    return 2 * len(dated) > len(non_missing)


def looks_like_date(text: str) -> bool:
    """Plain numbers do not, although a date column may hold them."""
    day = _TIME.sub("", text)
    return (
        6 <= len(day) <= 40
        and not day.replace(".", "", 1).isdigit()
        and any(_try_parse_day(day, order) for order in ("dmy", "mdy"))
    )


def infer_date_order(
    columns: Iterable[Column], explicit_order: DateOrder | None
) -> DateOrder | None:
    """None when the dates read the same in either order."""
    if explicit_order:
        return explicit_order
    evidence_by_order: dict[str, tuple[Column, str]] = {}
    ambiguous_cell = None
    for column, _ in (timestamp_column.split_suffix(_TIME) for timestamp_column in columns):
        _check_not_year_first(column)
        _check_not_half_converted(column)
        for text in filterfalse(_OPEN_END_PLACEHOLDER.match, column.texts):
            day_first, month_first = _try_parse_day(text, "dmy"), _try_parse_day(text, "mdy")
            if day_first and month_first:
                ambiguous_cell = ambiguous_cell or (day_first != month_first and (column, text))
            elif day_first or month_first:
                evidence_by_order.setdefault("dmy" if day_first else "mdy", (column, text))
    if len(evidence_by_order) == 2:
        first, second = (column.describe_cell(text) for column, text in evidence_by_order.values())
        names = [_ORDER_NAMES[order] for order in evidence_by_order]
        raise InputError(f"{first} is written {names[0]}, but {second} is written {names[1]}.")
    if ambiguous_cell and not evidence_by_order:
        raise AmbiguityError(
            "date_order",
            f"{ambiguous_cell[0].describe_cell(ambiguous_cell[1])} "
            f"could have the day or the month first.",
            {order: _ORDER_NAMES[order] for order in ("dmy", "mdy")},
        )
    return next((order for order in get_args(DateOrder) if order in evidence_by_order), None)


def _check_not_year_first(column: Column) -> None:
    """Raise AmbiguityError if reading dates such as 26-03-01 year first gives the shortest span."""
    texts = [text for text in column.texts if re.fullmatch(r"\d\d\D\d\d\D\d\d", text)]
    spans = {}
    for order in _ORDER_NAMES:
        days = [day for text in texts if (day := _try_parse_day(text, order))]
        if days and len(days) == len(texts):
            spans[order] = max(days) - min(days)
    if spans and min(spans, key=spans.__getitem__) == "ymd":
        choices = {order: _ORDER_NAMES[order] for order in spans}
        raise AmbiguityError(
            "date_order", f"{column.describe_cell(texts[0])} may have the year first.", choices
        )


def _check_not_half_converted(column: Column) -> None:
    """A spreadsheet set for another country swaps the dates it can, and leaves the rest as text."""
    iso_dates = [text for text in column.texts if re.fullmatch(r"\d{4}-\d\d-\d\d", text)]
    text_matches = [
        match for text in column.texts if (match := re.match(r"(\d\d?)\D(\d\d?)\D\d", text))
    ]
    swappable = all(int(text[-2:]) <= 12 for text in iso_dates)
    if (
        len(iso_dates) > 2
        and swappable
        and text_matches
        and all(max(map(int, match.groups())) > 12 for match in text_matches)
    ):
        raise column.build_error(
            text_matches[0].string,
            "is text among real dates that all fall before the 13th, so a spreadsheet has probably "
            "swapped their day and month. Export it again, or set date_order if they are right",
        )


def parse_timestamps(column: Column, order: DateOrder | None, required: bool = True) -> Timestamps:
    def parse_day_number(text: str) -> int:
        if is_missing(text) and required:
            raise ValueError("needs a date")
        if is_missing(text) or (not required and _OPEN_END_PLACEHOLDER.match(text)):
            return _NOT_A_DAY
        return _parse_day_number(text, order or "dmy")

    days, times_of_day = column.split_suffix(_TIME)
    numbers = days.map_cells(parse_day_number, np.int64)
    seconds, offsets = times_of_day.map_cells(_parse_time_of_day, np.int64).reshape(-1, 2).T
    seconds = np.maximum(seconds, days.map_cells(_parse_serial_seconds, np.int64))
    return Timestamps(numbers.astype("datetime64[D]"), seconds, offsets)


def _parse_serial_seconds(text: str) -> int:
    """A spreadsheet's serial number holds the time of day as its fraction."""
    return round(float(text) % 1 * 86400) if re.fullmatch(r"\d{5}\.\d+", text) else NO_TIME


def _parse_day_number(text: str, order: str) -> int:
    day = _try_parse_day(text, order)
    if day:
        return day.toordinal() - _EPOCH
    if re.fullmatch(r"\d{4}-\d\d", text):
        raise ValueError("is a month, and Wardcast needs daily or weekly values")
    if looks_like_date(text):
        raise ValueError(f"is not a date with the {_ORDER_NAMES[order]}")
    raise ValueError("is not a date. Write it like 2027-01-31")


def _try_parse_day(text: str, order: str) -> date | None:
    try:
        day = _parse_day(text.lower().lstrip("'"), order)
    except ValueError, KeyError, OverflowError:
        return None
    return day if FIRST_YEAR <= day.year <= LAST_YEAR else None


def _parse_day(text: str, order: str) -> date:
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):
        return _EXCEL_EPOCH + timedelta(days=int(float(text)))
    if match := _ISO_WEEK.fullmatch(text):
        return date.fromisocalendar(int(match[1]), int(match[2]), 7)
    text = _WEEKDAY.sub("", _WEEK_ENDING.sub("", text)).strip(" ,()")
    if match := _NUMERIC.fullmatch(text):
        parts = dict(zip("ymd" if len(match[1]) == 4 else order, match.groups(), strict=True))
        return date(_parse_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    words = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b", "", text))
    (month,) = (word for word in words if not word.isdigit())
    day, year = (word for word in words if word.isdigit())
    if len(day) == 4:
        day, year = year, day
    return date(_parse_year(year), _MONTH_NUMBERS[month], int(day))


def _parse_year(text: str) -> int:
    if len(text) != 2:
        return int(text)
    return int(text) + (2000 if int(text) < 69 else 1900)


def _parse_time_of_day(text: str) -> tuple[int, int]:
    if is_missing(text):
        return NO_TIME, NO_OFFSET
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError("has a time that cannot be read. Write it like 2027-01-31 14:30")
    hour, minute, second = int(match[1]), int(match[2]), int(match[3] or 0)
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4].lower() == "p")
    seconds = 3600 * hour + 60 * minute + second
    if seconds > 86400 or minute > 59 or second > 60:
        raise ValueError("has a time that does not exist")
    if not match[5]:
        return seconds, NO_OFFSET
    offset = 3600 * int(match[7] or 0) + 60 * int(match[8] or 0)
    return seconds, -offset if match[6] == "-" else offset
