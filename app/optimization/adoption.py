"""An adopted plan, and its place in the capacity assessment."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from app.core.series_key import SeriesKey
from app.optimization.recommendations import ActionPlan, Outcome, PoolOutcome
from app.planning.actions import ResolvedAction, apply_actions
from app.planning.capacity import Plan
from app.planning.changes import Change
from app.planning.demand import Demand

# A plan can affect a forecast until its last day is counted, and late counts delay that.
EFFECTIVE_DAYS = 28


class AdoptedAction(NamedTuple):
    resolved: ResolvedAction
    cost: float | None

    @property
    def change(self) -> Change:
        return self.resolved.change


class PoolForecast(NamedTuple):
    """A pool's forecast by day at adoption: without the plan, and then with it (`planned_`)."""

    name: str
    sites: list[str]
    days: list[date]
    low: list[float]
    expected: list[float]
    high: list[float]
    beds: list[float]
    probability: list[float]
    planned_expected: list[float]
    planned_beds: list[float]
    planned_probability: list[float]


class AdoptedPlan(NamedTuple):
    id: int
    """The id of its ledger entry."""
    site: str
    cohort: str
    adopted_on: date
    adopted_by: str
    actions: list[AdoptedAction]
    before: Outcome
    after: Outcome
    forecasts: list[PoolForecast]

    @classmethod
    def from_plan(cls, plan: ActionPlan, entry_id: int, site: str, actor: str) -> AdoptedPlan:
        base = plan.scenario.base
        actions = [
            AdoptedAction(resolved, costed.cost)
            for resolved, costed in zip(plan.scenario.actions, plan.actions, strict=True)
        ]
        forecasts = list(map(_build_pool_forecast, plan.pools))
        outcomes = (plan.before, plan.after)
        return cls(entry_id, site, base.cohort, base.today, actor, actions, *outcomes, forecasts)

    @property
    def changes(self) -> list[Change]:
        return [action.change for action in self.actions]

    @property
    def sites(self) -> set[str]:
        """Every site that its actions and forecasts name."""
        return {self.site}.union(
            *(change.sites for change in self.changes),
            *(forecast.sites for forecast in self.forecasts),
        )

    @property
    def last_day(self) -> date:
        """The last day of an action, or on which a moved case is admitted."""
        return max(
            change.list_days()[-1] + timedelta(change.delay_days or 0) for change in self.changes
        )

    @property
    def cost(self) -> float | None:
        costs = [action.cost for action in self.actions]
        return None if None in costs else sum(filter(None, costs))


def apply_adopted_plans(
    demands: Mapping[SeriesKey, Demand], plan: Plan, cohort: str, adopted: Sequence[AdoptedPlan]
) -> tuple[dict[SeriesKey, Demand], Plan]:
    action_plans = [
        [action.resolved for action in adopted_plan.actions]
        for adopted_plan in adopted
        if adopted_plan.cohort == cohort
    ]
    return apply_actions(demands, plan, SeriesKey("", cohort, "census"), action_plans)


def _build_pool_forecast(pool: PoolOutcome) -> PoolForecast:
    before, after = pool.before, pool.after
    assert before.full and after.full
    columns = (
        *before.range[:3],
        before.full.level,
        before.full.daily_probability,
        after.range.expected,
        after.full.level,
        after.full.daily_probability,
    )
    sites = list(before.members or [before.key.site])
    return PoolForecast(before.name, sites, before.days, *(values.tolist() for values in columns))
