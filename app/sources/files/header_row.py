"""Finds the header among a sheet's titles, and names every column."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from app.core.errors import InputError
from app.core.series_key import SITE_SEPARATOR
from app.sources.files.dates import looks_like_date
from app.sources.files.number_parser import looks_like_number
from app.sources.files.synonyms import match_role, normalize_text

MAX_HEADER_SEARCH_ROWS = 50
MIN_DATES_ACROSS = 2


class HeaderCandidate(NamedTuple):
    """Ordered so that the likeliest header is the greatest."""

    known_count: int
    filled_count: int
    negated_row: int

    @property
    def row(self) -> int:
        return -self.negated_row


def find_header_row(
    rows: list[list[str]], is_known: Callable[[str], bool]
) -> HeaderCandidate | None:
    texts = [{normalize_text(cell) for cell in row} - {""} for row in rows[:MAX_HEADER_SEARCH_ROWS]]
    filled = [(index, cells) for index, cells in enumerate(texts) if len(cells) >= 2]
    date_counts = [sum(map(looks_like_date, cells)) for _, cells in filled]
    candidates: list[HeaderCandidate] = []
    for position, (index, cells) in enumerate(filled):
        # "Hospital:" labels the cell beside it, in a title block.
        known_count = sum(is_known(cell) and not cell.endswith(":") for cell in cells)
        if any(map(looks_like_number, cells)):
            if date_counts[position] and candidates:
                break
            # Wards may be numbered.
            is_header = not date_counts[position] and "date" in map(match_role, cells)
        else:
            # Days may run across the top, and then the row below has none.
            has_date_headers = date_counts[position] >= MIN_DATES_ACROSS and date_counts[
                position + 1 : position + 2
            ] == [0]
            is_header = has_date_headers or not date_counts[position]
            if has_date_headers and candidates and _has_repeated_dates(rows[index]):
                # The dates may repeat under each measure, which the row above then names.
                known_count += candidates[-1].known_count
        if is_header:
            candidates.append(
                HeaderCandidate(known_count + bool(date_counts[position]), len(cells), -index)
            )
    return max(candidates, default=None)


def find_last_header_row(rows: list[list[str]], index: int) -> int:
    """The row below, if the header's cells each span several names there."""
    below = [normalize_text(cell) for cell in rows[index + 1]] if index + 1 < len(rows) else []
    spans = any(
        name and not normalize_text(above) for above, name in zip(rows[index], below, strict=False)
    )
    has_data = any(looks_like_number(cell) or looks_like_date(cell) for cell in below)
    # A date may be repeated above each of its measures.
    spans |= _has_repeated_dates(rows[index])
    return index + 1 if spans and _find_duplicate(below) and not has_data else index


def build_header_names(rows: list[list[str]], index: int, title: str) -> list[str]:
    names = [normalize_text(cell) for cell in rows[index]]
    if _find_duplicate(names) and index:
        names = _prefix_group_names(names, [normalize_text(cell) for cell in rows[index - 1]])
    if repeated := _find_duplicate(names):
        raise InputError(f"{title}, row {index + 1}: two columns are headed “{repeated[:60]}”.")
    return [name or format_unnamed_header(position) for position, name in enumerate(names)]


def format_unnamed_header(position: int) -> str:
    return f"(column {position + 1})"


def _prefix_group_names(names: list[str], groups: list[str]) -> list[str]:
    """A header of two rows, such as a ward's name above its census and admissions."""
    full_names, group = [], ""
    for name, above in zip(names, groups, strict=True):
        group = above or group
        if not name or name == above:
            full_names.append(above)
            group = ""
        else:
            full_names.append(f"{group}{SITE_SEPARATOR}{name}" if group else name)
    return full_names


def _has_repeated_dates(row: list[str]) -> bool:
    return looks_like_date(_find_duplicate([normalize_text(cell) for cell in row]) or "")


def _find_duplicate(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if name and count > 1), None)
