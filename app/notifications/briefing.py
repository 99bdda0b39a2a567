"""The morning briefing, which fits one page however many units there are."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from app.core import formatting
from app.core.series_key import ALL_PATIENTS
from app.notifications.briefing_print import PrintLayout, build_print_layout
from app.notifications.data_freshness import FeedState
from app.planning.messages import is_warning
from app.planning.overview import Overview
from app.planning.risk import Risk
from app.planning.risk_grid import Cell, find_first_cell, find_worst_cell

SOON_DAYS = 3
NOTE_DAYS = 7


class BriefingTableRow(NamedTuple):
    """Unknown values are None, as are the forecast fields of a historical forecast."""

    name: str
    measure: str
    last_count: float | None
    counted_on: date | None
    staffed_beds: int | None
    outlook: str
    chance_soon: float | None
    chance: float | None
    through: date | None
    first_likely_day: date | None
    beds_short: int | None
    beds_needed: int | None


@dataclass(frozen=True)
class Briefing:
    overview: Overview
    sites: Sequence[str] | None
    made_at: datetime
    """In the recipient's time zone."""
    feeds: Sequence[FeedState]
    notes: list[str]
    simulated: bool
    today_lines: Sequence[str] = ()

    @property
    def title(self) -> str:
        cohort = self.overview.cohort
        sites = "All sites" if self.sites is None else formatting.format_list(self.sites)
        return sites if cohort == ALL_PATIENTS else f"{sites} ({formatting.format_cohort(cohort)})"

    @property
    def formatted_timestamp(self) -> str:
        return f"{formatting.format_day(self.made_at)}, {self.made_at:%H:%M %Z}"

    @property
    def missing(self) -> list[str]:
        """The sites whose counts for today, or the forecasts from them, are not in yet."""
        return sorted({state.key.site for state in self.feeds if state.is_pending})

    @property
    def sheet(self) -> PrintLayout:
        return build_print_layout(self.overview, self.missing, self.notes, self.today_lines)

    @property
    def near_term_end(self) -> date:
        return min([self.overview.today + timedelta(SOON_DAYS), *self.overview.days[-1:]])

    @property
    def current_risks(self) -> list[Risk]:
        return [risk for risk in self.overview.rows if risk.days and not risk.historical]

    def find_cells(self, risk: Risk) -> tuple[Cell | None, Cell | None]:
        """Return today's cell and the worst day's, or two None without beds or a forecast."""
        worst_cell = find_worst_cell(risk)
        return (find_first_cell(risk) if worst_cell else None), worst_cell

    def build_row(self, risk: Risk) -> BriefingTableRow:
        future_risk = risk.truncate_after(date.min) if risk.historical else risk
        return BriefingTableRow(
            risk.name,
            risk.key.measure,
            risk.latest and risk.latest.value,
            risk.latest and risk.latest.day,
            risk.beds_now,
            risk.display_text,
            future_risk.truncate_after(self.near_term_end).probability,
            future_risk.probability,
            future_risk.days[-1] if future_risk.days else None,
            future_risk.first_likely_day,
            future_risk.beds_short if is_warning(future_risk.own_status) else None,
            future_risk.beds_needed,
        )
