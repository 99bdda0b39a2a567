"""Reads a patient-level table's columns by their roles."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.sources.files import dates, number_parser, sites
from app.sources.files.column_roles import Roles, find_headers, read_cohorts
from app.sources.files.mapping import ColumnMapping
from app.sources.files.table import Column, Mask, Table, Texts

_DATE_ROLES = (
    *("admitted", "discharged", "entered", "left", "time", "known_on"),
    *("died", "ventilation_start", "ventilation_end"),
)
_MAX_MIDNIGHT_SHARE = 0.005
type Times = NDArray[np.datetime64]


@dataclass(frozen=True)
class RecordReader:
    table: Table
    roles: Roles
    mapping: ColumnMapping

    def __len__(self) -> int:
        return len(self.table)

    def has_roles(self, *roles: str) -> bool:
        return all(find_headers(self.roles, role) for role in roles)

    def get_column(self, role: str) -> Column:
        if not self.has_roles(role):
            raise self.table.build_missing_error(
                f'“{role}” column. Name it with "columns.HEADER={role}"'
            )
        return self.table[find_headers(self.roles, role)[0]]

    def filter_rows(self, mask: Mask) -> RecordReader:
        """The order of day and month is still chosen from all the rows."""
        mapping = self.mapping.merge_fields(date_order=self.date_order)
        return replace(self, table=self.table.filter_rows(mask), mapping=mapping)

    def read_identifiers(self, role: str) -> Texts:
        def parse_identifier(text: str) -> str:
            if not text:
                raise ValueError("is blank")
            if "E+" in text and number_parser.looks_like_number(text):
                raise ValueError("has been rounded by a spreadsheet. Export the column as text")
            # Spreadsheets drop leading zeros, and data frames add a decimal.
            return text.removesuffix(".0").lstrip("0") or "0"

        return self.get_column(role).map_cells(parse_identifier)

    def read_numbers(self, column: Column) -> NDArray[np.float64]:
        no_counts = np.zeros(len(self), bool)
        decimal_separator = number_parser.infer_decimal_separator(
            [(column, no_counts)], self.mapping.decimal
        )
        return number_parser.read_numbers(column, decimal_separator)

    def read_measurements(self, column: Column) -> NDArray[np.float64]:
        return self.read_numbers(
            replace(column, texts=list(map(strip_bound_symbols, column.texts)))
        )

    @cached_property
    def date_order(self) -> dates.DateOrder | None:
        columns = (self.table[header] for header in find_headers(self.roles, *_DATE_ROLES))
        return dates.infer_date_order(columns, self.mapping.date_order)

    def read_timestamps(self, role: str, required: bool = True) -> dates.Timestamps:
        """A role may have two columns: one of dates and one of times of day."""
        columns = [self.table[header] for header in find_headers(self.roles, role)] or [
            self.get_column(role)
        ]
        dated = [
            column for column in columns if dates.has_dates(column, allow_numbers=True)
        ] or columns[:1]
        timestamps = max(
            (dates.parse_timestamps(column, self.date_order, required) for column in dated),
            key=lambda parsed: np.sum(parsed.seconds > 0),
        )
        for time_column in (column for column in columns if column not in dated):
            seconds = dates.parse_times_of_day(time_column)
            timestamps = replace(timestamps, seconds=np.maximum(seconds, timestamps.seconds))
        return timestamps

    def read_instant(self, role: str, required: bool = True) -> dict[str, Any]:
        """The `time` and `utc` of events."""
        (time,), utc = _align_time_zones([self.read_timestamps(role, required)])
        return {"time": time, "utc": utc}

    def read_period(self, start_role: str, end_role: str, *fallbacks: str) -> dict[str, Any]:
        """`start`, `end` and `utc`. The end is the first that a row gives, if it gives any."""
        first, last = (
            self.read_timestamps(start_role),
            self.read_timestamps(end_role, required=False),
        )
        for role in fallbacks:
            last = last.fill_missing(self.read_timestamps(role, required=False))
        (start, end), utc = _align_time_zones([first, last])
        end = np.where((last.seconds == dates.NO_TIME) & (last.days == first.days), start, end)
        # A patient who left at midnight is not in the midnight census. Where many ends are at
        # 00:00, they are dates without a time instead.
        at_midnight = (last.seconds == 0) & (end > start) & ~utc
        if at_midnight.sum() <= _MAX_MIDNIGHT_SHARE * (last.seconds >= 0).sum():
            end = np.where(at_midnight, end - np.timedelta64(1, "s"), end)
        # When the clocks go back, a time can seem up to an hour earlier than the one before it.
        if (is_reversed := end < start - np.timedelta64(1, "h")).any():
            end_header, start_header = (
                self.get_column(end_role).header,
                self.get_column(start_role).header,
            )
            location = self.table.describe_row(int(is_reversed.argmax()))
            raise InputError(f"{location}, column “{end_header}”: it is before “{start_header}”.")
        return {"start": start, "end": end, "utc": utc}

    def read_locations(self) -> dict[str, Any]:
        """`site` and `unit`."""
        hospitals = sites.build_site_paths(
            self.table, find_headers(self.roles, "system", "site"), self.mapping
        )
        codes, paths = pd.factorize(hospitals)
        site = np.array([sites.resolve_path(self.mapping.site, path) for path in paths], object)[
            codes
        ]
        unit = sites.build_row_paths(self.table, find_headers(self.roles, "unit"), self.mapping)
        return {
            "site": sites.unify_spellings(pd.Series(site, dtype=object)).to_numpy(),
            "unit": sites.unify_spellings(pd.Series(unit, dtype=object)).to_numpy(),
        }

    def read_cohorts(self) -> Texts | str:
        return read_cohorts(self.table, self.roles, self.mapping)


def strip_bound_symbols(text: str) -> str:
    """Reduce a censored value such as "<5", ">200" or "90+" to its bound."""
    return text.lstrip("<>=≤≥ ").removesuffix("+")


def _align_time_zones(timestamps: list[dates.Timestamps]) -> tuple[list[Times], Mask]:
    """In UTC where every time in a row states its offset, and otherwise as written."""
    has_offset = [parsed.offsets != dates.NO_OFFSET for parsed in timestamps]
    lacks_offset = [
        ~offset_mask & ~np.isnat(parsed.days)
        for offset_mask, parsed in zip(has_offset, timestamps, strict=True)
    ]
    utc = np.any(has_offset, axis=0) & ~np.any(lacks_offset, axis=0)
    return [
        parsed.days
        + (parsed.seconds.clip(0) - np.where(utc, parsed.offsets, 0)).astype("timedelta64[s]")
        for parsed in timestamps
    ], utc
