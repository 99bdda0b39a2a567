"""Reduces a file's values to one per series and day."""

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import FORECAST_MEASURES, LEVEL_MEASURES, OBSERVATION_COLUMNS
from app.quality.validation import split_invalid_rows
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.checks.occupancy import convert_occupancy
from app.sources.files.checks.series import check_series
from app.sources.files.checks.units import drop_derived_units
from app.sources.files.dates import NO_TIME
from app.sources.files.mapping import ColumnMapping
from app.sources.files.sites import unify_spellings
from app.sources.files.synonyms import normalize_measure
from app.sources.files.table import Table
from app.sources.files.totals import drop_totals

CAPACITY_COLUMNS = ("from", "site", "cohort", "measure", "staffed_beds", "is_change")

_AS_TEXT = dict.fromkeys(("site", "cohort", "measure"), "str")
_SERIES = ["is_capacity", "site", "cohort", "measure"]
_KEY = [*_SERIES, "date", "known_on"]
_REPEAT_CHOICES = {
    "sum": "Add them up",
    "last": "Keep the last",
    "max": "Keep the highest",
    "mean": "Average them",
}


def clean_rows(
    rows: pd.DataFrame, tables: list[Table], mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    """Unify site names, drop totals and derived units, and sum additive columns."""
    rows = convert_occupancy(rows.assign(site=unify_spellings(rows["site"])), mapping, notes)
    rows = drop_totals(drop_derived_units(rows, mapping, notes), tables, mapping, notes)
    return _sum_additive_columns(rows)


def deduplicate_rows(
    rows: pd.DataFrame, tables: list[Table], mapping: ColumnMapping, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Observations and capacity. Each row's `table` and `index` lead back to its cell."""
    rows = _resolve_duplicates(rows, tables, mapping, notes)
    rows = check_series(rows, mapping, notes)
    if mapping.shift_days:
        measures = [normalize_measure(measure) for measure in mapping.shifted]
        is_shifted = ~rows["is_capacity"] & (rows["measure"].isin(measures) if measures else True)
        rows["date"] += pd.to_timedelta(is_shifted * mapping.shift_days, unit="D")
    observations = rows[~rows["is_capacity"]]
    _check_dates(observations, tables)
    days = dict.fromkeys(("date", "known_on"), "datetime64[s]")
    return (
        observations[list(OBSERVATION_COLUMNS)].astype(_AS_TEXT | days).reset_index(drop=True),
        _build_capacity(rows[rows["is_capacity"]], tables),
    )


def _sum_additive_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum the columns mapped with "+". A blank or invalid part makes the sum blank or invalid."""
    if not rows["adds"].any():
        return rows
    parts = rows[rows["adds"]]
    same_row = ["table", "index", *_SERIES]
    groups = parts.groupby(same_row, observed=True)["value"]
    expected_count = parts.groupby(["table", *_SERIES], observed=True)["header"].transform(
        "nunique"
    )
    invalid_rows = split_invalid_rows(parts)[1]
    sums = parts.assign(value=groups.transform("sum"))[groups.transform("size") == expected_count]
    sums = pd.concat([invalid_rows.drop(columns="reason"), sums]).drop_duplicates(same_row)
    return pd.concat([rows[~rows["adds"]], sums], ignore_index=True)


def _resolve_duplicates(
    rows: pd.DataFrame, tables: list[Table], mapping: ColumnMapping, notes: list[str]
) -> pd.DataFrame:
    repeated = rows.duplicated(_KEY, keep=False)
    if not repeated.any():
        return rows
    if (conflicts := rows[repeated].duplicated([*_KEY, "table", "index"], keep=False)).any():
        first, second = _get_first_duplicate_pair(
            rows[repeated][conflicts], [*_KEY, "table", "index"]
        )
        raise InputError(
            f"{tables[first['table']].title}: columns “{first['header']}” and "
            f"“{second['header']}” are both read as {first['measure']}. Map one to “ignore”, or "
            f"both to “+{first['measure']}” to add them."
        )
    if mapping.repeats is None:
        # Equal values may still be two counts, such as adults and children: compare whole rows.
        duplicates = rows[repeated].sort_values(["table", "index"], kind="stable")
        row_hashes = [
            hash(tuple(tables[table_index].cells[index]))
            for table_index, index in zip(duplicates["table"], duplicates["index"], strict=True)
        ]
        for discriminator in (duplicates["value"], row_hashes):
            distinct = duplicates.assign(mark=discriminator).drop_duplicates([*_KEY, "mark"])
            if (conflicts := distinct.duplicated(_KEY, keep=False)).any():
                raise _build_conflict_error(
                    *_get_first_duplicate_pair(distinct[conflicts], _KEY), tables
                )
        distinct = rows.drop_duplicates(_KEY)
        notes.append(f"Values in repeated rows, read once: {len(rows) - len(distinct):,}.")
        return distinct
    rows = _drop_partial_days(rows, mapping.repeats, notes)
    rows = rows.sort_values("seconds", kind="stable")
    values = rows.groupby(_KEY, observed=True, dropna=False)["value"].transform(mapping.repeats)
    # An invalid value replaces its day's aggregate, so that it is quarantined instead of summed.
    invalid_rows = split_invalid_rows(rows)[1].drop(columns="reason")
    return pd.concat([invalid_rows, rows.assign(value=values)]).drop_duplicates(_KEY).sort_index()


def _get_first_duplicate_pair(rows: pd.DataFrame, key: list[str]) -> tuple[pd.Series, pd.Series]:
    group = rows[rows.groupby(key, observed=True, dropna=False, sort=False).ngroup() == 0]
    return group.iloc[0], group.iloc[1]


def _build_conflict_error(
    first: pd.Series, second: pd.Series, tables: list[Table]
) -> AmbiguityError:
    table, other = tables[first["table"]], tables[second["table"]]
    second_location = (
        f"row {second['row']}" if other is table else other.describe_row(second["index"])
    )
    # A table with personal columns may hold record numbers where counts are expected.
    values = "" if table.private else f", {first['value']:g} and {second['value']:g}"
    text = (
        f"{table.describe_row(first['index'])} and {second_location}, "
        f"column “{first['header']}”: two values for "
        f"{first['measure']} at {first['site']} on {first['date']:%Y-%m-%d}{values}."
    )
    if other is table:
        for header in table.headers:
            cells = table[header].get_cells()[[first["index"], second["index"]]]
            if cells[0] != cells[1] and any(letter.isalpha() for letter in "".join(cells)):
                text += (
                    f" The rows differ in “{header}”: map it to a site, unit or cohort, or keep "
                    f'one with "where.{header}=TEXT".'
                )
                break
    return AmbiguityError("repeats", text, _REPEAT_CHOICES)


def _drop_partial_days(rows: pd.DataFrame, repeats: str, notes: list[str]) -> pd.DataFrame:
    """Drop a first or last day with only some of its hours or shifts, whose aggregate is biased."""
    counted = rows if repeats == "sum" else rows[~rows["is_capacity"]]
    days = counted.groupby([*_SERIES, "date"], observed=True)["seconds"].agg(["min", "max", "size"])
    series = days.groupby(_SERIES, observed=True)
    usual = series.transform("median")
    is_short = days["size"] < usual["size"]
    starts_late, ends_early = days["min"] > usual["min"], days["max"] < usual["max"]
    if repeats != "sum":
        starts_late, ends_early = starts_late & is_short, ends_early & is_short
    # Without times, only a fixed number of rows a day shows that some are missing.
    is_regular = (days["size"] == usual["size"]).groupby(_SERIES, observed=True).transform("mean")
    lacks_rows = (days["max"] == NO_TIME) & is_short & (is_regular >= 0.8)
    partial = (series.cumcount(ascending=False) == 0) & (ends_early | lacks_rows)
    if repeats != "last":
        partial |= (series.cumcount() == 0) & (starts_late | lacks_rows)
    if partial.any():
        notes.append(f"First or last days left out as they lack some hours: {partial.sum():,}.")
    return rows[~pd.MultiIndex.from_frame(rows[[*_SERIES, "date"]]).isin(days.index[partial])]


def _check_dates(rows: pd.DataFrame, tables: list[Table]) -> None:
    early = rows[(rows["known_on"] < rows["date"]) & rows["measure"].isin(FORECAST_MEASURES)]
    if len(early):
        raise _build_row_error(early, tables, "the count is known before the day that it describes")
    gaps = np.diff(np.sort(rows["date"].unique())) / np.timedelta64(1, "D")
    if len(gaps) >= 3 and gaps.min() >= 28:
        raise InputError(
            f"{tables[0].title}: its dates are a month or more apart, and Wardcast needs daily or "
            "weekly values."
        )


def _build_capacity(rows: pd.DataFrame, tables: list[Table]) -> pd.DataFrame:
    if len(
        invalid_rows := rows[(rows["value"] < 0) | (rows["value"] % 1 != 0) | (rows["value"] > 1e7)]
    ):
        raise _build_row_error(
            invalid_rows, tables, "staffed beds must be a whole number, zero or more"
        )
    # A long file repeats its unit's beds on the rows for admissions and signals.
    levels = rows[rows["measure"].isin(LEVEL_MEASURES)]
    if len(rows) and levels.empty:
        raise _build_row_error(
            rows, tables, f"beds are counted for {', '.join(LEVEL_MEASURES)} only"
        )
    rows = levels.sort_values("date", kind="stable").astype(_AS_TEXT)
    rows["is_change"] = rows.groupby(list(_AS_TEXT))["value"].diff() != 0
    capacity = rows.rename(columns={"date": "from", "value": "staffed_beds"})
    return capacity[list(CAPACITY_COLUMNS)].astype({"staffed_beds": int}).reset_index(drop=True)


def _build_row_error(rows: pd.DataFrame, tables: list[Table], cause: str) -> InputError:
    row = rows.iloc[0]
    location = tables[row["table"]].describe_row(row["index"])
    return InputError(f"{location}, column “{row['header']}”: {cause}.")
