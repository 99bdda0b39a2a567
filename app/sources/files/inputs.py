"""Reads files for the commands that have no database, with the checks and notes of an import."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.patients.census_clock import NEVER, CensusClock
from app.patients.counts import ClockLookup, count_stays
from app.patients.records import Records
from app.quality.validation import split_invalid_rows
from app.sources.files.mapping import ColumnMapping
from app.sources.files.reader import ParsedFile, read_files
from app.sources.files.readings import derive_observations
from app.sources.files.sites import unify_spellings
from app.sources.files.trends_exports import rescale_exports
from app.timeseries.archive import Archive
from app.timeseries.revisions import assign_known_dates


@dataclass(frozen=True)
class FileInputs:
    rows: pd.DataFrame
    """The valid observations, including those counted from stays."""
    records: Records | None
    notes: list[str]
    parsed_files: list[ParsedFile]


def read_inputs(
    paths: Iterable[Path | str],
    site: str | None = None,
    cohort: str | None = None,
    mapping: ColumnMapping | None = None,
    get_clock: ClockLookup | None = None,
    now: datetime | None = None,
    today: date | None = None,
) -> FileInputs:
    """Stays are counted, but a series present in a file of counts is taken from that file alone.

    If `today` is given, counts dated after it raise InputError.
    """
    mapping = (mapping or ColumnMapping()).merge_fields(site=site, cohort=cohort)
    named_files = list(read_files([(path, path.name) for path in map(Path, paths)], mapping))
    parsed_files = list(rescale_exports([parsed_file for _, parsed_file in named_files]))
    notes = list(dict.fromkeys(note for parsed_file in parsed_files for note in parsed_file.notes))
    tables = [file.observations for file in parsed_files if len(file.observations)]
    until = int(now.timestamp()) if now else NEVER - 1
    for file in parsed_files:
        if not file.readings["is_daily"].all():
            daily = derive_observations(
                file.readings, get_clock or (lambda _: CensusClock()), until
            )
            tables += [_drop_reported_series(daily, tables)] if len(daily) else []
    records = next((file.records for file in parsed_files if file.records), None)
    if records:
        stay_counts = count_stays(records, get_clock, now)
        notes += stay_counts.notes
        if len(stay_counts.rows):
            tables.append(_drop_reported_series(stay_counts.rows, tables))
    if not tables:
        names = ", ".join(name for name, _ in named_files)
        message = f"There are no counts, signals or whole days of stays in {names}."
        raise InputError(" ".join([message, *notes]))
    rows, invalid_rows = split_invalid_rows(pd.concat(tables, ignore_index=True))
    if len(tables) > 1:
        rows = rows.assign(site=unify_spellings(rows["site"]))
    if len(invalid_rows):
        notes.append(f"Impossible values left out, such as negative counts: {len(invalid_rows):,}.")
    if today:
        _check_not_in_future(rows, today)
    return FileInputs(rows, records, notes, parsed_files)


def read_observations(
    paths: Iterable[Path | str],
    site: str | None = None,
    cohort: str | None = None,
    mapping: ColumnMapping | None = None,
) -> pd.DataFrame:
    return read_inputs(paths, site, cohort, mapping).rows


def _check_not_in_future(rows: pd.DataFrame, today: date) -> None:
    """Apply the date checks of a first import to the rows dated or known after `today`."""
    rows = rows[(rows["date"] > pd.Timestamp(today)) | (rows["known_on"] > pd.Timestamp(today))]
    rows = rows.assign(known_on=rows["known_on"].fillna(pd.Timestamp(today)))
    for history in Archive.from_rows(rows).histories.values():
        assign_known_dates(history, today, is_first_load=True)


def _drop_reported_series(stay_counts: pd.DataFrame, tables: list[pd.DataFrame]) -> pd.DataFrame:
    key = list(SeriesKey._fields)
    for table in tables:
        reported_keys = pd.MultiIndex.from_frame(table[key].drop_duplicates())
        stay_counts = stay_counts[~pd.MultiIndex.from_frame(stay_counts[key]).isin(reported_keys)]
    return stay_counts
