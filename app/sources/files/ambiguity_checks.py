"""Checks the inferred column roles of a table of counts for ambiguity."""

from app.core.errors import InputError
from app.core.series_key import FORECAST_MEASURES
from app.sources.files import number_parser, synonyms
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.checks.labels import classify_label
from app.sources.files.column_roles import (
    SIGNALS,
    SITE_ROLES,
    Roles,
    find_headers,
    find_unrecognized_headers,
    get_explicit_roles,
    is_value_role,
)
from app.sources.files.mapping import ColumnMapping
from app.sources.files.table import Column, Table

MEASURE_CHOICES = {
    "census": "Patients in beds (census)",
    "icu": "Patients in ICU",
    "ventilated": "Ventilated patients",
    "admissions": "Admissions",
    "discharges": "Discharges",
    "ed_visits": "ED visits",
}
SIGNAL_CHOICE = {SIGNALS: "They are signals, not patients"}


def build_measure_ambiguity(table: Table, choices: dict[str, str]) -> AmbiguityError:
    return AmbiguityError("measure", f"{table.title} does not say what its numbers count.", choices)


def check_roles(table: Table, roles: Roles, mapping: ColumnMapping) -> None:
    if not find_headers(roles, "date", "day"):
        raise table.build_missing_error(
            'date column. Name it with the mapping "columns.HEADER=date"'
        )
    if not any(map(is_value_role, roles.values())):
        raise table.build_missing_error("column of numbers")
    for role in ("date", "known_on", "cohort", "measure"):
        if len(headers := find_headers(roles, role)) > 1:
            raise InputError(
                f"{table.title}: columns “{headers[0]}” and “{headers[1]}” could both be the "
                f'{role}. Leave one out, as with the mapping "columns.{headers[1]}=ignore".'
            )
    if not mapping.measure and _has_wards(roles):
        raise build_measure_ambiguity(table, MEASURE_CHOICES | SIGNAL_CHOICE)
    explicit_roles = get_explicit_roles(table, mapping)
    for header, role in roles.items():
        if header not in explicit_roles and (
            ambiguity := _find_ambiguity(table[header], role, roles)
        ):
            raise AmbiguityError(
                f"columns.{header}",
                f"{table.title}, column “{header}” {ambiguity[0]}.",
                ambiguity[1],
            )
    if mapping.repeats == "sum":
        _check_no_totals_are_added(table, roles)


def _has_wards(roles: Roles) -> bool:
    """Beside other wards "ICU" is a ward too, and not the hospital's ICU count."""
    count_headers = find_headers(roles, *set(FORECAST_MEASURES) - {"icu"})
    if not all(map(synonyms.has_total, count_headers)):
        return False
    wards = [header for header in find_unrecognized_headers(roles) if not classify_label(header)]
    wards += find_headers(roles, "icu")
    has_total = any(map(synonyms.is_total, find_headers(roles, "ignore"))) and bool(
        find_headers(roles, "icu")
    )
    return len(wards) > 1 and (has_total or sum(map(synonyms.is_ward, wards)) * 3 >= len(wards))


def _find_ambiguity(column: Column, role: str, roles: Roles) -> tuple[str, dict[str, str]] | None:
    """Why a column's guessed role may be wrong, and the roles to choose from."""
    if role in ("icu_beds", "total_icu_beds"):
        choices = {"icu": MEASURE_CHOICES["icu"], "staffed_icu_beds": "Staffed ICU beds"}
        return "could count patients or beds", choices | {"ignore": "Leave out"}
    if role in SITE_ROLES and _is_daily_numeric(column, roles):
        return "could hold counts or site codes", {"census": "Patients in beds", role: "Site codes"}
    if role in ("census", "icu") and number_parser.has_fractions(column):
        choices = {"occupancy": "Shares, kept as a signal", role: MEASURE_CHOICES[role]}
        if role == "census" and find_headers(roles, "staffed_beds"):
            choices["occupancy"] = "Shares of the staffed beds"
        return "seems to hold the share of beds in use, not patients", choices
    return None


def _is_daily_numeric(column: Column, roles: Roles) -> bool:
    """In "Date, Hospital, ICU" with a row for each day, "Hospital" is a count and not a code."""
    table = column.table
    is_daily = any(len(table[header].texts) == len(table) for header in find_headers(roles, "date"))
    return is_daily and len(column.texts) > 1 and number_parser.is_numeric(column)


def _check_no_totals_are_added(table: Table, roles: Roles) -> None:
    for header in find_headers(roles, "ignore"):
        column = table[header]
        for text in filter(synonyms.is_total, column.texts if len(column.texts) > 1 else []):
            raise column.build_error(
                text,
                "marks a total, which adding the rows would count twice. Keep only such rows "
                f'with the mapping "where.{header}={text}"',
            )
