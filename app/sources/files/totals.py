"""Finds the totals among a file's units, which would otherwise be counted twice."""

import pandas as pd

from app.core.series_key import FORECAST_MEASURES, SITE_SEPARATOR, get_lineage, get_parent_path
from app.sources.files import synonyms
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.mapping import ColumnMapping
from app.sources.files.table import Table

_SAME_COUNT = ["is_capacity", "cohort", "measure", "date", "seconds", "known_on"]
_CHOICES = {"keep": "Keep it as the hospital's count", "ignore": "Add up the units instead"}


def drop_totals(
    rows: pd.DataFrame, tables: list[Table], mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    """A unit named "Total" is its hospital. It is left out where the other units add up to it."""
    names = {path: path.rpartition(SITE_SEPARATOR)[2] for path in rows["site"].unique()}
    totals = [path for path, name in names.items() if synonyms.has_total(name)]
    if not totals:
        return rows
    units = names.keys() - totals
    parents = {parent for path in units for parent in ("", *get_lineage(path)[1:])}
    hospital_by_total = {
        path: get_parent_path(path) for path in totals if _is_hospital_total(path, names[path])
    }
    redundant_totals = [path for path in totals if get_parent_path(path) in parents]
    if mapping.totals == "keep":
        redundant_totals = [path for path in redundant_totals if path not in hospital_by_total]
    elif mapping.totals is None:
        for path in filter(hospital_by_total.__contains__, redundant_totals):
            parts = [
                unit for unit in units if hospital_by_total[path] in ("", *get_lineage(unit)[1:])
            ]
            _check_total_matches_parts(
                rows[rows["site"] == path], rows[rows["site"].isin(parts)], tables
            )
    if redundant_totals:
        name_list = ", ".join(dict.fromkeys(names[path] for path in redundant_totals))
        notes.append(f"Totals left out, as Wardcast adds its own: {name_list[:300]}.")
    rows = rows[~rows["site"].isin(redundant_totals)]
    return rows.assign(site=rows["site"].map(lambda path: hospital_by_total.get(path) or path))


def _is_hospital_total(path: str, name: str) -> bool:
    """Unlike "Medicine total", these cover a hospital: "Total census", "North / North total"."""
    hospital = get_parent_path(path).rpartition(SITE_SEPARATOR)[2]
    is_named = synonyms.to_slug(name) == synonyms.to_slug(f"{hospital} total")
    return synonyms.is_total(name) or is_named or bool(synonyms.match_measure(name))


def _check_total_matches_parts(
    total: pd.DataFrame, parts: pd.DataFrame, tables: list[Table]
) -> None:
    """A sum of units is wrong if the file lacks some, or if a column is not a unit."""
    sums = parts.groupby(_SAME_COUNT, observed=True, dropna=False)["value"].sum().rename("parts")
    merged = total[total["measure"].isin(FORECAST_MEASURES)].merge(sums.reset_index())
    excess_rows = merged[(merged["value"] - merged["parts"]).abs() > 0.5]
    if 2 * len(excess_rows) > len(merged):
        row = excess_rows.iloc[0]
        advice = ' If one is not a unit, use "labels.NAME=ignore".'
        raise AmbiguityError(
            "totals",
            f"{tables[row['table']].describe_row(row['index'])}, "
            f"column “{row['header']}”: the total is "
            f"{row['value']:g}, but its units add up to {row['parts']:g}."
            + (advice if row["parts"] > row["value"] else ""),
            _CHOICES,
        )
