"""Parses numbers. One decimal separator applies to a whole file."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.core.errors import InputError
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import DecimalSeparator
from app.sources.files.table import Column, Mask

# Google Trends writes "<1" for a value above zero; "<5" and the like hide a small count.
BELOW_ONE = 0.5

_MISSING = {"", "-", "--", "–", "—", ".", "..", "?", "*", "na", "n/a", "#n/a", "n.a.", "nan", "nat"}
_MISSING |= {"null", "none", "\\n", "missing", "unknown", "no data", "not available", "suppressed"}
_SEPARATOR_NAMES: dict[DecimalSeparator, str] = {".": "a decimal point", ",": "a decimal comma"}


def _compile_pattern(separator: str, group: str) -> re.Pattern[str]:
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{group} '’]\d\d\d)+|(?:,\d\d)+,\d\d\d)"
    return re.compile(
        rf"[+-]?(?:(?:{integer_part})(?:[{separator}]\d*)?|[{separator}]\d+)(?:[eE][+-]?\d+)?"
    )


_PATTERNS = {".": _compile_pattern(".", ","), ",": _compile_pattern(",", ".")}


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def looks_like_number(text: str) -> bool:
    return any(_parse_number(text, separator) is not None for separator in _SEPARATOR_NAMES)


def is_numeric(column: Column) -> bool:
    """Return whether most sampled cells are numbers, so that a typo is reported and the column
    kept.
    """
    cells = [column.texts[code] for code in column.codes[:: len(column.codes) // 200 + 1]]
    non_missing = [text for text in cells if not is_missing(text)]
    non_missing = non_missing or [text for text in column.texts[:200] if not is_missing(text)]
    # A footnote mark, as in "33*", does not make a cell text.
    unmarked = [text.strip("*†‡#?!~≈+^ ") for text in non_missing]
    return 2 * sum(map(looks_like_number, unmarked)) > len(non_missing)


def has_fractions(column: Column) -> bool:
    """Return whether the column holds fractions, as a spreadsheet stores 85% as 0.85."""
    numbers = [_parse_number(text.replace(",", "."), ".") or 0 for text in column.texts]
    return sum(0 < number < 1 for number in numbers) >= 3 and max(numbers) < 1.5


def infer_decimal_separator(
    columns: Sequence[tuple[Column, Mask]], explicit_separator: DecimalSeparator | None
) -> DecimalSeparator | None:
    """Infer the separator from (column, patient count mask) pairs. None means that either works."""
    if explicit_separator:
        return explicit_separator
    evidence_by_separator: dict[DecimalSeparator, tuple[Column, str]] = {}
    ambiguities = []
    for column, count_mask in columns:
        ambiguous_texts = set()
        for text in column.texts:
            if "." in text or "," in text:
                valid_separators = [
                    separator
                    for separator in _SEPARATOR_NAMES
                    if _parse_number(text, separator) is not None
                ]
                if len(valid_separators) == 1:
                    evidence_by_separator.setdefault(valid_separators[0], (column, text))
                elif valid_separators:
                    ambiguous_texts.add(text)
        if ambiguous_texts:
            ambiguities.append((column, count_mask, ambiguous_texts))
    if len(evidence_by_separator) == 2:
        point, comma = (
            evidence_by_separator[separator][0].describe_cell(evidence_by_separator[separator][1])
            for separator in _SEPARATOR_NAMES
        )
        raise InputError(f"{point} has a decimal point, but {comma} has a decimal comma.")
    if evidence_by_separator or not ambiguities:
        return next(iter(evidence_by_separator), None)
    likely_separators = {_guess_separator(*ambiguity) for ambiguity in ambiguities}
    if len(likely_separators) == 1 and None not in likely_separators:
        return likely_separators.pop()
    column, _, ambiguous_texts = ambiguities[0]
    text = min(ambiguous_texts, key=column.texts.index)
    raise AmbiguityError(
        "decimal",
        f"{column.describe_cell(text)} can be read in two ways.",
        {
            separator: f"{name}: {_parse_number(text, separator):g}"
            for separator, name in _SEPARATOR_NAMES.items()
        },
    )


def read_numbers(column: Column, separator: DecimalSeparator | None) -> NDArray[np.float64]:
    """NaN where the cell is blank or says that there is no value."""

    def parse_cell(text: str) -> float:
        value = math.nan if is_missing(text) else _parse_number(text, separator or ".")
        if value is None:
            if looks_like_number(text):
                raise ValueError(f"is not a number with {_SEPARATOR_NAMES[separator or '.']}")
            raise ValueError("is not a number")
        if abs(value) > 1e15:
            raise ValueError("is too large")
        return value

    return column.map_cells(parse_cell, np.float64)


def _guess_separator(
    column: Column, count_mask: Mask, ambiguous_texts: set[str]
) -> DecimalSeparator | None:
    """Guess the separator for cells like 1,234 when no other cell determines it."""
    separators = {"." if "." in text else "," for text in ambiguous_texts}
    is_ambiguous = column.map_cells(ambiguous_texts.__contains__, bool)
    is_comma_delimited = column.table.delimiter == ","
    if len(separators) > 1:
        return None
    if not (is_ambiguous & count_mask).any():
        return "." if is_comma_delimited else None
    if separators == {","} and is_comma_delimited:
        return "."
    # Patient counts are integers, so 1.012 among counts such as 987 means 1012.
    unambiguous_counts = column.map_cells(lambda text: _parse_number(text, ".") or 0, float)[
        count_mask & ~is_ambiguous
    ]
    if len(unambiguous_counts) and 100 <= unambiguous_counts.max() < 1000:
        return "," if separators == {"."} else "."
    return None


def _parse_number(text: str, separator: str) -> float | None:
    if text.isdecimal():
        return float(text)
    if match := re.fullmatch(r"< ?(\d+)", text):
        return BELOW_ONE if match[1] == "1" else math.nan
    text = text.replace("−", "-").lstrip("'").removesuffix("%").rstrip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if not _PATTERNS[separator].fullmatch(text):
        return None
    if "e" in text.lower() and ("," if separator == "." else ".") in text:
        return None
    if separator == ",":
        if text.count(",") > 1:
            return None
        text = text.replace(".", "").replace(",", ".")
    return float(re.sub("[, '’]", "", text))
