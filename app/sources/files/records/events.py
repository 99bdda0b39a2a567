"""Reads what a table says of patients: traits, codes, tests, measurements, ventilation, deaths."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS
from app.patients.records import CODE, DEATH, MEASUREMENT, TEST, TRAIT, VENTILATION, Records
from app.sources.files import synonyms
from app.sources.files.column_roles import find_headers, get_default_cohort
from app.sources.files.number_parser import is_missing, looks_like_number
from app.sources.files.records import terms
from app.sources.files.records.rows import RecordReader, strip_bound_symbols
from app.sources.files.records.stays import read_birth_years, read_traits


def read_events(rows: RecordReader, notes: list[str]) -> list[pd.DataFrame]:
    """A table of events for each kind that the columns hold."""
    event_tables = [*_read_deaths(rows), *_read_ventilation(rows), *_read_codes(rows)]
    if not (rows.has_roles("admitted") or rows.has_roles("entered")):
        event_tables += [
            *_read_trait_events(rows),
            *_read_results(rows, notes),
            *_read_measurement_columns(rows),
        ]
    return event_tables


def read_bookings(rows: RecordReader) -> Records:
    booked = rows.read_numbers(rows.get_column("booked"))
    if (booked < 0).any():
        raise rows.get_column("booked").build_error(
            rows.get_column("booked").get_cells()[booked < 0][0], "is negative"
        )
    bookings = pd.DataFrame(
        rows.read_locations() | {"date": rows.read_timestamps("time").days, "booked": booked}
    )
    if rows.has_roles("known_on"):
        bookings["known_on"] = rows.read_timestamps("known_on", required=False).days
    bookings = bookings.dropna(subset="booked")
    # A list often has a row for each specialty or theatre.
    key_columns = [name for name in bookings if name != "booked"]
    return Records(bookings=bookings.groupby(key_columns, as_index=False, dropna=False).sum())


def build_events(rows: RecordReader, kind: str, **columns: Any) -> pd.DataFrame:
    """Build an events table. Without a patient column, the stay ID is the patient ID."""
    id_role = "stay" if rows.has_roles("stay") and not rows.has_roles("patient") else "patient"
    return pd.DataFrame({"patient": rows.read_identifiers(id_role), "kind": kind, **columns})


def _read_event_times(rows: RecordReader) -> dict[str, Any]:
    return rows.read_instant("time") if rows.has_roles("time") else {}


def _read_trait_events(rows: RecordReader) -> Iterator[pd.DataFrame]:
    traits = read_traits(rows) | (
        {"birth_year": read_birth_years(rows)} if rows.has_roles("born") else {}
    )
    for name, values in traits.items():
        yield build_events(rows, TRAIT, name=name, value=values, **_read_event_times(rows)).dropna(
            subset="value"
        )


def _read_deaths(rows: RecordReader) -> Iterator[pd.DataFrame]:
    if rows.has_roles("died"):
        yield build_events(rows, DEATH, **rows.read_instant("died", required=False)).dropna(
            subset="time"
        )


def _read_ventilation(rows: RecordReader) -> Iterator[pd.DataFrame]:
    if rows.has_roles("ventilation_start"):
        rows = rows.filter_rows(~rows.get_column("ventilation_start").map_cells(is_missing, bool))
        period = rows.read_period("ventilation_start", "ventilation_end")
        for edge, value in (("start", 1.0), ("end", 0.0)):
            events = build_events(
                rows, VENTILATION, time=period[edge], utc=period["utc"], value=value
            )
            yield events.dropna(subset="time")


def _read_codes(rows: RecordReader) -> Iterator[pd.DataFrame]:
    for header in find_headers(rows.roles, "code") if not rows.has_roles("value") else []:
        # A stay's diagnoses are coded when it ends, so until then they are not known.
        at_end = rows.has_roles("discharged")
        time_columns = (
            rows.read_instant("discharged", required=False) if at_end else _read_event_times(rows)
        )
        events = build_events(rows, CODE, name=rows.table[header].get_cells(), **time_columns)
        codes = {text: re.findall(r"[A-Z]\d\d[\w.]*", text.upper()) for text in set(events["name"])}
        events = events.assign(name=events["name"].map(codes)).explode("name")
        yield events.dropna(subset=["name", "time"] if at_end else "name")


def _read_results(rows: RecordReader, notes: list[str]) -> Iterator[pd.DataFrame]:
    """A long table's rows: words such as "positive" are tests, and numbers are measurements."""
    if not rows.has_roles("value"):
        return
    name_role = next(filter(rows.has_roles, ("name", "code", "cohort")), None)
    if name_role is None:
        if get_default_cohort(rows.mapping) == ALL_PATIENTS:
            raise InputError(
                f"{rows.table.title} does not say what was tested for. Add a “test” column, or "
                "give a cohort such as covid."
            )
        yield _read_tests(rows, get_default_cohort(rows.mapping))
        return

    def parse_disease(text: str) -> str:
        name = rows.mapping.map_name(text)
        return (
            synonyms.normalize_cohort(name)
            if name_role == "cohort"
            else terms.get_disease_by_test(name) or ""
        )

    diseases = rows.get_column(name_role).map_cells(parse_disease)
    yield _read_tests(rows.filter_rows(diseases != ""), diseases[diseases != ""])
    numeric = rows.get_column("value").map_cells(
        lambda text: looks_like_number(strip_bound_symbols(text)), bool
    )
    measured = rows.filter_rows((diseases == "") & numeric)
    if skipped_count := ((diseases == "") & ~numeric).sum():
        notes.append(
            f"Results left out as neither numbers nor tests for a disease: {skipped_count:,}."
        )
    names = measured.get_column(name_role).map_cells(
        lambda text: synonyms.to_slug(rows.mapping.map_name(text))
    )
    yield _read_measurements(measured, names, measured.get_column("value").header)


def _read_tests(rows: RecordReader, disease: Any) -> pd.DataFrame:
    results = rows.get_column("value").map_cells(terms.parse_boolean, float)
    return build_events(
        rows, TEST, name=disease, value=results, **rows.read_instant("time")
    ).dropna(subset="value")


def _read_measurement_columns(rows: RecordReader) -> Iterator[pd.DataFrame]:
    for header in find_headers(rows.roles, "measurement"):
        yield _read_measurements(rows, synonyms.to_slug(header), header)


def _read_measurements(rows: RecordReader, name: Any, header: str) -> pd.DataFrame:
    values = rows.read_measurements(rows.table[header])
    return build_events(
        rows, MEASUREMENT, name=name, value=values, **rows.read_instant("time")
    ).dropna(subset="value")
