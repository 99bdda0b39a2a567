"""Finds the columns of a table of units that are computed from the others, whatever their names."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

# Distinct days of agreement that rule out coincidence.
MIN_EVIDENCE_DAYS = 5
MIN_VARIANCE_DAYS = 14
MIN_MATCH_SHARE = 0.9
MIN_DOUBTFUL_TOTAL = 20
# A steady column up to this size is more likely a ward that is always full.
MAX_WARD_BEDS = 40


class DerivedColumn(NamedTuple):
    name: str
    kind: Literal["total", "beds", "free", "percent", "near_total", "outside"]
    is_certain: bool


def find_derived_columns(table: pd.DataFrame, named_totals: Collection[str]) -> list[DerivedColumn]:
    """`table` has a row for each day and a column for each sibling site, in file order."""
    units = table.drop(columns=list(named_totals))
    fractional = units[_find_fractional_columns(units)]
    units = units.drop(columns=fractional.columns)
    steady_names = [name for name in units if _is_steady(units[name])]
    totals = [table[name] for name in named_totals]
    derived = []
    for name in units.mean().sort_values().index:
        if name not in steady_names and _is_sum_of_others(units, name):
            derived.append(DerivedColumn(name, "total", True))
            totals.append(units.pop(name))
    for name in fractional:
        parts = units.drop(columns=steady_names)
        is_certain = any(
            _is_scaled_copy(fractional[name], total, MIN_EVIDENCE_DAYS, resolution=0.1)
            for total in (*totals, parts.sum(axis=1))
        )
        derived.append(DerivedColumn(name, "percent", is_certain))
    for name in list(units):
        parts = units.drop(columns=[name, *steady_names], errors="ignore")
        if _is_rounded_percentage(units[name], parts, totals):
            derived.append(DerivedColumn(name, "percent", True))
            del units[name]
    for name in list(units):
        # A ward also complements the sum of the rest, but never a total that includes it.
        if complements := [total for total in totals if _is_complement(units[name], total)]:
            # In a full hospital, a ward may complement a subtotal.
            part_sum = units.drop(columns=[name, *steady_names], errors="ignore").sum(axis=1)
            is_certain = any(_is_steady(total - part_sum) for total in complements)
            derived.append(DerivedColumn(name, "free", is_certain))
            del units[name]
    if units.shape[1] > 1 and (largest := _classify_largest(units, totals)):
        derived.append(largest)
        del units[largest.name]
    if units.shape[1] > 1:
        name = str(units.fillna(0).var(ddof=0).idxmax())
        other_sum = units.drop(columns=name).sum(axis=1)
        # A "total" that is far steadier than its parts may be the beds, with free beds as a part.
        is_damped = (
            any(column.kind == "total" for column in derived)
            and len(units) >= MIN_VARIANCE_DAYS
            and (units[name] + other_sum).std() < 0.5 * other_sum.std()
        )
        if is_damped or _is_complement(units[name], other_sum):
            derived.append(DerivedColumn(name, "free", False))
    if total_names := [column.name for column in derived if column.kind == "total"]:
        derived += _find_doubtful_parts(table, list(units), total_names)
    return derived


def _find_doubtful_parts(
    table: pd.DataFrame, unit_names: list[str], total_names: list[str]
) -> list[DerivedColumn]:
    """Return the columns that follow the total of all earlier ones, or act as its free beds."""
    names = list(table)
    position = max(map(names.index, total_names))
    earlier = [name for name in unit_names if names.index(name) < position]
    if (table[earlier].sum(axis=1) == table[names[position]]).mean() >= MIN_MATCH_SHARE and (
        later := unit_names[len(earlier) :]
    ):
        return [DerivedColumn(name, "outside", False) for name in later]
    if len(table) < 2 * MIN_VARIANCE_DAYS or len(unit_names) < 3:
        return []
    *others, last = unit_names
    is_free = _compute_correlation(table[last], table[others].sum(axis=1)) < -0.55
    return [DerivedColumn(last, "free", False)] if is_free else []


def _compute_correlation(first: pd.Series, second: pd.Series) -> float:
    """Return NaN if either is constant."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return first.corr(second, min_periods=MIN_EVIDENCE_DAYS)


