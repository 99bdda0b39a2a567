"""The bed plan as tables, shared by the page, the board paper and the workbook."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.planning.bed_plan.look_back import PastPeriod
from app.planning.bed_plan.months import format_month
from app.planning.bed_plan.plan import PLANNED, WINTER_CASES, BedPlan, MonthlyPlan

type Cell = str | float | None


class ReportTable(NamedTuple):
    """A column whose heading ends in "%" holds percentages. None is an unknown value."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def build_month_table(bed_plan: BedPlan, pool: MonthlyPlan) -> ReportTable:
    columns = [
        "Month",
        "Expected patients",
        "Beds needed",
        "Staffed beds",
        "Beds short",
        "Escalation beds",
    ]
    shortfalls = _compute_shortfalls(bed_plan, pool)
    rows = [
        [
            format_month(month),
            *map(
                _to_cell,
                (
                    pool.expected_census[index],
                    pool.beds_needed[index],
                    pool.staffed_beds[index],
                    shortfalls[index],
                    pool.escalation_beds[PLANNED][index],
                ),
            ),
            *(_to_cell(pool.beds[case][index]) for case in WINTER_CASES),
        ]
        for index, month in enumerate(bed_plan.months)
    ]
    return ReportTable([*columns, *(f"{case.title()} winter" for case in WINTER_CASES)], rows)


def build_pool_month_table(bed_plan: BedPlan) -> ReportTable:
    rows = [[pool.name, *map(_to_cell, pool.beds_needed)] for pool in bed_plan.pools]
    return ReportTable(["Pool", *(f"{month:%b %y}" for month in bed_plan.months)], rows)


def build_pool_table(bed_plan: BedPlan) -> ReportTable:
    """Smallest pool first, which shows how the safe occupancy rises with size."""
    columns = [
        "Pool",
        "Average patients",
        "Peak beds needed",
        "Core beds",
        "Most beds short",
        "Occupancy at target %",
    ]
    rows = [
        [
            pool.name,
            float(np.average(pool.expected_census, weights=bed_plan.day_counts)),
            _to_cell(pool.beds_needed.max()),
            pool.core_beds,
            _to_cell(_compute_shortfalls(bed_plan, pool).max()),
            pool.safe_occupancy and 100 * pool.safe_occupancy,
        ]
        for pool in sorted(bed_plan.pools, key=lambda pool: pool.expected_census.mean())
    ]
    return ReportTable(columns, rows)


def build_budget_table(bed_plan: BedPlan) -> ReportTable:
    labels = {PLANNED: "As planned", **{case: f"{case.title()} winter" for case in WINTER_CASES}}
    return _build_budget_table("Case", [(label, bed_plan, case) for case, label in labels.items()])


def build_comparison_table(plans_by_name: Sequence[tuple[str, BedPlan]]) -> ReportTable:
    return _build_budget_table("Scenario", [(name, plan, PLANNED) for name, plan in plans_by_name])


def build_past_month_table(pool: MonthlyPlan) -> ReportTable:
    months = pool.look_back.months if pool.look_back else ()
    return _build_past_table("Month", {format_month(month.first_day): month for month in months})


def build_past_pool_table(bed_plan: BedPlan) -> ReportTable:
    look_backs = {pool.name: pool.look_back for pool in bed_plan.pools if pool.look_back}
    table = _build_past_table("Pool", {name: item.year for name, item in look_backs.items()})
    estimates = [item.erlang_beds for item in look_backs.values()]
    if not any(estimates):
        return table
    return ReportTable(
        [*table.columns, "Beds allowing for patients turned away"],
        [[*row, beds] for row, beds in zip(table.rows, estimates, strict=True)],
    )


def _build_past_table(heading: str, periods: Mapping[str, PastPeriod]) -> ReportTable:
    columns = [
        heading,
        "Nights counted",
        "Average patients",
        "Occupancy %",
        "Nights full",
        "Beds to meet the target",
    ]
    rows = [
        [
            name,
            period.night_count,
            period.mean_patients,
            period.occupancy and 100 * period.occupancy,
            period.nights_full,
            period.beds_needed,
        ]
        for name, period in periods.items()
    ]
    return ReportTable(columns, rows)


def _build_budget_table(heading: str, cases: Sequence[tuple[str, BedPlan, str]]) -> ReportTable:
    columns = [
        heading,
        "Peak beds",
        "Most beds short",
        "Core beds",
        "Most escalation beds",
        "Escalation bed-days",
    ]
    has_costs = cases[0][1].costs is not None
    rows: list[list[Cell]] = []
    for label, bed_plan, case in cases:
        total, budget = bed_plan.total, bed_plan.total.budgets[case]
        shortfall = _compute_shortfalls(bed_plan, total, case).max()
        costs = [budget.core_cost, budget.escalation_cost, budget.total_cost] * has_costs
        rows.append(
            [
                label,
                _to_cell(total.beds[case].max()),
                _to_cell(shortfall),
                budget.core_beds,
                budget.peak_escalation_beds,
                budget.escalation_bed_days,
                *costs,
            ]
        )
    return ReportTable(columns + ["Core cost", "Escalation cost", "Total cost"] * has_costs, rows)


def _compute_shortfalls(bed_plan: BedPlan, pool: MonthlyPlan, case: str = PLANNED) -> np.ndarray:
    """By month. In the total, one pool's spare beds do not offset another's shortfall."""
    pools = bed_plan.pools if pool is bed_plan.total else [pool]
    return np.sum([(item.beds[case] - item.staffed_beds).clip(0) for item in pools], axis=0)


def _to_cell(value: float | np.number) -> Cell:
    return None if np.isnan(value) else float(value)
