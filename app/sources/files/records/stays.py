"""Reads a table with a row for each stay, or for each spell in a unit."""

from typing import Any

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.patients.records import NO_TIME, TRAITS, Records
from app.sources.files import dates
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.column_roles import get_explicit_roles
from app.sources.files.mapping import ColumnMapping
from app.sources.files.records import terms
from app.sources.files.records.rows import RecordReader
from app.sources.files.table import Texts

MAX_CLASS_COUNT = 30


def read_stays(rows: RecordReader, notes: list[str]) -> Records:
    _check_location(rows)
    if rows.has_roles("class"):
        _check_classes(rows)
        classes = rows.mapping.classes
        in_bed = rows.get_column("class").map_cells(
            lambda text: terms.occupies_bed(text, classes), bool
        )
        if not in_bed.any():
            raise InputError(
                f"{rows.table.title}, column “{rows.get_column('class').header}”: no row is an "
                'inpatient\'s. List the classes that occupy a bed with the mapping "classes=A,B".'
            )
        if not in_bed.all():
            notes.append(
                f"Rows left out because they are not inpatient stays: {(~in_bed).sum():,}."
            )
        # One that is now under observation, say, may have been stored as an inpatient's.
        changed = ~in_bed & rows.get_column("class").map_cells(_may_have_had_bed, bool)
        rows, is_void = rows.filter_rows(in_bed | changed), changed[in_bed | changed]
    else:
        is_void = np.zeros(len(rows), bool)
    reclassified_count = is_void.sum()
    if rows.has_roles("status"):
        is_void |= rows.get_column("status").map_cells(terms.is_cancelled, bool)
    if rows.has_roles("cancelled"):
        is_void |= rows.get_column("cancelled").map_cells(terms.parse_boolean, float) == 1
    if not is_void.any():
        return Records(stays=_build_stays(rows))
    if is_void.sum() > reclassified_count:
        notes.append(f"Cancelled or planned rows left out: {is_void.sum() - reclassified_count:,}.")
    stays, void_rows = _build_stays(rows.filter_rows(~is_void)), rows.filter_rows(is_void)
    if not rows.has_roles("stay"):
        return Records(stays=stays)
    cancelled = pd.DataFrame(
        {"stay": void_rows.read_identifiers("stay"), "site": void_rows.read_locations()["site"]}
    )
    # A cancelled transfer does not cancel the rest of its stay.
    return Records(stays=stays, cancelled=cancelled[~cancelled["stay"].isin(stays["stay"])])


def _may_have_had_bed(patient_class: str) -> bool:
    return bool(patient_class) and not terms.never_occupies_bed(patient_class)


def read_traits(rows: RecordReader) -> dict[str, Any]:
    """The TRAITS that the table has columns for."""
    traits = {}
    for name in filter(rows.has_roles, TRAITS):
        column = rows.get_column(name)
        is_number = name in ("age", "bmi")
        traits[name] = (
            rows.read_measurements(column)
            if is_number
            else column.map_cells(terms.parse_boolean, float)
        )
    if rows.has_roles("sex"):
        traits["female"] = rows.get_column("sex").map_cells(terms.is_female, float)
    return traits


def read_birth_years(rows: RecordReader) -> np.ndarray:
    return rows.get_column("born").map_cells(dates.parse_birth_year, float)


def match_icu_units(units: Texts | pd.Series, mapping: ColumnMapping) -> np.ndarray:
    """Return a mask of `units` in `mapping.icu_units`. Units named as ICUs are detected later."""
    icu_names = [mapping.map_name(unit).casefold() for unit in mapping.icu_units]
    codes, names = pd.factorize(units)
    return np.array([name.casefold() in icu_names for name in names], bool)[codes]