def _classify_largest(units: pd.DataFrame, totals: list[pd.Series]) -> DerivedColumn | None:
    """The largest column may be the beds of the others, or their total on too few days to tell."""
    name = str(units.fillna(0).mean().idxmax())
    values, others = units[name], units.drop(columns=name)
    other_sum = others.sum(axis=1)
    occupancy, is_large = (other_sum / values).median(), values.max() > MAX_WARD_BEDS
    has_total = any(np.allclose(other_sum, total) for total in totals)
    if _is_steady(values) and not _is_steady(other_sum):
        is_plausible = 0.5 < occupancy <= 1.05 and (has_total or (is_large and others.shape[1] > 1))
        return DerivedColumn(name, "beds", has_total) if is_plausible else None
    if not totals and (other_sum == values).all():
        is_plausible = values.min() >= MIN_DOUBTFUL_TOTAL and (others > 0).sum(axis=1).min() > 1
        return DerivedColumn(name, "total", False) if is_plausible else None
    is_near = ((values - other_sum).abs() <= 0.05 * values).mean() >= MIN_MATCH_SHARE
    if not totals and is_near and _compute_correlation(values, other_sum) > 0.8:
        return DerivedColumn(name, "near_total", False) if others.shape[1] > 1 else None
    is_steadier = len(units) >= MIN_VARIANCE_DAYS and values.std() < 0.7 * other_sum.std()
    is_upper_bound = (
        is_large and occupancy > 0.7 and (other_sum <= values).mean() >= MIN_MATCH_SHARE
    )
    if is_upper_bound and others.shape[1] > 2 and (has_total or is_steadier):
        return DerivedColumn(name, "beds", False)
    return None


def _find_fractional_columns(units: pd.DataFrame) -> list[str]:
    """Return the columns of fractions up to 150 among columns that mostly hold whole numbers."""
    fraction_share = (units % 1 > 0).sum() / units.count()
    names = units.columns[(fraction_share > 0.5) & (units.max() <= 150)]
    return list(names) if (fraction_share == 0).sum() >= max(2, len(names)) else []


def _is_steady(values: pd.Series) -> bool:
    changes = np.diff(values.dropna())
    return len(changes) >= MIN_EVIDENCE_DAYS and bool(np.mean(changes != 0) <= 0.1)


def _is_sum_of_others(units: pd.DataFrame, name: str) -> bool:
    """Try all other columns, each run of adjacent ones, and the subset that least squares picks."""
    position = list(units).index(name)
    cells = units.to_numpy()
    cells = np.nan_to_num(cells[np.isfinite(cells[:, position])])
    total, parts = cells[:, position], np.delete(cells, position, axis=1)
    if parts.shape[1] < 2 or len(total) < MIN_EVIDENCE_DAYS:
        return False
    subsets = [parts]
    for side in (parts[:, :position][:, ::-1], parts[:, position:]):
        match_shares = (np.abs(side.cumsum(axis=1) - total[:, None]) < 0.01).mean(axis=0)
        subsets += [side[:, : end + 1] for end in np.flatnonzero(match_shares >= MIN_MATCH_SHARE)]
    smaller = parts[:, parts.sum(axis=0) < total.sum()]
    if 1 < smaller.shape[1] < len(total):
        subsets.append(smaller[:, np.linalg.lstsq(smaller, total)[0] > 0.5])
    for subset in subsets:
        is_match = np.abs(subset.sum(axis=1) - total) < 0.01
        if is_match.mean() >= MIN_MATCH_SHARE:
            matching_rows = subset[is_match & ((subset > 0).sum(axis=1) > 1)]
            if len(np.unique(matching_rows, axis=0)) >= MIN_EVIDENCE_DAYS:
                return True
    return False


def _is_rounded_percentage(values: pd.Series, parts: pd.DataFrame, totals: list[pd.Series]) -> bool:
    """Return whether `values` tracks a total exactly, although it tracks none of its `parts`.

    Wards that rise and fall together are proportional to each other, which is no evidence.
    """
    if not 30 <= values.median() <= 120 or not any(
        _is_scaled_copy(values, total, MIN_VARIANCE_DAYS, resolution=1)
        for total in (*totals, parts.sum(axis=1))
    ):
        return False
    varying_parts = parts.loc[:, parts.std() > 0]
    return len(varying_parts.columns) > 1 and varying_parts.corrwith(values).min() < 0.9


def _is_scaled_copy(values: pd.Series, total: pd.Series, min_days: int, resolution: float) -> bool:
    """Return whether `values` is `total` times a constant, rounded to `resolution`."""
    is_valid = values.notna() & (total > 0)
    values, total = values[is_valid], total[is_valid]
    # A ward that is nearly always full matches any steady total.
    if len(values) < min_days or (values - values.median()).abs().median() < resolution:
        return False
    errors = (values - total * values.sum() / total.sum()).abs()
    return bool((errors <= 0.65 * resolution).mean() >= 0.97)


def _is_complement(values: pd.Series, total: pd.Series) -> bool:
    """Return whether `values` varies, but adds up with `total` to a constant."""
    change_count = np.count_nonzero(np.diff(values.dropna()))
    is_variable = change_count >= max(MIN_EVIDENCE_DAYS, len(values) / 2) and values.nunique() > 2
    return bool(is_variable) and _is_steady(values + total)
