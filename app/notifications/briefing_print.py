"""As much of a briefing as fits on one sheet of A4 or Letter. The workbook has the rest."""

from collections import Counter
from collections.abc import Sequence
from math import ceil
from textwrap import shorten, wrap
from typing import NamedTuple

from app.core import formatting
from app.planning.overview import Overview
from app.planning.risk import Risk

MAX_NOTICES = MAX_NOTES = 3
MAX_NOTE_LENGTH = 160
# In lines of body text, once the heading, totals and footnote are set. Rows are in smaller type.
SHEET_LINES, LINE_WIDTH = 40, 100
NAME_WIDTH, NAME_LINE_HEIGHT, ROW_PADDING = 32, 0.75, 0.45


class PrintLayout(NamedTuple):
    warnings: list[tuple[str, str]]
    """Each a title and its text."""
    changes: str | None
    notes: list[str]
    rows: list[Risk]
    other_rows: str


def build_print_layout(
    overview: Overview,
    missing: Sequence[str],
    notes: Sequence[str],
    today_lines: Sequence[str] = (),
) -> PrintLayout:
    warnings = (
        [("Not in yet for today", f"{formatting.format_list(missing, 4, '; ')}.")]
        if missing
        else []
    )
    for notice in overview.notices[:MAX_NOTICES]:
        warnings.append(
            (notice.title, _truncate_messages([warning.message for warning in notice.warnings], 1))
        )
    if others := overview.notices[MAX_NOTICES:]:
        warnings.append(("Also", "; ".join(notice.title.lower() for notice in others) + "."))
    changes = None
    if overview.probability_changes is not None:
        changes = _truncate_messages([shift.message for shift in overview.probability_changes], 3)
        changes = changes or "No unit's chance of filling has moved much."
    visible_notes = [shorten(note, MAX_NOTE_LENGTH, placeholder="…") for note in notes[:MAX_NOTES]]
    if notes[MAX_NOTES:]:
        visible_notes.append(f"The workbook has {len(notes) - MAX_NOTES:,} more.")

    available_lines = (
        SHEET_LINES
        - 2 * _count_lines(overview.headline.message)
        - _count_lines(overview.headline.detail)
    )
    available_lines -= _count_lines(" ".join(today_lines)) + bool(today_lines)
    available_lines -= sum(_count_lines(title + text) + 1 for title, text in warnings)
    available_lines -= sum(
        sum(map(_count_lines, part)) + 2 for part in (visible_notes, [changes or ""]) if any(part)
    )
    rows = _select_fitting_rows(overview.rows, available_lines)
    omitted_counts = Counter(row.display_text.lower() for row in overview.rows[len(rows) :])
    other_rows = ", ".join(f"{count:,} {label}" for label, count in omitted_counts.items())
    return PrintLayout(warnings, changes, visible_notes, rows, other_rows)


def _truncate_messages(messages: Sequence[str], max_count: int) -> str:
    overflow_note = (
        [f"({len(messages) - max_count:,} more in the workbook.)"] if messages[max_count:] else []
    )
    return " ".join([*messages[:max_count], *overflow_note])


def _count_lines(text: str) -> int:
    return ceil(len(text) / LINE_WIDTH)


def _select_fitting_rows(rows: Sequence[Risk], available_lines: float) -> list[Risk]:
    """The worst row is always shown."""
    for count, row in enumerate(rows):
        available_lines -= ROW_PADDING + NAME_LINE_HEIGHT * len(wrap(row.title, NAME_WIDTH))
        if available_lines < 0 and count:
            return list(rows[:count])
    return list(rows)
