"""Reads tables of action options and rosters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.core.errors import InputError
from app.optimization.options import (
    MAX_LEAD_DAYS,
    MAX_LIMIT,
    MAX_UNIT_COST,
    Option,
    validate_option,
)
from app.planning.changes import ACTION_KINDS
from app.planning.roster import MAX_ROSTERED, RosterEntry, normalize_shift
from app.sources.files import sites, synonyms
from app.sources.files.dates import infer_date_order, parse_timestamps
from app.sources.files.mapping import ColumnMapping
from app.sources.files.number_parser import infer_decimal_separator, read_numbers
from app.sources.files.table import Table

MAX_OPTION_ROWS, MAX_ROSTER_ROWS = 10_000, 200_000

_FIELDS = synonyms.build_synonym_index(
    {
        "action": "action",
        "limit": "limit, daily limit",
        "lead_days": "lead days, lead time, lead time days",
        "unit_cost": "unit cost, cost",
        "target": "target",
        "stay_nights": "stay nights",
        "shift": "shift",
        "rostered": "rostered, nurses rostered, rostered nurses",
    }
)

type Headers = dict[str | None, str]


class PlanningRows(NamedTuple):
    options: Sequence[Option] = ()
    roster: Sequence[RosterEntry] = ()

    @property
    def kind(self) -> str:
        return "roster" if self.roster else "options"

    @property
    def row_count(self) -> int:
        return len(self.options) + len(self.roster)

    @property
    def sites(self) -> set[str]:
        option_sites = {site for option in self.options for site in option.sites}
        return option_sites | {entry.site for entry in self.roster}


def has_planning_rows(table: Table) -> bool:
    roles = _get_headers_by_role(table).keys()
    return "rostered" in roles or ("action" in roles and bool({"limit", "lead_days"} & roles))


def read_planning_rows(tables: Sequence[Table], mapping: ColumnMapping) -> PlanningRows:
    if len(tables) > 1:
        raise InputError(
            f"{tables[0].name} has options or a roster among other sheets. Choose one."
        )
    table, headers = tables[0], _get_headers_by_role(tables[0])
    if "rostered" in headers:
        _check_layout(table, headers, ("date", "shift"), MAX_ROSTER_ROWS)
        return PlanningRows(roster=_read_roster(table, headers, mapping))
    _check_layout(table, headers, ("limit", "lead_days", "unit_cost"), MAX_OPTION_ROWS)
    return PlanningRows(options=_read_options(table, headers, mapping))


def _get_headers_by_role(table: Table) -> Headers:
    return {
        synonyms.find_synonym(header, _FIELDS) or synonyms.match_role(header): header
        for header in table.headers
    }


def _check_layout(table: Table, headers: Headers, roles: Sequence[str], max_rows: int) -> None:
    for role in roles:
        if role not in headers:
            raise table.build_missing_error(f"column “{role}”")
    if len(table) > max_rows:
        raise InputError(f"{table.title} has more than {max_rows:,} rows.")


def _read_sites(table: Table, headers: Headers, mapping: ColumnMapping) -> list[str]:
    site_headers = [headers[role] for role in ("system", "site", "unit") if role in headers]
    paths = sites.build_site_paths(table, site_headers, mapping)
    return [sites.resolve_path(mapping.site, path) for path in paths]


def _read_number_columns(
    table: Table, headers: Headers, roles: Sequence[str], mapping: ColumnMapping
) -> dict[str, list[float]]:
    columns = {role: table[headers[role]] for role in roles if role in headers}
    count_mask = np.zeros(len(table), bool)
    separator = infer_decimal_separator(
        [(c, count_mask) for c in columns.values()], mapping.decimal
    )
    return {role: read_numbers(column, separator).tolist() for role, column in columns.items()}


def _parse_action(text: str) -> str:
    if (action := synonyms.to_slug(text)) not in ACTION_KINDS:
        raise ValueError(f"is none of {', '.join(ACTION_KINDS)}")
    return action


def _read_options(table: Table, headers: Headers, mapping: ColumnMapping) -> list[Option]:
    actions = table[headers["action"]].map_cells(_parse_action)
    roles = ("limit", "lead_days", "unit_cost", "stay_nights")
    numbers = _read_number_columns(table, headers, roles, mapping)
    targets = sites.build_row_paths(
        table, [headers["target"]] if "target" in headers else [], mapping
    )
    options: dict[tuple, Option] = {}
    for row, site in enumerate(_read_sites(table, headers, mapping)):
        try:
            values = {role: cells[row] for role, cells in numbers.items()}
            option = _build_option(site, actions[row], targets[row] or None, **values)
            if options.setdefault(option.key, option) != option:
                raise InputError("An earlier row gives other figures for the same option.")
        except InputError as error:
            raise InputError(f"{table.describe_row(row)}: {error}") from None
    return list(options.values())


def _build_option(
    site: str,
    action: str,
    target: str | None,
    limit: float,
    lead_days: float,
    unit_cost: float,
    stay_nights: float = math.nan,
) -> Option:
    for name, value, maximum in (
        ("limit", limit, MAX_LIMIT),
        ("lead_days", lead_days, MAX_LEAD_DAYS),
    ):
        if not 0 <= value <= maximum or value % 1:
            raise InputError(f"{name} must be a whole number from 0 to {maximum:,}.")
    if not 0 <= unit_cost <= MAX_UNIT_COST:
        raise InputError(f"unit_cost must be a number from 0 to {MAX_UNIT_COST:,.0f}.")
    stay = None if math.isnan(stay_nights) else stay_nights
    if stay is not None and not 0.1 <= stay <= 365:
        raise InputError("stay_nights must lie between 0.1 and 365.")
    option = Option._make((site, action, int(limit), int(lead_days), unit_cost, target, stay))
    validate_option(option)
    return option


def _read_roster(table: Table, headers: Headers, mapping: ColumnMapping) -> list[RosterEntry]:
    date_column = table[headers["date"]]
    order = infer_date_order([date_column], mapping.date_order)
    rows = zip(
        _read_sites(table, headers, mapping),
        (
            parse_timestamps(date_column, order).days + np.timedelta64(mapping.shift_days or 0, "D")
        ).tolist(),
        table[headers["shift"]].map_cells(normalize_shift),
        _read_number_columns(table, headers, ["rostered"], mapping)["rostered"],
        strict=True,
    )
    counts: dict[tuple, float] = {}
    for row, (site, day, shift, count) in enumerate(rows):
        if math.isnan(count):
            continue
        if not 0 <= count <= MAX_ROSTERED:
            raise InputError(
                f"{table.describe_row(row)}: rostered must lie between 0 and {MAX_ROSTERED:,}."
            )
        if counts.setdefault((site, day, shift), count) != count:
            raise InputError(
                f"{table.describe_row(row)}: an earlier row gives another number for the same "
                "site, date and shift. Give one total for each."
            )
    if not counts:
        raise InputError(f"{table.title} has no values: every “rostered” cell is blank.")
    return [RosterEntry._make((*key, count)) for key, count in counts.items()]
