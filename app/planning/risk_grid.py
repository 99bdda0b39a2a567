"""Beds free or short by day: the one source of the grid's, headline's and briefing's figures."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from app.planning.risk import LIKELY, Risk, RiskStatus, classify_risk

_LABELS = {
    RiskStatus.LIKELY: "Full",
    RiskStatus.POSSIBLE: "May fill",
    RiskStatus.UNKNOWN: "Unsure",
    RiskStatus.UNLIKELY: "",
}


class Cell(NamedTuple):
    day: date
    expected: int
    display_text: str
    tone: str
    probability: float | None
    beds: int | None

    @property
    def beds_free(self) -> int | None:
        """Negative when short."""
        return None if self.beds is None else self.beds - self.expected

    @property
    def balance_text(self) -> str:
        """Beds free or short, or the expected patients if `beds` is None."""
        if (free := self.beds_free) is None:
            return f"{self.expected:,}"
        return f"{-free:,} short" if free < 0 else f"{free:,} free"

    @property
    def occupancy_text(self) -> str:
        return f"{self.expected / self.beds:.0%}" if self.beds else ""


def build_grid_cells(risk: Risk, days: Sequence[date]) -> list[Cell | None]:
    """None on a day that has no forecast."""
    cells_by_day = {day: _build_cell(risk, index) for index, day in enumerate(risk.days)}
    return [cells_by_day.get(day) for day in days]


def find_first_cell(risk: Risk) -> Cell | None:
    """Return today's cell, or None without a current forecast."""
    return _build_cell(risk, 0) if risk.days and not risk.historical else None


def find_worst_cell(risk: Risk) -> Cell | None:
    """Return the first day with the fewest beds free, or None without beds or a forecast."""
    if risk.full is None or not risk.days or risk.historical:
        return None
    return _build_cell(risk, int(np.argmin(risk.full.level - risk.range.expected)))


def _build_cell(risk: Risk, index: int) -> Cell:
    day, expected = risk.days[index], int(risk.demand.range.expected[index])
    if risk.full is None:
        return Cell(day, expected, "patients", RiskStatus.UNKNOWN.tone, None, None)
    probability = float(risk.full.daily_probability[index])
    status = classify_risk(probability, bool(risk.warnings), risk.warning_probability)
    label, tone = _LABELS[status], status.tone
    reached = [
        (exceedance.level[index], name)
        for name, exceedance in risk.thresholds.items()
        if exceedance.daily_probability[index] >= LIKELY
    ]
    if status == RiskStatus.UNLIKELY and not risk.full.level[index]:
        label, tone = "No beds", "neutral"
    elif status == RiskStatus.UNLIKELY and reached:
        label, tone = max(reached)[1], "info"
    return Cell(day, expected, label, tone, probability, int(risk.full.level[index]))
