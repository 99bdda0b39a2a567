"""Nurses needed on a shift, from the patients per nurse that planners set for each unit."""

import re
from collections.abc import Mapping
from datetime import date
from functools import reduce
from typing import NamedTuple

import numpy as np

from app.core.series_key import SeriesKey, get_lineage, get_parent_path
from app.planning.assessment import CapacityAssessment
from app.planning.capacity import Plan
from app.planning.demand import SAFE_QUANTILE, PatientPaths, get_sorted_quantile
from app.timeseries.series import Floats

_ICU_PATTERN = re.compile(r"\b(icu|itu)\b|intensive|critical", re.IGNORECASE)


class NurseRequirement(NamedTuple):
    days: list[date]
    expected: list[int]
    safe: list[int]
    """Sufficient in 90% of sample paths."""
    excluded_sites: list[str]
    """Units without a ratio or a current forecast."""


def get_inherited_value[Value](values: Mapping[str, Value], site: str) -> Value | None:
    """Return the value of `site`, or else that of its nearest ancestor."""
    return next((values[path] for path in get_lineage(site) if path in values), None)


def get_nurse_ratio(plan: Plan, key: SeriesKey) -> float | None:
    """A hospital's ICU and ventilated patients take the ratio of its ICU, if that has one."""
    icu_ratios = [
        ratio
        for site, ratio in plan.patients_per_nurse.items()
        if key.measure != "census"
        and get_parent_path(site) == key.site
        and _ICU_PATTERN.search(site.removeprefix(key.site))
    ]
    return min(icu_ratios) if icu_ratios else get_inherited_value(plan.patients_per_nurse, key.site)


def count_nurses(patients: PatientPaths | Floats, patients_per_nurse: float) -> Floats:
    return np.ceil(patients / patients_per_nurse - 1e-9)


def list_leaf_keys(assessment: CapacityAssessment, measure: str) -> list[SeriesKey]:
    """Return the open series of `measure` that have none under them."""
    keys = [key for key in assessment.risks if key.measure == measure]
    counted = [key for key in keys if assessment.demands[key].latest]
    parents = {site for key in counted for site in get_lineage(key.site)[1:]}
    return [key for key in counted if key.site not in parents]


def compute_nurse_requirement(
    assessment: CapacityAssessment, site: str, measure: str
) -> NurseRequirement | None:
    """Each unit is rounded up by itself, since a nurse cannot be on two wards."""
    leaves = [key for key in list_leaf_keys(assessment, measure) if site in get_lineage(key.site)]
    ratios = {
        key: ratio
        for key in leaves
        if (ratio := get_nurse_ratio(assessment.plan, key)) and assessment.demands[key].is_current
    }
    if not ratios:
        return None
    demands = assessment.demands
    days = reduce(np.intersect1d, (demands[key].days for key in ratios))
    needed = np.zeros((len(days), demands[next(iter(ratios))].patients.shape[1]))
    for key, ratio in ratios.items():
        needed += count_nurses(demands[key].select_days(days), ratio)
    needed.sort(axis=1)
    return NurseRequirement(
        [date.fromordinal(day) for day in days.tolist()],
        get_sorted_quantile(needed, 0.5).astype(int).tolist(),
        get_sorted_quantile(needed, SAFE_QUANTILE).astype(int).tolist(),
        sorted(key.site for key in leaves if key not in ratios),
    )
