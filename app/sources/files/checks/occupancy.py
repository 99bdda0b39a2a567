"""Converts percent occupancy to patients, using the staffed beds in the same file."""

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.checks import labels
from app.sources.files.column_roles import PERCENT_OCCUPANCY, SIGNALS
from app.sources.files.mapping import ColumnMapping, ScheduledMapping
from app.sources.files.synonyms import match_measure, match_role

MAX_PERCENT, MAX_FRACTION = 150, 1.5
_CHOICES = {"percent": "Percent of the staffed beds", "patients": "Patients in beds"}


def convert_occupancy(rows: pd.DataFrame, mapping: ColumnMapping, notes: list[str]) -> pd.DataFrame:
    if mapping.measure == SIGNALS:
        return rows
    for measure, is_share_name in (
        ("census", labels.is_occupancy),
        ("icu", labels.is_icu_occupancy),
    ):
        names = list(filter(is_share_name, rows["measure"].unique()))
        rows = _convert_measure(rows, measure, names, mapping, notes)
    return rows


def _convert_measure(
    rows: pd.DataFrame, measure: str, names: list[str], mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    """`names` are the file's signals that may be `measure` as a share of its staffed beds."""
    is_count = rows["measure"] == measure
    beds = rows[is_count & rows["is_capacity"]]
    is_count &= ~rows["is_capacity"]
    if is_count.any():
        # The `occupancy` answer is about the census, unless the ICU's header is a share too.
        headers = rows.loc[is_count, "header"].unique()
        if measure == "icu" and not any(map(labels.is_icu_occupancy, headers)):
            return rows
        mask = is_count & (rows["cohort"] == ALL_PATIENTS)
    elif len(names) == 1 and (len(beds) or names == [PERCENT_OCCUPANCY]):
        mask = rows["measure"].isin(names) & ~rows["is_capacity"]
    else:
        return rows
    if not mask.any() or (unit := _get_unit(rows[mask], beds, measure, mapping)) is None:
        return rows
    converted = rows[mask].assign(measure=measure)
    if unit == "percent":
        converted = _multiply_by_beds(converted, beds)
        beds_name = "staffed ICU beds" if measure == "icu" else "staffed beds"
        notes.append(f"Percent occupancy was multiplied by the {beds_name}, to give patients.")
    return pd.concat([rows[~mask], converted], ignore_index=True)


def _get_unit(
    rows: pd.DataFrame, beds: pd.DataFrame, measure: str, mapping: ColumnMapping
) -> str | None:
    if measure == "icu" and labels.is_percentage(rows["header"].iloc[0]):
        return "percent"
    return mapping.occupancy or _infer_unit(rows, beds, isinstance(mapping, ScheduledMapping))


def _infer_unit(rows: pd.DataFrame, beds: pd.DataFrame, is_scheduled: bool) -> str | None:
    """Return "percent" or "patients", or None for a census that raises no doubt."""
    values, measure, header = rows["value"], rows["measure"].iloc[0], rows["header"].iloc[0]
    is_census = measure in ("census", "icu")
    if labels.is_percentage(measure) or (is_census and labels.is_percentage(header)):
        return "percent"
    if values.max() > MAX_PERCENT:
        return None if is_census else "patients"
    is_fractional = (values % 1 > 0).mean() > 0.5
    bed_counts = rows["site"].astype(str).map(beds.groupby("site", observed=True)["value"].median())
    share = (values / bed_counts).median()
    is_implausible = share < 0.5 or share > 1.3
    if not is_census or labels.is_occupancy(header) or labels.is_icu_occupancy(header):
        if is_fractional and is_implausible:
            return "percent"
        # With about 100 beds, both interpretations are plausible.
        fits_both = pd.notna(share) and values.median() > 60 and values.max() <= 105
        is_doubtful = not is_census or is_fractional or is_implausible
        is_doubtful |= fits_both and not is_scheduled
    else:
        is_unknown = not (match_role(header) or match_measure(header) or "census" in header.lower())
        is_percent_like = values.median() > 40 and (
            is_fractional or (is_unknown and values.max() <= 110)
        )
        is_doubtful = is_implausible and is_percent_like
    if is_doubtful:
        text = f"Column “{header}” could hold patients or the percentage of beds in use."
        raise AmbiguityError("occupancy", text, _CHOICES)
    return None


def _multiply_by_beds(rows: pd.DataFrame, beds: pd.DataFrame) -> pd.DataFrame:
    """Each row takes its site's latest bed count. Negative values stay, to be quarantined."""
    rows, beds = (table.astype({"site": str}).sort_values("date") for table in (rows, beds))
    beds = beds[["date", "site", "value"]].rename(columns={"value": "beds"})
    rows = pd.merge_asof(rows, beds, on="date", by="site")
    if len(missing := rows[rows["beds"].isna()]):
        row = missing.iloc[0]
        raise InputError(
            f"Row {row['row']}, column “{row['header']}”: a percentage needs the staffed beds of "
            f'{row["site"]} in the file. Map their column: "columns.HEADER=staffed_beds".'
        )
    scale = 1 if rows["value"].max() < MAX_FRACTION else 100
    patients = (rows["value"] * rows.pop("beds") / scale).round()
    return rows.assign(value=patients.where(rows["value"] >= 0, rows["value"]))
