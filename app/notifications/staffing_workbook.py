"""Nurses needed against the roster as an Excel workbook."""

from io import BytesIO

from xlsxwriter import Workbook

from app.notifications.briefing_workbook import WORKBOOK_OPTIONS, write_table_sheet
from app.planning.roster import StaffingReport

_TEXT, _INTEGER, _DAY = "General", "#,##0", "ddd d mmm yyyy"
_COLUMNS = {
    "Unit": _TEXT,
    "Day": _DAY,
    "Shift": _TEXT,
    "Nurses needed": _INTEGER,
    "Nurses on roster": _TEXT,
    "Gap (minus is a surplus)": _TEXT,
    "Agency shifts": _INTEGER,
    "Agency cost": _INTEGER,
    "Forecast": _TEXT,
}


def build_staffing_workbook(report: StaffingReport, is_simulated: bool) -> bytes:
    def build_rows(only_agency: bool) -> list[tuple]:
        return [
            (
                *(row.site, row.day, row.shift, row.needed, row.rostered, row.gap),
                *(row.agency_shifts, row.agency_cost),
                ("Long range" if row.is_long_range else "Outlook" if row.needed is not None else "")
                + (", counts in doubt" if row.has_warnings else ""),
            )
            for row in report.rows
            if row.agency_shifts or not only_agency
        ]

    notes = [
        *(["Simulated data."] if is_simulated else []),
        f"The nurses needed are enough on {report.cover:.0%} of shifts, at each unit's ratio.",
        "Every shift is staffed for its day's patients. Adopted plans are included.",
        *report.warnings,
        *(f"{site} has no patients per nurse set." for site in report.units_without_ratio),
    ]
    content = BytesIO()
    with Workbook(content, WORKBOOK_OPTIONS) as book:
        write_table_sheet(book, "All shifts", _COLUMNS, build_rows(only_agency=False))
        write_table_sheet(book, "Agency shifts to book", _COLUMNS, build_rows(only_agency=True))
        book.add_worksheet("Notes").write_column(0, 0, notes)
    return content.getvalue()
