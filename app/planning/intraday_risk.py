"""Hourly demand against staffed beds: beds free at each checkpoint, and the discharges needed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.core import formatting
from app.core.series_key import get_lineage, is_within
from app.patients.hourly_counts import is_emergency_unit
from app.planning.demand import SAFE_QUANTILE, get_sorted_quantile, round_patients
from app.planning.intraday_demand import HourlyDemand
from app.planning.risk import Exceedance, RiskStatus, classify_risk, compute_exceedance
from app.timeseries.hourly import to_datetime
from app.timeseries.series import Floats

DEFAULT_CHECKPOINTS = (8, 12, 18)
ACTION_HOURS, ALERT_HOURS = 24, 12


class Checkpoint(NamedTuple):
    """Beds free, negative when short: the median and the 80% interval. NaN without beds."""

    time: datetime
    free: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class HourlyRisk:
    """A unit, pool or total. Arrays have a value for each forecast hour."""

    site: str
    """For a pool, the lowest site that holds all of it."""
    label: str
    zone: str
    demand: HourlyDemand
    beds: Floats
    """NaN where staffed beds are not set."""
    beds_now: int | None
    checkpoint_hours: Sequence[int] = DEFAULT_CHECKPOINTS
    is_total: bool = False
    members: tuple[str, ...] = ()
    """The sites of a pool."""
    pool_name: str | None = None
    """The pool whose beds this unit shares."""

    @cached_property
    def times(self) -> list[datetime]:
        return [to_datetime(time, self.zone) for time in self.demand.census.times]

    @property
    def as_of(self) -> datetime:
        return to_datetime(self.demand.census.last_time, self.zone)

    @cached_property
    def bands(self) -> Floats:
        """Patients who need a bed, in three rows: the 10th, 50th and 90th percentiles."""
        paths = np.sort(round_patients(self.demand.total.paths))
        fractions = (1 - SAFE_QUANTILE, 0.5, SAFE_QUANTILE)
        return np.array([get_sorted_quantile(paths, fraction) for fraction in fractions])

    @cached_property
    def full(self) -> Exceedance | None:
        if np.isnan(self.beds).any():
            return None
        return compute_exceedance(round_patients(self.demand.total.paths), self.beds)

    def get_probability(self, hours: int = ACTION_HOURS) -> float | None:
        """Return the probability of reaching the staffed beds within `hours`."""
        return float(self.full.cumulative_probability[hours - 1]) if self.full else None

    @cached_property
    def status(self) -> RiskStatus:
        if self.beds_now is not None and self.demand.total.last_value >= max(self.beds_now, 1):
            return RiskStatus.LIKELY
        return classify_risk(self.get_probability(), bool(self.demand.warnings))

    @cached_property
    def checkpoint_indices(self) -> list[int]:
        """The index of each checkpoint's next occurrence. One that DST skips is the hour after."""
        hours = [to_datetime(self.demand.census.origin, self.zone).hour]
        hours += [time.hour for time in self.times]
        steps = np.diff(hours) % 24
        return sorted(
            {
                int(np.argmax((hour - np.array(hours[:-1]) - 1) % 24 < steps))
                for hour in self.checkpoint_hours
            }
        )

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [
            Checkpoint(self.times[index], *(self.beds[index] - self.bands[[1, 2, 0], index]))
            for index in self.checkpoint_indices
        ]

    def get_shortfall(self, hours: int = ACTION_HOURS) -> int | None:
        """Return the most patients without a bed within `hours`, at the 90th percentile."""
        return max(int((self.bands[2] - self.beds)[:hours].max()), 0) if self.full else None

    @cached_property
    def discharges_needed(self) -> int | None:
        """Discharges beyond those expected, for a 90% chance of enough beds at the worst hour."""
        return self.get_shortfall()

    def get_flows_until_midnight(self) -> list[float | None]:
        """Return the expected arrivals and departures."""
        today = to_datetime(self.demand.census.origin, self.zone).date()
        count = 1 + sum(time.date() == today for time in self.times)
        return [
            None if rates is None else float(rates[:count].sum()) for rates in self.demand.flows
        ]

    def format_time(self, time: datetime) -> str:
        today = to_datetime(self.demand.census.origin, self.zone).date()
        name = {0: "midnight", 12: "noon"}.get(time.hour, f"{time:%H:%M}")
        is_today = (time - timedelta(minutes=1)).date() <= today
        return name if is_today else f"{name} tomorrow"

    def format_chance(self, hours: int) -> str:
        percent = formatting.format_percent(self.get_probability(hours) or 0)
        return f"{self.label} has a {percent} chance of filling up in the next {hours} hours."

    def format_instruction(self, hours: int = ACTION_HOURS) -> str:
        """Requires staffed beds."""
        needed = self.get_shortfall(hours)
        if not needed:
            is_full = self.demand.total.last_value >= max(self.beds_now or 0, 1)
            return f"{self.label} is full now." if is_full else self.format_chance(hours)
        excess = (self.bands[2] - self.beds)[:hours]
        worst = np.flatnonzero(excess == needed).tolist()
        target = next((index for index in self.checkpoint_indices if index in worst), worst[0])
        earlier = [index for index in self.checkpoint_indices if index < worst[0]]
        deadline = f" by {self.format_time(self.times[earlier[-1]])}" if earlier else ""
        return (
            f"{self.label} needs {formatting.format_count(needed, 'more discharge')}{deadline} to "
            f"have a bed for everyone at {self.format_time(self.times[target])}."
        )

    @property
    def sort_key(self) -> tuple:
        min_free = (self.beds - self.bands[2])[:ACTION_HOURS].min() if self.full else np.inf
        return self.status.rank, min_free, -(self.get_probability() or 0), self.label


