"""The overview page's data: the headline for a set of sites, and its supporting figures."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.core import formatting
from app.core.series_key import LEVEL_MEASURES, SeriesKey, get_lineage, get_parent_path, is_within
from app.planning.assessment import CapacityAssessment
from app.planning.demand import DatedCount
from app.planning.messages import (
    CAPACITY_NOUNS,
    Headline,
    WarningGroup,
    build_headline,
    describe_counted_measures,
    group_warnings,
    is_warning,
)
from app.planning.probability_changes import (
    PreviousProbabilities,
    ProbabilityChange,
    compute_probability_changes,
)
from app.planning.risk import Risk, RiskStatus, get_severity_sort_key
from app.planning.shared_pools import restrict_pool


class OccupancyFigure(NamedTuple):
    """The latest census, ICU or ventilator count, against capacity."""

    measure: str
    latest: DatedCount
    """Dated by the oldest count in it."""
    beds: int | None
    status: RiskStatus
    risk: Risk
    excluded_sites: list[str]
    """Sites without a current forecast, whose patients and beds are not in it."""


@dataclass(frozen=True)
class Overview:
    today: date
    cohort: str
    headline: Headline
    figures: list[OccupancyFigure]
    rows: list[Risk]
    """Pools, and units outside them, worst first."""
    totals: list[Risk]
    """The hospitals one level down, worst first."""
    probability_changes: list[ProbabilityChange] | None
    """Largest first; None if there is no forecast from the day before."""
    notices: list[WarningGroup]
    counted: str

    @cached_property
    def days(self) -> list[date]:
        ends = [row.days[-1] for row in self.rows if row.days and not row.historical]
        count = (max(ends) - self.today).days + 1 if ends else 0
        return [self.today + timedelta(offset) for offset in range(count)]


def build_overview(
    assessment: CapacityAssessment,
    sites: Collection[str] | None = None,
    previous_probabilities: PreviousProbabilities | None = None,
) -> Overview:
    """Build the overview of `sites` and their descendants, or of every site if None."""
    builder = _OverviewBuilder(assessment, sites)
    rows, figures = builder.list_rows(), list(builder.generate_figures())
    warnings = [warning for risk in (*rows, *builder.list_roots()) for warning in risk.warnings]
    return Overview(
        assessment.today,
        assessment.cohort,
        builder.build_headline(rows),
        figures,
        rows,
        builder.list_totals(),
        compute_probability_changes(rows, previous_probabilities or {}, builder.pool_members),
        group_warnings(warnings),
        describe_counted_measures([*rows, *(figure.risk for figure in figures)]),
    )


def list_site_risks(assessment: CapacityAssessment, site: str) -> list[Risk]:
    return _OverviewBuilder(assessment, [site]).list_rows()


class _OverviewBuilder:
    def __init__(self, assessment: CapacityAssessment, sites: Collection[str] | None) -> None:
        self.assessment, self.sites = assessment, None if sites is None else set(sites)
        self.risks = {
            key: risk for key, risk in assessment.risks.items() if self.includes_site(key.site)
        }
        self.children: dict[SeriesKey, list[Risk]] = defaultdict(list)
        self.main_measure: dict[str, str] = {}
        # Each pool with a member in `sites`, mapped to all of its members.
        self.pool_members = {
            restrict_pool(pool, assessment.plan, self.includes_site): pool.members
            for pool in assessment.pools
            if any(map(self.includes_site, pool.members))
        }
        self.pools_by_member = {
            pool.key._replace(site=site): pool
            for pool in self.pool_members
            for site in pool.members
        }
        for key, risk in self.risks.items():
            self.children[key._replace(site=get_parent_path(key.site))].append(risk)
            self.main_measure.setdefault(key.site, key.measure)

    def includes_site(self, site: str) -> bool:
        return is_within(site, self.sites)

    def list_roots(self) -> list[Risk]:
        return [
            risk
            for key, risk in self.risks.items()
            if get_parent_path(key.site) not in self.main_measure
        ]

    def list_rows(self) -> list[Risk]:
        pools, in_pools = self.pool_members, self.pools_by_member
        rows = [
            risk for key, risk in self.risks.items() if key not in in_pools and self._is_row(key)
        ]
        return sorted(
            [*pools, *rows], key=lambda row: (self._is_covered(row), *get_severity_sort_key(row))
        )

    def list_totals(self) -> list[Risk]:
        roots = [
            risk
            for risk in self.list_roots()
            if self.main_measure[risk.key.site] == risk.key.measure
        ]
        level = self.children[roots[0].key] if len(roots) == 1 else roots
        totals = [risk for risk in level if self.children.get(risk.key)]
        return sorted(totals, key=lambda risk: get_severity_sort_key(risk.worst_pool or risk))

    def generate_figures(self) -> Iterator[OccupancyFigure]:
        roots = self.list_roots()
        for measure in LEVEL_MEASURES:
            risks = [
                risk
                for root in roots
                if root.key.measure == measure
                for risk in self._find_counted_risks(root)
            ]
            if not risks:
                continue
            current = [risk for risk in risks if self.assessment.demands[risk.key].is_current]
            included = current or [max(risks, key=lambda risk: risk.latest or ())]
            risk = included[0]
            if len(included) > 1:
                risk = self.assessment.assess_as_pool(
                    f"{len(included)} sites", [site_risk.key for site_risk in included]
                )
            else:
                risk = self.pools_by_member.get(risk.key, risk)
            statuses = (self.pools_by_member.get(other.key, other).status for other in risks)
            status = min(statuses, key=lambda status: status.rank)
            excluded_sites = [site_risk.label for site_risk in risks if site_risk not in included]
            assert risk.latest
            yield OccupancyFigure(measure, risk.latest, risk.beds_now, status, risk, excluded_sites)

    def build_headline(self, rows: Sequence[Risk]) -> Headline:
        today = self.assessment.today
        covered = sum(map(self._is_covered, rows))
        rows = [row for row in rows if not self._is_covered(row)]
        current = [row for row in rows if row.days and not row.historical]
        if not current:
            return _build_no_forecast_headline(rows)
        worst = rows[0]
        # Boarders, or many small probabilities combined, can fill a hospital before any ward.
        for total in (self.risks[key] for key in self.children if key in self.risks):
            if total.key in self.pools_by_member:
                continue
            if is_warning(total.own_status) and total.own_status.rank < worst.own_status.rank:
                worst = total
        if is_warning(worst.own_status):
            headline = build_headline(worst, today)
            return headline._replace(
                detail=f"{headline.detail} {_describe_other_units(rows, worst)}".strip()
            )
        if not any(row.full for row in current):
            return self._build_no_beds_headline()
        with_beds = [
            root for root in self.list_roots() if root.pools or root.key.measure == "census"
        ]
        has_warnings = any(risk.warnings for risk in (*rows, *with_beds))
        if has_warnings or worst.own_status == RiskStatus.UNKNOWN:
            return _build_unknown_headline(rows, has_warnings)
        last_day = min(
            (row.days[-1] for row in current if not self._is_closing(row)), default=today
        )
        through = f"through {formatting.format_short_day(last_day)}"
        all_clear = Headline(
            RiskStatus.UNLIKELY,
            f"No unit is expected to run out of staffed beds {through}.",
            f"The chance is under {self.assessment.criteria.chance:.0%} for each one.",
        )
        if len(rows) == 1:
            all_clear = build_headline(worst, today)
        return all_clear._replace(
            detail=" ".join([all_clear.detail, *self._describe_exclusions(covered)])
        )

    def _describe_exclusions(self, covered: int) -> Iterator[str]:
        """Yield a sentence for each thing that an all-clear excludes."""
        if covered:
            units = formatting.format_count(covered, "unit has", "units have")
            yield f"{units} no beds entered, and could be full while the hospital is not."
        for figure in self.generate_figures():
            if figure.beds is None and figure.measure != "census":
                noun = CAPACITY_NOUNS[figure.measure]
                yield f"This leaves out {noun}, which are not all entered."

    def _build_no_beds_headline(self) -> Headline:
        scheduled_keys = (
            key for key in self.assessment.plan.schedules if self.includes_site(key.site)
        )
        if any(key.cohort != self.assessment.cohort for key in scheduled_keys):
            cohort = formatting.format_cohort(self.assessment.cohort)
            message = f"No beds are set aside for these patients ({cohort})."
            return Headline(RiskStatus.UNKNOWN, message, "This shows only how many to expect.")
        prompt = "Enter your staffed beds to see whether you will run out."
        return Headline(RiskStatus.UNKNOWN, prompt, "Until then, only the expected patients show.")

    def _is_closing(self, row: Risk) -> bool:
        return self.assessment.plan.timeline.is_closed(row.key.site, row.days[-1] + timedelta(1))

    def _is_row(self, key: SeriesKey) -> bool:
        risk, main = self.risks[key], self.risks[key._replace(measure=self.main_measure[key.site])]
        if key in self.assessment.plan.schedules:
            related = (main, *self.children.get(main.key, ()))
            return risk is main or not any(_is_redundant(risk, other) for other in related)
        is_leaf = risk.latest is not None and not self.assessment.demands[key].is_aggregate
        return risk is main and (is_leaf or not self.children.get(key))

    def _is_covered(self, row: Risk) -> bool:
        """Whether it has no beds of its own, but is counted within a site that has."""
        ancestor_keys = (row.key._replace(site=site) for site in get_lineage(row.key.site)[1:])
        schedules = self.assessment.plan.schedules
        return row.beds_now is None and any(
            key in schedules and key in self.risks for key in ancestor_keys
        )

    def _find_counted_risks(self, risk: Risk) -> list[Risk]:
        """The site, or those under it if it has no total."""
        if risk.latest:
            return [risk]
        return [
            site_risk
            for child in self.children.get(risk.key, ())
            for site_risk in self._find_counted_risks(child)
        ]


def _is_redundant(risk: Risk, other: Risk) -> bool:
    """Whether `risk` duplicates `other`, as a hospital's ICU count does its only ICU's census."""
    same_now = (risk.latest, risk.beds_now) == (other.latest, other.beds_now)
    if not (same_now and risk.full and other.full and risk.warnings == ()):
        return False
    same_beds = np.array_equal(risk.full.level, other.full.level)
    return same_beds and risk.own_status.rank >= other.own_status.rank


def _describe_other_units(rows: Sequence[Risk], worst: Risk) -> str:
    counts = Counter(row.own_status for row in rows if row is not worst)
    likely, possible = counts[RiskStatus.LIKELY], counts[RiskStatus.POSSIBLE]
    if not likely:
        return f"{formatting.format_count(possible, 'other unit')} may fill." if possible else ""
    message = (
        f"{formatting.format_count(likely, 'other unit is', 'other units are')} likely to fill"
    )
    return message + (f", and {possible:,} more may." if possible else ".")


def _build_no_forecast_headline(rows: Sequence[Risk]) -> Headline:
    if last_days := [row.latest.day for row in rows if row.historical and row.latest]:
        return Headline(
            RiskStatus.UNKNOWN,
            "There is no forecast for today.",
            f"The newest counts are from {formatting.format_day(max(last_days))}. "
            "What was forecast from them is history, and says nothing of this week.",
        )
    return Headline(
        RiskStatus.UNKNOWN, "There is no forecast yet.", "It comes with the next refit."
    )


def _build_unknown_headline(rows: Sequence[Risk], has_warnings: bool) -> Headline:
    unconfigured_count = sum(row.beds_now is None for row in rows)
    reasons = ["some counts cannot be relied on"] if has_warnings else []
    if unconfigured_count or not has_warnings:
        units = formatting.format_count(max(unconfigured_count, 1), "unit has", "units have")
        reasons.append(f"{units} no staffed beds entered")
    return Headline(
        RiskStatus.UNKNOWN,
        f"This is not an all-clear: {' and '.join(reasons)}.",
        "No shortage is forecast from what is known.",
    )