def _build_stays(rows: RecordReader) -> pd.DataFrame:
    start_role, end_roles = "admitted", ["discharged"]
    if rows.has_roles("entered"):
        start_role, end_roles = "entered", ["left", "discharged"]
    if end_roles := list(filter(rows.has_roles, end_roles)):
        period = rows.read_period(start_role, *end_roles)
    else:
        period = rows.read_period(start_role, start_role) | {"end": NO_TIME}
    stays = pd.DataFrame(
        period | rows.read_locations() | read_traits(rows) | {"cohort": rows.read_cohorts()}
    )
    for state in filter(rows.has_roles, ("icu", "ventilated")):
        stays[state] = rows.get_column(state).map_cells(terms.parse_boolean, float) == 1
    stays["icu"] = match_icu_units(stays["unit"], rows.mapping) | stays.get("icu", False)
    if rows.has_roles("born") and "age" not in stays:
        stays["age"] = stays["start"].dt.year - read_birth_years(rows)
    stays["as_of"] = _read_list_times(rows, stays)
    if rows.has_roles("patient"):
        stays["patient"] = rows.read_identifiers("patient")
    stays["stay"] = (
        rows.read_identifiers("stay") if rows.has_roles("stay") else _generate_stay_ids(rows, stays)
    )
    if rows.has_roles("patient"):
        # Stays that share a placeholder are not one patient's.
        is_known = rows.get_column("patient").map_cells(terms.parse_patient_id) != ""
        stays["patient"] = stays["patient"].where(is_known, "")
    _check_no_concurrent_units(rows, stays)
    return stays


def _read_list_times(rows: RecordReader, stays: pd.DataFrame) -> np.ndarray | np.datetime64:
    """Return when each row was listed, for a table of open stays with a column that says so."""
    role = next(filter(rows.has_roles, ("known_on", "time")), None)
    if not role or stays["end"].notna().any() or not dates.has_dates(rows.get_column(role)):
        return NO_TIME
    times = pd.Series(rows.read_instant(role, required=False)["time"])
    if (times == times.dt.normalize()).all():
        times += pd.Timedelta(days=1, seconds=-1)
    is_shared = 2 * times.nunique() <= len(times)
    return (
        times.to_numpy("datetime64[s]")
        if is_shared and (times >= stays["start"]).all()
        else NO_TIME
    )


def _check_location(rows: RecordReader) -> None:
    """Taken for the hospital, a ward would make an admission of each transfer."""
    header = rows.table.find_header("location")
    if (
        header
        and rows.roles[header] == "site"
        and header not in get_explicit_roles(rows.table, rows.mapping)
    ):
        raise AmbiguityError(
            f"columns.{header}",
            f"{rows.table.title}, column “{header}” could name hospitals, units or beds.",
            {"site": "Hospitals", "unit": "Units", "ignore": "Rooms or beds"},
        )


def _check_classes(rows: RecordReader) -> None:
    """Patients under observation, say, fill beds at some hospitals and not at others."""
    column = rows.get_column("class")
    classes = [text for text in dict.fromkeys(column.texts) if text]
    bed_classes = [text for text in classes if terms.occupies_bed(text, [])]
    ambiguous_classes = [
        text for text in classes if text not in bed_classes and not terms.never_occupies_bed(text)
    ]
    # A column with more than a few values is no class, and may hold anything.
    if (
        bed_classes
        and ambiguous_classes
        and not rows.mapping.classes
        and len(classes) <= MAX_CLASS_COUNT
    ):
        choices = {
            ",".join(bed_classes + ambiguous_classes): "Count them",
            ",".join(bed_classes): "Leave them out",
        }
        raise AmbiguityError(
            "classes",
            f"{rows.table.title}, column “{column.header}”: do these occupy beds? "
            f"{', '.join(ambiguous_classes)[:300]}.",
            choices,
        )


def _check_no_concurrent_units(rows: RecordReader, stays: pd.DataFrame) -> None:
    spells = stays.loc[stays["end"] > stays["start"], ["stay", "site", "unit", "start", "end"]]
    spells = spells[spells.duplicated("stay", keep=False)].drop_duplicates()
    if (is_duplicate := spells.duplicated(["stay", "site", "start", "end"])).any():
        raise InputError(
            f"{rows.table.describe_row(int(is_duplicate.idxmax()))} "
            f"puts a stay in a second unit for the same "
            'times. Name the column that says when it moved, with "columns.HEADER=entered".'
        )


def _generate_stay_ids(rows: RecordReader, stays: pd.DataFrame) -> pd.Series:
    """Return deterministic IDs, so that reimporting a stay updates it."""
    admitted = pd.Series(rows.read_instant("admitted")["time"]).astype(str)
    if rows.has_roles("patient"):
        return stays["patient"] + "@" + admitted
    key = stays["site"] + "/" + stays["unit"] + "@" + admitted
    return key + "#" + key.groupby([key, stays["as_of"]], dropna=False).cumcount().astype(str)