class DailyOnlySite(NamedTuple):
    """A site with no hourly forecast. The flows are the daily forecast's medians for today."""

    site: str
    label: str
    occupied: float | None
    counted_on: date | None
    beds: int | None
    admissions: float | None
    discharges: float | None
    feed_stopped_at: datetime | None = None
    """Its last count with a time, if it used to have them."""


class Headline(NamedTuple):
    status: RiskStatus
    message: str
    subject: HourlyRisk | None = None


@dataclass(frozen=True)
class Today:
    risks: Sequence[HourlyRisk] = ()
    """Worst first."""
    daily_sites: Sequence[DailyOnlySite] = ()

    def filter_sites(self, sites: Collection[str] | None) -> Today:
        """Keep `sites` and their descendants, and the pools that lie wholly among them."""
        return Today(
            [
                risk
                for risk in self.risks
                if all(is_within(site, sites) for site in risk.members or [risk.site])
            ],
            [item for item in self.daily_sites if is_within(item.site, sites)],
        )

    @cached_property
    def independent_risks(self) -> list[HourlyRisk]:
        """Every risk except the units whose pool is listed."""
        pooled_sites = {site for risk in self.risks for site in risk.members}
        return [risk for risk in self.risks if risk.members or risk.site not in pooled_sites]

    @cached_property
    def totals_with_units_at_risk(self) -> set[str]:
        """Spare beds elsewhere do not help a full unit, so these totals get no all-clear."""
        at_risk = (
            risk for risk in self.independent_risks if risk.status.rank <= RiskStatus.POSSIBLE.rank
        )
        return {site for risk in at_risk for site in get_lineage(risk.site)[not risk.members :]}

    @cached_property
    def headline(self) -> Headline:
        risks = self.independent_risks
        if not risks:
            message = "There are no recent counts by time of day, so there is no hourly forecast."
            return Headline(RiskStatus.UNKNOWN, message)
        # Spare beds in one unit do not help another, so a total leads only if no unit is short.
        short = sorted(
            (risk for risk in risks if risk.discharges_needed),
            key=lambda risk: (risk.is_total, -(risk.discharges_needed or 0), risk.sort_key),
        )
        worst = (short or risks)[0]
        if worst.full and worst.status in (RiskStatus.LIKELY, RiskStatus.POSSIBLE):
            return Headline(worst.status, worst.format_instruction(), worst)
        # A total or an emergency department needs no beds of its own.
        doubtful = [
            risk
            for risk in risks
            if risk.status != RiskStatus.UNLIKELY
            and (risk.demand.warnings or not (risk.is_total or is_emergency_unit(risk.site)))
        ]
        if not any(risk.full for risk in risks):
            doubtful = risks
        ancestors = {site for risk in doubtful for site in get_lineage(risk.site)[1:]}
        labels = [risk.label for risk in doubtful if risk.site not in ancestors]
        labels += [item.label for item in self.daily_sites if item.feed_stopped_at]
        if labels:
            message = f"Cannot tell whether {formatting.format_list(labels)} will have enough beds."
            return Headline(RiskStatus.UNKNOWN, message, worst)
        scope = "unit with counts by the hour" if self.daily_sites else "unit"
        message = f"Every {scope} should have a bed for everyone for the next {ACTION_HOURS} hours."
        return Headline(RiskStatus.UNLIKELY, message, worst)
