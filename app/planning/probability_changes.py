"""Changes in the probability of filling since the previous day's forecast."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from app.core import formatting
from app.core.series_key import SeriesKey
from app.planning.assessment import CapacityAssessment
from app.planning.demand import Demand, pool_demands
from app.planning.risk import Risk, compute_exceedance
from app.timeseries.series import Floats

COMPARED_DAYS = 7
# Smaller changes in probability are normal day-to-day noise.
MIN_NOTABLE_DELTA = 0.15

type PreviousProbabilities = Mapping[tuple[tuple[str, ...], str], Floats]
"""The previous forecast's cumulative probability by day, keyed by a risk's sites and measure."""


class ProbabilityChange(NamedTuple):
    """A row's probability of filling this week under two consecutive forecasts, with equal beds."""

    row: Risk
    through: date
    probability: float
    previous_probability: float

    @property
    def delta(self) -> float:
        return self.probability - self.previous_probability

    @property
    def message(self) -> str:
        probabilities = [
            formatting.format_percent(probability)
            for probability in (self.previous_probability, self.probability)
        ]
        return (
            f"{self.row.title}: the chance of filling by "
            f"{formatting.format_short_day(self.through)} "
            f"{'rose' if self.delta > 0 else 'fell'} from {probabilities[0]} to {probabilities[1]}."
        )


def compute_previous_probabilities(
    assessment: CapacityAssessment, previous_demands: Mapping[SeriesKey, Demand]
) -> PreviousProbabilities:
    """Compare `previous_demands` with today's beds, for each risk that can be compared."""
    probabilities, today, timeline = {}, assessment.today, assessment.plan.timeline
    for risk in (*assessment.pools, *assessment.risks.values()):
        sites = risk.members or (risk.key.site,)
        keys = [risk.key._replace(site=site) for site in sites]
        parts = [
            previous_demands[key]
            for key in keys
            if key in previous_demands and previous_demands[key].is_current
        ]
        if risk.historical or risk.full is None or len(parts) < len(keys):
            continue
        # Across a split or merge, the two forecasts count different patients.
        last_break = max(timeline.get_last_break(site, today) for site in sites)
        before = pool_demands(parts) if risk.members else parts[0]
        if last_break >= today - timedelta(COMPARED_DAYS) or before.includes != risk.includes:
            continue
        day_count = min(
            sum((day - today).days < COMPARED_DAYS for day in risk.days), len(before.days)
        )
        if day_count and np.array_equal(before.days[:day_count], risk.demand.days[:day_count]):
            probabilities[sites, risk.key.measure] = compute_exceedance(
                before.patients[:day_count], risk.full.level[:day_count]
            ).cumulative_probability
    return probabilities


def compute_probability_changes(
    rows: Sequence[Risk],
    previous_probabilities: PreviousProbabilities,
    pool_members: Mapping[Risk, tuple[str, ...]],
) -> list[ProbabilityChange] | None:
    """Return the notable changes, largest first, or None if no row can be compared."""
    changes = []
    for row in rows:
        sites = pool_members.get(row, (row.key.site,))
        previous = previous_probabilities.get((sites, row.key.measure))
        if previous is not None and row.full and row.days:
            index = min(len(row.days), len(previous)) - 1
            probabilities = float(row.full.cumulative_probability[index]), float(previous[index])
            changes.append(ProbabilityChange(row, row.days[index], *probabilities))
    if not changes:
        return None
    notable = [change for change in changes if abs(change.delta) >= MIN_NOTABLE_DELTA]
    return sorted(notable, key=lambda change: -abs(change.delta))
