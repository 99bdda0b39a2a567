"""Recognises tables about single patients from their cells, whatever their headers."""

from itertools import permutations

import numpy as np

from app.core.errors import InputError
from app.sources.files import dates, synonyms
from app.sources.files.number_parser import is_missing, looks_like_number
from app.sources.files.table import Table

SAMPLE_SIZE = 200
MAX_DATE_COLUMNS = 8
MAX_MEDIAN_STAY_DAYS = 365
MIN_IDENTIFIER_DIGITS = 5


def take_sample(table: Table) -> Table:
    return table.filter_rows(np.arange(len(table)) % (len(table) // SAMPLE_SIZE + 1) == 0)


def has_count_columns(sample: Table) -> bool:
    """Return whether a header names a count or a day, as in a table of counts."""
    return any(
        dates.looks_like_date(header)
        or (
            (
                synonyms.match_measure(header) not in (None, "icu", "ventilated")
                or synonyms.match_role(header) == "value"
            )
            and _has_numbers(sample[header].texts)
        )
        for header in sample.headers
    )


def _has_numbers(texts: list[str]) -> bool:
    return 2 * sum(looks_like_number(text) or is_missing(text) for text in texts) >= len(texts)


def find_period_columns(sample: Table, headers: list[str]) -> list[tuple[str, str]]:
    """Return the pairs of `headers` whose dates could be an admission and its discharge."""
    dated_headers = [header for header in headers if dates.has_dates(sample[header])]
    return [
        (first, last)
        for first, last in permutations(dated_headers[:MAX_DATE_COLUMNS], 2)
        if _is_period(sample, first, last)
    ]


def _is_period(sample: Table, first: str, last: str) -> bool:
    for order in ("dmy", "mdy"):
        try:
            starts, ends = (
                dates.parse_timestamps(sample[header], order, False).days
                for header in (first, last)
            )
        except InputError:
            continue
        lengths = (ends - starts) / np.timedelta64(1, "D")
        lengths = lengths[~np.isnan(lengths)]
        # The first and last days of reporting periods are a week or a month apart.
        is_fixed = len(lengths) > 2 and (
            np.ptp(lengths) == 0 or (lengths.min() >= 27 and lengths.max() <= 31)
        )
        if (
            len(lengths)
            and not is_fixed
            and np.mean(lengths >= 0) >= 0.9
            and lengths.sum() > 0
            and np.median(lengths) <= MAX_MEDIAN_STAY_DAYS
        ):
            return True
    return False


def has_identifier_column(sample: Table, min_distinct_share: float = 0) -> bool:
    """Return whether a column with an unknown header could hold names or record numbers."""
    for header in sample.headers:
        texts = [text for text in sample[header].texts if not is_missing(text)]
        filled_count = sum(not is_missing(text) for text in sample[header].get_cells())
        if synonyms.match_role(header) or 3 * filled_count <= len(sample):
            continue
        if synonyms.match_measure(header) or len(texts) < min_distinct_share * len(sample):
            continue
        is_text = [not (looks_like_number(text) or dates.looks_like_date(text)) for text in texts]
        is_number = all(text.isdecimal() and len(text) >= MIN_IDENTIFIER_DIGITS for text in texts)
        if 2 * sum(is_text) > len(texts) or is_number:
            return True
    return False
