"""What happened after a plan was adopted, against the forecast stored with it."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np

from app.optimization.adoption import AdoptedPlan, PoolForecast
from app.performance.site_days import SiteDays, to_optional


class OutcomeDay(NamedTuple):
    """`planned_` fields include the plan, and the other forecast fields do not."""

    day: date
    low: float
    expected: float
    high: float
    beds: float
    probability: float
    planned_expected: float
    planned_beds: float
    planned_probability: float
    actual: float | None
    actual_beds: float | None

    @property
    def was_full(self) -> bool | None:
        if self.actual is None or self.actual_beds is None:
            return None
        return self.actual >= max(self.actual_beds, 1)


class PoolOutcome(NamedTuple):
    name: str
    days: list[OutcomeDay]

    @property
    def counted_days(self) -> list[OutcomeDay]:
        return [day for day in self.days if day.was_full is not None]


class PlanOutcome(NamedTuple):
    plan: AdoptedPlan
    descriptions: list[str]
    pools: list[PoolOutcome]


def compare_pool(forecast: PoolForecast, sites: Mapping[str, SiteDays]) -> PoolOutcome:
    """`sites` must cover `forecast.days`. A day lacking any member's count has no outcome."""
    actual = np.full((2, len(forecast.days)), np.nan)
    members = [sites[path] for path in forecast.sites if path in sites]
    if len(members) == len(forecast.sites) and not any(site.is_weekly for site in members):
        indices = list(map(members[0].get_index, forecast.days))
        actual = np.sum([[site.patients[indices], site.beds[indices]] for site in members], axis=0)
    columns = [getattr(forecast, name) for name in OutcomeDay._fields[1:-2]]
    rows = zip(forecast.days, *columns, *(map(to_optional, row) for row in actual), strict=True)
    return PoolOutcome(forecast.name, list(map(OutcomeDay._make, rows)))
