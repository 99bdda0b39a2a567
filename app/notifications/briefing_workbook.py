"""The briefing as an Excel workbook, with every unit and every day."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any

from xlsxwriter import Workbook

from app.core import formatting
from app.notifications.briefing import Briefing
from app.planning.risk_grid import build_grid_cells

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# A site or a note may begin with "=" or look like a link, and must stay text.
WORKBOOK_OPTIONS = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
_TEXT, _INTEGER, _DAY, _PERCENT = "General", "#,##0", "ddd d mmm yyyy", "0%"
_NAME_COLUMNS = {"Unit": _TEXT, "Measure": _TEXT}


def format_filename(day: object) -> str:
    return f"briefing-{day}.xlsx"


def build_workbook(briefing: Briefing) -> bytes:
    content = BytesIO()
    with Workbook(content, WORKBOOK_OPTIONS) as book:
        _write_summary_sheet(book, briefing)
        write_table_sheet(book, "Units", *_build_unit_table(briefing))
        write_table_sheet(book, "By day", *_build_daily_table(briefing))
    return content.getvalue()


def _write_summary_sheet(book: Workbook, briefing: Briefing) -> None:
    sheet, overview = book.add_worksheet("Summary"), briefing.overview
    sheet.set_column(0, 0, 110, book.add_format({"text_wrap": True}))
    bold = book.add_format({"bold": True, "text_wrap": True})
    simulated = "Simulated data. " if briefing.simulated else ""
    sections = {
        f"{simulated}{briefing.title}: {briefing.formatted_timestamp}": [overview.counted],
        overview.headline.message: [overview.headline.detail],
        "Not in yet": briefing.missing,
        **{
            notice.title: [warning.message for warning in notice.warnings]
            for notice in overview.notices
        },
        "Since yesterday": [shift.message for shift in overview.probability_changes or ()],
        "Notes": briefing.notes,
    }
    row = 0
    for heading, lines in sections.items():
        if lines:
            sheet.write(row, 0, heading, bold)
            sheet.write_column(row + 1, 0, lines)
            row += len(lines) + 2


def _build_unit_table(briefing: Briefing) -> tuple[dict[str, str], Iterator[Sequence[Any]]]:
    columns = {
        **_NAME_COLUMNS,
        "Last count": _INTEGER,
        "Counted on": _DAY,
        "Staffed beds": _INTEGER,
        "Outlook": _TEXT,
        f"Chance of filling by {formatting.format_short_day(briefing.near_term_end)}": _PERCENT,
        "Chance of filling by last day": _PERCENT,
        "Last day": _DAY,
        "First likely day": _DAY,
        "Beds short if full": _INTEGER,
        "Beds needed for a 10% chance": _INTEGER,
    }
    rows = map(briefing.build_row, briefing.overview.rows)
    return columns, (row._replace(measure=formatting.format_measure(row.measure)) for row in rows)


def _build_daily_table(briefing: Briefing) -> tuple[dict[str, str], Iterator[Sequence[Any]]]:
    patients = dict.fromkeys(("Expected", "Low (80% range)", "High (80% range)"), _INTEGER)
    columns = {
        **_NAME_COLUMNS,
        "Day": _DAY,
        **patients,
        "Staffed beds": _INTEGER,
        "Chance full": _PERCENT,
        "Beds free": _INTEGER,
        "Occupancy": _PERCENT,
    }
    rows = (
        (
            risk.name,
            formatting.format_measure(risk.key.measure),
            cell.day,
            *(values[index] for values in (risk.range.expected, risk.range.low, risk.range.high)),
            cell.beds,
            cell.probability,
            cell.beds_free,
            cell.expected / cell.beds if cell.beds else None,
        )
        for risk in briefing.current_risks
        for index, cell in enumerate(filter(None, build_grid_cells(risk, risk.days)))
    )
    return columns, rows


def write_table_sheet(
    book: Workbook, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]
) -> None:
    sheet = book.add_worksheet(name)
    formats = [book.add_format({"num_format": pattern}) for pattern in columns.values()]
    sheet.write_row(0, 0, columns, book.add_format({"bold": True, "text_wrap": True, "bottom": 1}))
    count = 0
    for count, row in enumerate(rows, start=1):
        for column, cell in enumerate(row):
            sheet.write(count, column, cell, formats[column])
    sheet.set_column(0, 0, 48)
    sheet.set_column(1, len(columns) - 1, 16)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, count, len(columns) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
