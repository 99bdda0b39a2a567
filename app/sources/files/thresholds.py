"""Reads a table of named thresholds."""

import math
from typing import NamedTuple

import numpy as np

from app.core.errors import InputError
from app.core.series_key import LEVEL_MEASURES
from app.planning.capacity import MAX_BEDS, MAX_THRESHOLD_NAME, MAX_THRESHOLD_PERCENT, Threshold
from app.sources.files import sites, synonyms
from app.sources.files.mapping import ColumnMapping
from app.sources.files.number_parser import infer_decimal_separator, read_numbers
from app.sources.files.table import Table

MAX_ROWS = 50_000

_FIELDS = synonyms.build_synonym_index(
    {
        "threshold": "threshold, threshold name",
        "percent": "percent, percentage, pct, percent occupied",
        "patients": "patients, number of patients",
    }
)


class SiteThreshold(NamedTuple):
    site: str
    measure: str
    threshold: Threshold


def has_thresholds(table: Table) -> bool:
    headers = _get_headers_by_role(table)
    return "threshold" in headers and not {"percent", "patients"}.isdisjoint(headers)


def read_thresholds(table: Table, mapping: ColumnMapping) -> list[SiteThreshold]:
    headers = _get_headers_by_role(table)
    if "date" in headers:
        raise InputError(f"{table.title}: thresholds have no dates. Give them a file of their own.")
    if len(table) > MAX_ROWS:
        raise InputError(f"{table.title} has more than {MAX_ROWS:,} thresholds.")
    site_headers = [headers[role] for role in ("system", "site", "unit") if role in headers]
    paths = [
        sites.resolve_path(mapping.site, path)
        for path in sites.build_site_paths(table, site_headers, mapping)
    ]
    names = table[headers["threshold"]].map_cells(_parse_name)
    measures = table[headers["measure"]].map_cells(_parse_measure) if "measure" in headers else None
    columns = {role: table[headers[role]] for role in ("percent", "patients") if role in headers}
    count_mask = np.zeros(len(table), bool)
    decimal_separator = infer_decimal_separator(
        [(column, count_mask) for column in columns.values()], mapping.decimal
    )
    numbers = {
        role: read_numbers(column, decimal_separator).tolist() for role, column in columns.items()
    }

    thresholds = []
    for row, (path, name) in enumerate(zip(paths, names, strict=True)):
        values = {role: cells[row] for role, cells in numbers.items() if not math.isnan(cells[row])}
        try:
            threshold = _build_threshold(name, **values)
        except ValueError as cause:
            raise InputError(f"{table.describe_row(row)}: {cause}.") from None
        thresholds.append(
            SiteThreshold(path, "census" if measures is None else measures[row], threshold)
        )
    return thresholds


def _get_headers_by_role(table: Table) -> dict[str | None, str]:
    return {
        synonyms.find_synonym(header, _FIELDS) or synonyms.match_role(header): header
        for header in table.headers
    }


def _parse_name(text: str) -> str:
    if not 0 < len(text) <= MAX_THRESHOLD_NAME:
        raise ValueError(f"needs a name of up to {MAX_THRESHOLD_NAME} characters")
    return sites.validate_name(text)


def _parse_measure(text: str) -> str:
    if (measure := synonyms.normalize_measure(text or "census")) not in LEVEL_MEASURES:
        raise ValueError(f"is none of {', '.join(LEVEL_MEASURES)}")
    return measure


def _build_threshold(
    name: str, percent: float | None = None, patients: float | None = None
) -> Threshold:
    if percent is not None and patients is None:
        # A spreadsheet stores 85% as 0.85.
        percent = round(100 * percent, 6) if percent <= MAX_THRESHOLD_PERCENT / 100 else percent
        if not 1 <= percent <= MAX_THRESHOLD_PERCENT:
            raise ValueError(f"percent must lie between 1 and {MAX_THRESHOLD_PERCENT}")
        return Threshold(name, percent=percent)
    if patients is not None and percent is None:
        if patients % 1 or not 1 <= patients <= MAX_BEDS:
            raise ValueError(f"patients must be a whole number from 1 to {MAX_BEDS:,}")
        return Threshold(name, patients=int(patients))
    raise ValueError("give either percent or patients")
