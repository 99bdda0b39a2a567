"""Handles the undated rows of a table: summaries, and a row of beds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.core.series_key import LEVEL_MEASURES
from app.sources.files import dates, number_parser, synonyms
from app.sources.files.checks import labels
from app.sources.files.column_roles import SITE_ROLES, Roles, find_headers, is_value_role
from app.sources.files.mapping import ColumnMapping
from app.sources.files.table import Mask, Table

MAX_FOOTER_ROWS = 20


def drop_undated_rows(
    table: Table, header: str, roles: Roles, mapping: ColumnMapping, notes: list[str]
) -> tuple[Table, list[int]]:
    """Return the table without summaries, and the row numbers of its rows of beds.

    Those rows stay, with another row's date. `header` is the date column.
    """
    names = table[header].get_cells()
    is_undated = table[header].map_cells(number_parser.is_missing, bool)
    if is_undated.any():
        for label in (*find_headers(roles, *SITE_ROLES, "measure"), table.headers[0]):
            is_label = table[label].map_cells(_is_known_label, bool)
            names = np.where(is_undated & is_label, table[label].get_cells(), names)
    skipped = set(map(synonyms.to_slug, mapping.skip_rows))
    codes, texts = pd.factorize(names)
    is_text = np.array([any(map(str.isalpha, text)) for text in texts])
    kinds = [
        _classify_row(text, skipped) if has_letters else ""
        for text, has_letters in zip(texts, is_text, strict=True)
    ]
    is_beds, is_summary = ((np.array(kinds) == kind)[codes] for kind in ("beds", "summary"))
    if (is_summary | is_beds).all():
        raise InputError(f"{table.title} has totals but no dated rows.")
    is_summary |= _find_computed_rows(table, header, roles, is_summary | is_beds)
    if is_summary.any():
        notes.append(f"Rows of totals or averages left out: {is_summary.sum():,}.")
    bed_rows = table.rows[is_beds].tolist()
    table = table.filter_rows(~is_summary)
    is_beds = np.isin(table.rows, bed_rows)
    if is_beds.any():
        cells, position = table.cells.copy(), table.headers.index(header)
        cells[is_beds, position] = cells[~is_beds, position][(~is_beds).sum() // 2]
        table = replace(table, cells=cells)
    return table, bed_rows


def mark_bed_rows(rows: pd.DataFrame, bed_rows: list[int], notes: list[str]) -> pd.DataFrame:
    """Turn the values of `bed_rows` into capacity from the file's first date."""
    if not bed_rows:
        return rows
    is_beds = rows["row"].isin(bed_rows)
    first_day = rows["date"].min()
    notes.append(f"Row {bed_rows[0]} is read as the staffed beds from {first_day:%Y-%m-%d}.")
    is_usable = rows["measure"].isin(LEVEL_MEASURES) & rows["value"].notna() & ~rows["is_capacity"]
    rows = rows.assign(
        is_capacity=rows["is_capacity"] | is_beds, date=rows["date"].mask(is_beds, first_day)
    )
    return rows[~is_beds | is_usable]


def _is_known_label(text: str) -> bool:
    return bool(_classify_row(text, set()))


def _classify_row(text: str, skipped: set[str]) -> str:
    if synonyms.to_slug(text) in skipped:
        return "summary"
    kind = labels.classify_label(text)
    return "beds" if kind == "beds" else "summary" if kind or labels.is_summary(text) else ""


def _find_computed_rows(table: Table, header: str, roles: Roles, is_known: Mask) -> Mask:
    """Find footer rows, in any language, whose numbers are a statistic of the rows above."""
    is_computed = np.zeros(len(table), bool)
    cells = table[header].get_cells()
    end = len(table)
    while end > max(len(table) - MAX_FOOTER_ROWS, 0) and not (
        dates.looks_like_date(cells[end - 1]) or number_parser.looks_like_number(cells[end - 1])
    ):
        end -= 1
    if end < 3 or is_known[end:].all():
        return is_computed
    numbers = pd.DataFrame(
        {
            name: pd.to_numeric(
                pd.Series(table[name].get_cells()).str.replace(",", "."), errors="coerce"
            )
            for name, role in roles.items()
            if is_value_role(role)
        }
    )
    statistics = numbers[:end][~is_known[:end]].agg(["sum", "mean", "median", "max", "min", "std"])
    for index in range(end, len(table)):
        row = numbers.iloc[index].dropna()
        if len(row) and not cells[index] and not is_known[index]:
            is_computed[index] = (statistics.loc["sum", row.index] == row).all()
        elif len(row) and not is_known[index]:
            is_computed[index] = ((statistics[row.index] - row).abs() <= 0.5).all(axis=1).any()
            if not is_computed[index]:
                raise table[header].build_error(
                    cells[index],
                    "is not a date. Write it like 2027-01-31, or leave the row out with the "
                    'mapping "skip_rows=TEXT"',
                )
    return is_computed
