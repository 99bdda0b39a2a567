"""Tells which kind of patient-level table a file holds, and reads a batch of them."""

from dataclasses import dataclass, replace

import numpy as np

from app.core.errors import InputError
from app.patients.records import Records
from app.sources.files.column_roles import find_headers, get_explicit_roles
from app.sources.files.counts import MARGIN_ROWS
from app.sources.files.dates import looks_like_date
from app.sources.files.mapping import ColumnMapping
from app.sources.files.records import mimic, synthea
from app.sources.files.records.events import read_bookings, read_events
from app.sources.files.records.extracts import classify_extract
from app.sources.files.records.fields import FIELD_LABELS, infer_record_roles
from app.sources.files.records.rows import RecordReader
from app.sources.files.records.stays import read_stays
from app.sources.files.synonyms import has_total, normalize_text
from app.sources.files.table import Table


@dataclass(frozen=True)
class PatientTable:
    rows: RecordReader
    layout: str | None
    """The name of the Synthea or MIMIC-IV table that it is."""


def detect_patient_table(table: Table, mapping: ColumnMapping) -> PatientTable | None:
    """None for a table of counts."""
    table = replace(table, private=True)
    for name, layout in (synthea.LAYOUTS | mimic.LAYOUTS).items():
        layout_roles = {table.find_header(header): role for header, role in layout.items()}
        if None not in layout_roles:
            roles = {header: layout_roles.get(header, "ignore") for header in table.headers}
            return PatientTable(
                RecordReader(table, roles | get_explicit_roles(table, mapping), mapping), name
            )
    roles = infer_record_roles(table, mapping) or {}
    return PatientTable(RecordReader(table, roles, mapping), None) if roles else None


def read_patient_tables(tables: list[PatientTable], notes: list[str]) -> Records:
    parts = []
    mimic_tables: dict[str, RecordReader] = {}
    for table in tables:
        _check_roles(table.rows)
        if table.layout in mimic_tables:
            raise InputError(f"Import one MIMIC-IV {table.layout} table at a time.")
        if table.layout in mimic.LAYOUTS:
            mimic_tables[str(table.layout)] = table.rows
        else:
            parts.append(_read_table(table, notes))
    if mimic_tables:
        parts.append(mimic.read_mimic(mimic_tables, notes))
    return Records.concat_parts(_drop_superseded_cancellations(parts))


def _drop_superseded_cancellations(parts: list[Records]) -> list[Records]:
    """A stay that one day's file lists as planned may be in a bed in the next."""
    later_stay_ids: set[str] = set()
    filtered_parts = []
    for part in reversed(parts):
        if len(part.cancelled):
            part = replace(
                part, cancelled=part.cancelled[~part.cancelled["stay"].isin(later_stay_ids)]
            )
        later_stay_ids.update(part.stays["stay"].tolist())
        filtered_parts.append(part)
    return filtered_parts[::-1]


def _read_table(table: PatientTable, notes: list[str]) -> Records:
    rows = _drop_total_rows(table.rows)
    if rows.has_roles("booked"):
        return read_bookings(rows)
    parts = [Records(events=events) for events in read_events(rows, notes)]
    if rows.has_roles("admitted") or rows.has_roles("entered"):
        records = read_stays(rows, notes)
        if table.layout in synthea.LAYOUTS:
            records = replace(
                records, stays=synthea.merge_contiguous_encounters(rows, records.stays)
            )
        else:
            records = replace(records, stays=classify_extract(records.stays, rows, notes))
            ignored_headers = find_headers(rows.roles, "ignore")
            if ignored_headers and not rows.has_roles("unit"):
                notes.append(
                    f"No column is read as the unit. If one of these is, use the mapping "
                    f'"columns.HEADER=unit": {", ".join(ignored_headers)[:300]}.'
                )
        parts.append(records)
    if not parts:
        raise rows.table.build_missing_error(
            "admission dates, results or other patient records that we read"
        )
    return Records.concat_parts(parts)


def _drop_total_rows(rows: RecordReader) -> RecordReader:
    """A report's closing rows, which start with a word such as "Total" and have no date."""
    mask = np.ones(len(rows), bool)
    for index in range(len(rows))[-MARGIN_ROWS:]:
        cells = list(map(normalize_text, rows.table.cells[index]))
        mask[index] = not has_total(cells[0]) or any(map(looks_like_date, cells))
    return replace(rows, table=rows.table.filter_rows(mask))


def _check_roles(rows: RecordReader) -> None:
    for header, role in rows.roles.items():
        if role not in FIELD_LABELS:
            raise InputError(
                f"{rows.table.title} holds patient records, so column “{header}” cannot be "
                f"“{role}”. The roles are: {', '.join(FIELD_LABELS)}."
            )
