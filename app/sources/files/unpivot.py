"""Gives a date column to a table with days across the top and measures under each day."""

from dataclasses import replace

import numpy as np

from app.core.series_key import SITE_SEPARATOR
from app.sources.files.checks.labels import classify_label
from app.sources.files.dates import looks_like_date
from app.sources.files.table import Table

# Parenthesised like an unnamed column's header, so that it cannot collide with the file's own.
DAY_HEADER = "(date)"


def unpivot_days(table: Table) -> Table:
    """Return `table` unchanged unless it has two-row headers such as "2027-01-31 / Census",
    or a column of beds beside its days.
    """
    positions: dict[tuple[str, str], int] = {}
    for position, header in enumerate(table.headers):
        upper, _, lower = header.partition(SITE_SEPARATOR)
        for day, name in ((upper, lower), (lower, upper)):
            if name and looks_like_date(day):
                positions[day, name] = position
    if not positions and any(classify_label(header) == "beds" for header in table.headers):
        positions = {
            (header, "value"): position
            for position, header in enumerate(table.headers)
            if looks_like_date(header)
        }
    days = list(dict.fromkeys(day for day, _ in positions))
    if len(days) < 2:
        return table
    names = list(dict.fromkeys(name for _, name in positions))
    label_positions = [
        position
        for position, header in enumerate(table.headers)
        if header not in names
        and (position < min(positions.values()) or classify_label(header) == "beds")
    ]
    blocks = []
    for day in days:
        block = np.full((len(table), len(names) + 1), "", object)
        block[:, 0] = day
        for index, name in enumerate(names, 1):
            if (day, name) in positions:
                block[:, index] = table.cells[:, positions[day, name]]
        blocks.append(np.hstack([table.cells[:, label_positions], block]))
    headers = [*(table.headers[position] for position in label_positions), DAY_HEADER, *names]
    return replace(
        table, headers=headers, cells=np.vstack(blocks), rows=np.tile(table.rows, len(days))
    )
