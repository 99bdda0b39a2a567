"""Parses a workbook inside a sandbox process.

A small workbook can declare a range of billions of cells, and calamine aborts the process when
that allocation fails. This module is outside `app.sources.files` so that the child does not
import pandas, which would add half a second to every open.
"""

import io
import json
import os
import re
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

_LOOKS_GROUPED = re.compile(r"-?\d{1,3}\.\d{3}")


def format_cell(value: object) -> str:
    """A typed cell as text that can be read in only one way."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | Decimal):
        text = repr(float(value)).removesuffix(".0")
        return f"{text}0" if _LOOKS_GROUPED.fullmatch(text) else text
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _read_rows(sheet: CalamineSheet) -> list[list[str]]:
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        # A hospital or date merged down a column belongs to each row. A count does not.
        for row in cells[top + 1 : bottom + 1]:
            if left < len(row) and not isinstance(cells[top][left], int | float):
                row[left] = cells[top][left]
    return [[format_cell(cell) for cell in row] for row in cells]


def read_sheets_as_json(data: bytes, max_memory_bytes: int) -> str:
    """Return the rows of each visible worksheet by name, as JSON, which needs no pickle memo.

    This permanently limits the calling process, so call it only in a single-use sandbox.
    """
    # Calamine's panic messages may quote cells.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    # The sandbox only polls memory use, which one huge allocation would outrun.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (max_memory_bytes, max_memory_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = {
        sheet.name: _read_rows(workbook.get_sheet_by_name(sheet.name))
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    }
    return json.dumps(sheets)
