"""Reads a table of counts, signals or staffed beds into one row for each value."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import FORECAST_MEASURES, LEVEL_MEASURES, SITE_SEPARATOR
from app.sources.files import dates, number_parser, sites, synonyms
from app.sources.files.ambiguity_checks import MEASURE_CHOICES, build_measure_ambiguity, check_roles
from app.sources.files.checks import margins
from app.sources.files.checks.labels import classify_label
from app.sources.files.column_roles import (
    ROLE_LABELS,
    SIGNALS,
    SITE_ROLES,
    ColumnTarget,
    Roles,
    find_headers,
    is_value_role,
    read_cohorts,
)
from app.sources.files.mapping import SHEETS_AS_UNITS, ColumnMapping
from app.sources.files.presets import parse_trends_terms
from app.sources.files.table import Column, Table, Texts

MARGIN_ROWS = 20
_TIME_OF_DAY = ("time", "hour", "census_time")


@dataclass(frozen=True)
class TableValues:
    """The values of one table. `rows` has the observation columns and each value's source cell."""

    table: Table
    rows: pd.DataFrame
    mapping: ColumnMapping
    notes: list[str]


def read_cells(table: Table, roles: Roles, mapping: ColumnMapping) -> TableValues:
    check_roles(table, roles, mapping)
    notes: list[str] = []
    bed_rows: list[int] = []
    for header in find_headers(roles, "date"):
        table, bed_rows = margins.drop_undated_rows(table, header, roles, mapping, notes)
        table = _drop_margin_rows(table, header, roles)
    reader = _LabelReader(table, roles, mapping)
    headers = [header for header, role in roles.items() if is_value_role(role)]
    parts = {header: reader.read_labels(header) for header in headers}
    decimal_separator = number_parser.infer_decimal_separator(
        [(table[header], reader.get_patient_count_mask(part)) for header, part in parts.items()],
        mapping.decimal,
    )
    for header, part in parts.items():
        part["value"] = number_parser.read_numbers(table[header], decimal_separator)
        if "%" in "".join(table[header].texts):
            _reject_percentages(table[header], reader.get_patient_count_mask(part), part["site"])
    rows = margins.mark_bed_rows(_mark_capacity_rows(_stack_columns(table, parts)), bed_rows, notes)
    if blanks := int(rows["value"].isna().sum()):
        notes.append(f"Cells with no value, which stay gaps: {blanks:,}.")
    if ignored_headers := find_headers(roles, "ignore"):
        notes.append(f"Columns left out: {', '.join(ignored_headers)[:300]}.")
    rows = _drop_blank_values(rows, mapping)
    if parse_trends_terms(table.headers, table.name) and _is_weekly(rows["date"]):
        # Google labels a week by its first day, on which it cannot yet have been known.
        rows["date"] += pd.Timedelta(days=6)
        notes.append("Each Google Trends week is dated by its last day.")
    columns = {header: role for header, role in roles.items() if role != "day"}
    return TableValues(
        table,
        rows,
        mapping.merge_fields(
            columns=columns, date_order=reader.date_order, decimal=decimal_separator
        ),
        notes,
    )


@dataclass
class _LabelReader:
    table: Table
    roles: Roles
    mapping: ColumnMapping
    _sites_by_unit: dict[str, Texts] = field(default_factory=dict)

    def read_labels(self, header: str) -> dict[str, Any]:
        """Return the labels of the column's values, each a scalar or an array with one item per
        row.
        """
        role = self.roles[header]
        target = ColumnTarget(header if role == "ward" else "", "", "", adds=False)
        if role not in ROLE_LABELS:
            target = ColumnTarget.from_role(role)
        if role == "day":
            time_labels = {"date": self.days_by_header[header], "seconds": dates.NO_TIME}
        else:
            time_labels = {"date": self.timestamps.days, "seconds": self.timestamps.seconds}
        return time_labels | {
            "offset": dates.NO_OFFSET if role == "day" else self.timestamps.offsets,
            "site": self._read_sites(target.unit),
            "cohort": target.cohort or self.cohorts,
            "measure": target.measure or self._read_measures(role),
            "known_on": self.known_on,
            "is_capacity": role == "staffed_beds",
            "adds": target.adds,
        }

    def get_patient_count_mask(self, labels: dict[str, Any]) -> np.ndarray:
        is_count = pd.Series(labels["measure"]).isin(FORECAST_MEASURES).to_numpy()
        return np.broadcast_to(is_count, len(self.table))

    @cached_property
    def date_order(self) -> dates.DateOrder | None:
        columns = [self.table[header] for header in find_headers(self.roles, "date", "known_on")]
        return dates.infer_date_order([*columns, self._date_headers], self.mapping.date_order)

    @cached_property
    def timestamps(self) -> dates.Timestamps:
        timestamps = dates.parse_timestamps(self._get_column("date"), self.date_order)
        dates.check_no_placeholder(self._get_column("date"), timestamps.days)
        for header in find_headers(self.roles, "ignore"):
            if synonyms.to_slug(header) in _TIME_OF_DAY:
                # It only puts a day's rows in order, and may hold words such as "night".
                with suppress(InputError):
                    return replace(timestamps, seconds=dates.parse_times_of_day(self.table[header]))
        return timestamps

    @cached_property
    def days_by_header(self) -> dict[str, np.datetime64]:
        days = dates.parse_timestamps(self._date_headers, self.date_order).days
        return dict(zip(self._date_headers.texts, days, strict=True))

    @cached_property
    def known_on(self) -> Any:
        if not find_headers(self.roles, "known_on"):
            return np.datetime64("NaT", "D")
        return dates.parse_timestamps(
            self._get_column("known_on"), self.date_order, required=False
        ).days

    @cached_property
    def cohorts(self) -> Texts | str:
        return read_cohorts(self.table, self.roles, self.mapping)

    @cached_property
    def _date_headers(self) -> Column:
        headers = find_headers(self.roles, "day")
        row = np.full(len(headers), self.table.rows[0] - 1)
        return Table(self.table.title, ["dates"], np.array([headers], object).T, row)["dates"]

    @cached_property
    def _paths(self) -> tuple[np.ndarray, list[str]]:
        headers = find_headers(self.roles, *SITE_ROLES)
        codes, paths = pd.factorize(sites.build_site_paths(self.table, headers, self.mapping))
        sheet = self.table.sheet if self.mapping.sheet == SHEETS_AS_UNITS else None
        return codes, [sites.join_path(path, sheet) for path in paths]

    def _read_sites(self, unit: str) -> Texts:
        if unit not in self._sites_by_unit:
            codes, paths = self._paths
            site_paths = [
                sites.resolve_path(self.mapping.site, sites.join_path(path, unit)) for path in paths
            ]
            self._sites_by_unit[unit] = np.array(site_paths, object)[codes]
        return self._sites_by_unit[unit]

    def _read_measures(self, role: str) -> Texts | str:
        if find_headers(self.roles, "measure"):
            return self._named_measures
        mapped_measure = synonyms.normalize_measure(self.mapping.measure or "")
        if role == "staffed_beds":
            levels = [
                level for level in LEVEL_MEASURES if level in (mapped_measure, *self.roles.values())
            ]
            return levels[0] if levels else "census"
        if mapped_measure in ("", SIGNALS):
            raise build_measure_ambiguity(self.table, MEASURE_CHOICES)
        return mapped_measure

    @cached_property
    def _named_measures(self) -> Texts:
        def parse_measure(text: str) -> str:
            if not synonyms.to_slug(text):
                raise ValueError("needs the name of a measure")
            return synonyms.normalize_measure(self.mapping.map_name(sites.validate_name(text)))

        return self._get_column("measure").map_cells(parse_measure)

    def _get_column(self, role: str) -> Column:
        return self.table[find_headers(self.roles, role)[0]]


