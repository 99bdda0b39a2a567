"""Decides what each column of a file of counts is for."""

import re
from typing import NamedTuple

from app.core.errors import InputError
from app.core.series_key import ALL_PATIENTS, FORECAST_MEASURES, SITE_SEPARATOR
from app.sources.files import synonyms
from app.sources.files.checks import labels
from app.sources.files.dates import has_dates, looks_like_date
from app.sources.files.header_row import format_unnamed_header
from app.sources.files.mapping import ALL_SHEETS, SHEETS_AS_UNITS, ColumnMapping
from app.sources.files.number_parser import is_missing, is_numeric
from app.sources.files.presets import parse_trends_terms
from app.sources.files.sites import validate_name
from app.sources.files.table import Column, Table, Texts
from app.sources.files.unpivot import DAY_HEADER

ROLE_LABELS = {
    "ignore": "Leave out",
    "date": "Date",
    "system": "Health system",
    "site": "Hospital",
    "unit": "Unit or ward",
    "cohort": "Cohort",
    "measure": "Name of the measure",
    "value": "Value of the measure",
    "ward": "A ward, or their total",
    "day": "Values for the date in the header",
    "staffed_beds": "Staffed beds",
    "known_on": "Date it became known",
}
SITE_ROLES = ("system", "site", "unit")
# The answer to "what do these columns count?" when they count no patients.
SIGNALS = "signals"
PERCENT_OCCUPANCY = "percent_occupancy"
_WARD_DETAIL = re.compile(r"note|comment|status|manager|lead|nurse|name|type")

type Roles = dict[str, str]


class ColumnTarget(NamedTuple):
    """Where a column's numbers go, written `[+][unit / ]measure[:cohort]`."""

    unit: str
    measure: str
    cohort: str
    adds: bool

    @classmethod
    def from_role(cls, role: str) -> ColumnTarget:
        unit, _, rest = role.removeprefix("+").rpartition(SITE_SEPARATOR)
        measure, _, cohort = rest.partition(":")
        if not synonyms.to_slug(measure):
            raise InputError(f"The mapping's “{role}” names no role or measure.")
        return cls(
            unit,
            synonyms.normalize_measure(measure),
            synonyms.normalize_cohort(cohort),
            role[0] == "+",
        )


def find_headers(roles: Roles, *selected_roles: str) -> list[str]:
    """The headers that have these roles, in the order of the roles."""
    return [header for role in selected_roles for header in roles if roles[header] == role]


def is_value_role(role: str) -> bool:
    return role in ("value", "ward", "day", "staffed_beds") or role not in ROLE_LABELS


def get_default_cohort(mapping: ColumnMapping) -> str:
    return synonyms.normalize_cohort(mapping.cohort or "") or ALL_PATIENTS


def read_cohorts(table: Table, roles: Roles, mapping: ColumnMapping) -> Texts | str:
    """Return a cohort per row, or a single cohort if the table has no cohort column."""
    default_cohort = get_default_cohort(mapping)

    def parse_cohort(text: str) -> str:
        is_total = synonyms.is_total(text) and not synonyms.match_cohort(text)
        return (
            default_cohort
            if is_total
            else synonyms.normalize_cohort(validate_name(text)) or default_cohort
        )

    return next(
        (table[header].map_cells(parse_cohort) for header in find_headers(roles, "cohort")),
        default_cohort,
    )


def get_explicit_roles(table: Table, mapping: ColumnMapping) -> Roles:
    explicit_roles = {}
    for mapped_header, role in mapping.columns.items():
        if header := table.find_header(mapped_header):
            explicit_roles[header] = role
        elif role != "ignore" and mapping.sheet not in (ALL_SHEETS, SHEETS_AS_UNITS):
            raise table.build_missing_error(f"column “{mapped_header}”, which the mapping names")
    return explicit_roles


def choose_roles(table: Table, mapping: ColumnMapping) -> Roles:
    explicit_roles = get_explicit_roles(table, mapping)
    if terms := parse_trends_terms(table.headers, table.name):
        searches = [f"search_{synonyms.to_slug(term)}" for term in terms]
        return dict(zip(table.headers, ["date", *searches], strict=True)) | explicit_roles
    roles = {
        header: explicit_roles.get(header) or _infer_role(table[header], mapping)
        for header in table.headers
    }
    _resolve_date_roles(table, roles, explicit_roles)
    if find_headers(roles, "day"):
        for header, role in roles.items():
            if role != "day" and (is_value_role(role) or role == "date"):
                roles[header] = "ignore"
        _resolve_row_labels(table, roles, explicit_roles, mapping)
    elif mapping.other_columns == "guess":
        _resolve_beds_column(roles, explicit_roles, DAY_HEADER in roles)
        _resolve_percent_cells(table, roles)
        _resolve_units_in_headers(roles, explicit_roles)
        _resolve_value_roles(roles, explicit_roles, mapping)
        _resolve_text_wards(table, roles, explicit_roles)
        _resolve_percent_wards(table, roles, explicit_roles)
        if DAY_HEADER in roles:
            _resolve_row_labels(table, roles, explicit_roles, mapping)
    return roles


def _infer_role(column: Column, mapping: ColumnMapping) -> str:
    header = column.header
    if looks_like_date(header):
        return "day"
    role = synonyms.match_role(header)
    if role == "unit" and any(map(synonyms.is_quantity, column.texts)):
        return "ignore"
    if role and role not in ("value", "staffed_beds"):
        return role
    if mapping.other_columns == "ignore":
        return "ignore"
    if role or (role := _infer_target(header)):
        return role
    return (
        synonyms.to_slug(header)
        if not synonyms.is_label(header) and is_numeric(column)
        else "ignore"
    )


def _infer_target(header: str) -> str | None:
    """The target of a header such as "Census", "COVID admissions" or "Ward 4 / Census"."""
    is_stacked = SITE_SEPARATOR in header
    if not is_stacked and (measure := synonyms.match_measure(header)):
        return measure
    for name, rest in synonyms.iter_header_splits(header):
        if (cohort := synonyms.match_cohort(name)) and (measure := synonyms.match_measure(rest)):
            return f"{measure}:{cohort}"
    if is_stacked and (parts := _split_unit_and_measure(header)):
        return SITE_SEPARATOR.join(parts)
    return None


def _split_unit_and_measure(header: str) -> tuple[str, str] | None:
    """Beside another measure or a hospital's name, "ICU" is the unit."""
    for unit, rest in synonyms.iter_header_splits(header):
        if unit and (measure := synonyms.match_measure(rest)) and measure != "icu":
            return unit, measure
    return None


def _resolve_date_roles(table: Table, roles: Roles, explicit_roles: Roles) -> None:
    """Of "Day", "Week" and "Date", one holds the dates. Failing those, any column of dates does.

    Where several could, all keep the role, for the user to choose between.
    """
    named_headers, date_headers = find_headers(roles, "date"), find_headers(explicit_roles, "date")
    if not date_headers:
        date_headers = [header for header in named_headers if has_dates(table[header])]
        if not date_headers and not find_headers(roles, "day"):
            others = [
                name
                for name in find_headers(roles, "ignore", "known_on")
                if name not in explicit_roles
            ]
            date_headers = [header for header in others if has_dates(table[header])]
        if not date_headers and not find_headers(roles, "day"):
            date_headers = sorted(
                named_headers, key=lambda header: "date" not in synonyms.to_slug(header)
            )[:1]
        date_headers = [
            header for header in date_headers if synonyms.to_slug(header) == "date"
        ] or date_headers
    roles.update(dict.fromkeys(named_headers, "ignore") | dict.fromkeys(date_headers, "date"))