def _drop_margin_rows(table: Table, header: str, roles: Roles) -> Table:
    """Rows with no date and no number, such as units or footnotes, above or below all others."""

    def is_data(index: int) -> bool:
        cells = dict(
            zip(table.headers, map(synonyms.normalize_text, table.cells[index]), strict=True)
        )
        numbers = (
            cell for name, cell in cells.items() if name == header or is_value_role(roles[name])
        )
        return dates.looks_like_date(cells[header]) or any(
            map(number_parser.looks_like_number, numbers)
        )

    positions = np.arange(len(table))
    first = next(filter(is_data, range(len(table))[:MARGIN_ROWS]), 0)
    last = next(filter(is_data, range(len(table))[::-1][:MARGIN_ROWS]), len(table))
    return table.filter_rows((positions >= first) & (positions <= last))


def _reject_percentages(column: Column, counts: np.ndarray, site_paths: Texts) -> None:
    # A row or column such as "Occupancy %" is removed later.
    codes, paths = pd.factorize(site_paths)
    is_unit = [not classify_label(path.rpartition(SITE_SEPARATOR)[2]) for path in paths]
    counts = counts & np.array(is_unit)[codes]
    percentages = column.get_cells()[counts & column.map_cells(lambda text: "%" in text, bool)]
    if len(percentages):
        raise column.build_error(
            percentages[0],
            "is a percentage, not a count of patients. If the file has the staffed beds, "
            f'use the mapping "columns.{column.header}=percent_occupancy"',
        )


def _stack_columns(table: Table, parts: dict[str, dict[str, Any]]) -> pd.DataFrame:
    for header, part in parts.items():
        part.update(header=header, index=np.arange(len(table)))
    columns = {}
    for name in next(iter(parts.values())):
        pieces = [part[name] for part in parts.values()]
        pieces = [np.array(piece, object) if isinstance(piece, str) else piece for piece in pieces]
        stacked = np.concatenate([np.broadcast_to(piece, len(table)) for piece in pieces])
        columns[name] = pd.Categorical(stacked) if stacked.dtype == object else stacked
    rows = pd.DataFrame(columns, copy=False)
    rows["row"] = table.rows[rows["index"]]
    return rows


def _mark_capacity_rows(rows: pd.DataFrame) -> pd.DataFrame:
    is_beds = rows["measure"].isin(list(synonyms.MEASURE_BY_BED_TYPE))
    if not is_beds.any():
        return rows
    measures = rows["measure"].astype(object).replace(synonyms.MEASURE_BY_BED_TYPE)
    return rows.assign(is_capacity=rows["is_capacity"] | is_beds, measure=measures)


def _drop_blank_values(rows: pd.DataFrame, mapping: ColumnMapping) -> pd.DataFrame:
    """Drop blank values. With `repeats="sum"`, drop their day, as a partial sum is too low."""
    blanks = rows["value"].isna()
    if mapping.repeats == "sum":
        same_day = ["is_capacity", "site", "cohort", "measure", "date"]
        blanks = blanks.groupby([rows[name] for name in same_day], observed=True).transform("any")
    return rows[~blanks]


def _is_weekly(days: pd.Series) -> bool:
    return days.nunique() > 1 and days.dt.day_of_week.nunique() == 1