def _resolve_units_in_headers(roles: Roles, explicit_roles: Roles) -> None:
    """As in "ICU census, Ward 4 census". Beside a plain "Census" such columns are only a part."""
    counts = find_headers(roles, *set(FORECAST_MEASURES) - {"icu"})
    if find_headers(roles, "unit", "measure") or not all(map(synonyms.has_total, counts)):
        return
    parts_by_header = {
        header: parts
        for header, role in roles.items()
        if header not in explicit_roles
        and (role in (synonyms.to_slug(header), "icu", "staffed_icu_beds") or header in counts)
        and (parts := _split_unit_and_measure(header))
        and role not in ROLE_LABELS
    }
    units = {unit for unit, _ in parts_by_header.values()}
    if sum(map(synonyms.is_ward, units)) * 3 >= len(units) > 1:
        roles.update(
            {header: SITE_SEPARATOR.join(parts) for header, parts in parts_by_header.items()}
        )


def _resolve_row_labels(
    table: Table, roles: Roles, explicit_roles: Roles, mapping: ColumnMapping
) -> None:
    """With days across the top, text columns name the wards or measures, whatever their headers."""
    if mapping.other_columns != "guess":
        return
    first_day = table.headers.index(find_headers(roles, "day", "date")[0])
    headers = [
        header
        for header in table.headers[:first_day]
        if roles[header] == "ignore" and header not in explicit_roles and any(table[header].texts)
    ]
    for header in headers if find_headers(roles, "day", "value") else []:
        if not find_headers(roles, "measure") and _names_measures(table[header]):
            roles[header] = "measure"
    headers = [header for header in headers if roles[header] == "ignore"]
    is_unnamed = {
        header: header == format_unnamed_header(table.headers.index(header)) for header in headers
    }

    def count_distinct_rows(*extra_headers: str) -> int:
        names = [*find_headers(roles, *SITE_ROLES, "measure", "cohort"), *extra_headers]
        return len(set(zip(*(table[name].codes.tolist() for name in names), strict=True))) or 1

    # The column that best tells the rows apart; of a code and a name, the name.
    headers.sort(key=lambda header: (count_distinct_rows(header), not synonyms.is_label(header)))
    while headers:
        header = headers.pop()
        has_site = bool(find_headers(roles, *SITE_ROLES))
        is_first_label = not has_site and (is_unnamed[header] or not find_headers(roles, "measure"))
        if not is_first_label and count_distinct_rows(header) == count_distinct_rows():
            continue
        # A column to the left of a site column names its parent.
        is_parent = has_site and all(
            table.headers.index(header) < table.headers.index(name)
            for name in find_headers(roles, *SITE_ROLES)
        )
        roles[header] = "system" if is_parent else "unit"


def _names_measures(column: Column) -> bool:
    """A row of staffed beds or a total census among wards does not make the wards measures."""
    measures = {
        synonyms.match_measure(text) for text in column.texts if not synonyms.has_total(text)
    }
    if measures & (set(FORECAST_MEASURES) - {"icu"}):
        return True
    has_measures = any(synonyms.match_measure(text) not in (None, "icu") for text in column.texts)
    return has_measures and not any(map(synonyms.is_ward, column.texts))


def _resolve_beds_column(roles: Roles, explicit_roles: Roles, is_unpivoted: bool) -> None:
    """Beside a lone occupancy column, or under each day, "Beds" are the staffed beds."""
    signals = [
        header for header in find_unrecognized_headers(roles) if header not in explicit_roles
    ]
    beds = [header for header in signals if labels.classify_label(header) == "beds"]
    has_occupancy = any(map(labels.is_occupancy, [*roles, *roles.values()])) and not any(
        map(synonyms.is_ward, signals)
    )
    if len(beds) == 1 and (is_unpivoted or has_occupancy) and "staffed_beds" not in roles.values():
        roles[beds[0]] = "staffed_beds"


def _resolve_percent_cells(table: Table, roles: Roles) -> None:
    """Beside staffed beds, a lone column of cells such as "85%" is the percent occupancy."""
    headers = [
        header
        for header in roles
        if is_value_role(roles[header]) and roles[header] != "staffed_beds"
    ]
    candidates = [header for header in headers if roles[header] == "census"] or [
        header for header in headers if labels.is_occupancy(header)
    ]
    if len(candidates) == 1 and find_headers(roles, "staffed_beds"):
        texts = [text for text in table[candidates[0]].texts if not is_missing(text)]
        if texts and all("%" in text for text in texts) and not any(map(synonyms.is_ward, headers)):
            roles[candidates[0]] = PERCENT_OCCUPANCY


def _resolve_text_wards(table: Table, roles: Roles, explicit_roles: Roles) -> None:
    """Keep a ward whose few cells are mistyped, so that they are reported instead of skipped."""
    if not find_headers(roles, "ward"):
        return
    for header in find_headers(roles, "ignore"):
        if header in explicit_roles or synonyms.is_label(header) or synonyms.match_role(header):
            continue
        texts = [text for text in table[header].texts if not is_missing(text)]
        has_typos = all(re.match(r"\w?\d+(?![\d:/-])", text) for text in texts)
        is_ward = synonyms.is_ward(header) and not _WARD_DETAIL.search(synonyms.to_slug(header))
        if texts and (has_typos or is_ward) and not has_dates(table[header]):
            roles[header] = "ward"


def _resolve_percent_wards(table: Table, roles: Roles, explicit_roles: Roles) -> None:
    """Leave out a lone column of cells such as "85%" among wards, whatever its header."""
    wards = find_headers(roles, "ward")
    percent_headers = [
        header
        for header in wards
        if any("%" in text for text in table[header].texts)
        and all("%" in text or is_missing(text) for text in table[header].texts)
    ]
    if len(wards) > 2 and len(percent_headers) == 1 and percent_headers[0] not in explicit_roles:
        roles[percent_headers[0]] = "ignore"


def _resolve_value_roles(roles: Roles, explicit_roles: Roles, mapping: ColumnMapping) -> None:
    """Distinguish a single value column from one column per ward, and detect total columns."""
    signals, values = find_unrecognized_headers(roles), find_headers(roles, "value")
    totals = []
    if len(values) > 1 or (signals and not find_headers(roles, "measure")):
        totals = [name for name in (*values, *signals) if synonyms.is_total(name)]
        totals = [header for header in totals if header not in explicit_roles]
        roles.update(dict.fromkeys(totals, "ignore"))
        signals = [header for header in signals if header not in totals]
    if find_headers(roles, "value"):
        if find_headers(roles, "measure"):
            roles.update({header: "ignore" for header in signals if header not in explicit_roles})
        return
    counts = find_headers(roles, synonyms.normalize_measure(mapping.measure or "census"))
    totals += [
        header for header in counts if synonyms.has_total(header) and header not in explicit_roles
    ]
    wards = signals + find_headers(roles, "icu")
    if find_headers(explicit_roles, "ward"):
        roles.update({header: "ward" for header in wards + totals if header not in explicit_roles})
    elif find_headers(roles, "measure"):
        if len(signals) == 1 and not find_headers(roles, "staffed_beds"):
            roles[signals[0]] = "value"
    elif signals and mapping.measure not in (None, SIGNALS) and set(counts) <= set(totals):
        units = [header for header in wards if not labels.classify_label(header)]
        if len(units) == 1 and not synonyms.is_ward(units[0]) and not counts:
            roles[units[0]] = "value"
        elif not units and find_headers(roles, "staffed_beds"):
            return
        elif len(units) > 1 or any(map(synonyms.is_ward, units)):
            roles.update(dict.fromkeys(wards + totals, "ward"))
        elif not counts:
            roles[wards[0]] = "value"


def find_unrecognized_headers(roles: Roles) -> list[str]:
    """Return the numeric columns that default to signals because no role or measure matches."""
    return [
        header
        for header, role in roles.items()
        if role == synonyms.to_slug(header)
        and role not in ROLE_LABELS
        and not synonyms.match_measure(header)
    ]
