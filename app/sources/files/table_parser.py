"""Turns a CSV file, a workbook or a query's result into tables of text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.sources.files import decompression, limits
from app.sources.files.dates import looks_like_date
from app.sources.files.header_row import (
    MAX_HEADER_SEARCH_ROWS,
    build_header_names,
    find_header_row,
    find_last_header_row,
    format_unnamed_header,
)
from app.sources.files.mapping import ColumnMapping
from app.sources.files.presets import detect_preset
from app.sources.files.records.fields import match_field
from app.sources.files.synonyms import match_measure, match_role, normalize_text, to_slug
from app.sources.files.table import Mask, Table, Texts
from app.sources.files.unpivot import unpivot_days
from app.sources.workbook_worker import format_cell

DELIMITERS = ",;\t|"
CELLS_PER_CHUNK = 1_000_000
_SAMPLE_CHARACTERS = 120_000


def parse_workbook(stream: IO[bytes], name: str, mapping: ColumnMapping) -> list[Table]:
    """A table for each sheet that has a header."""
    return [
        table
        for sheet, rows in decompression.read_workbook_sheets(stream, name).items()
        if rows
        for table in _build_tables(name, [np.array(rows, object)], mapping, sheet=sheet)
    ]


def convert_frame(frame: pd.DataFrame, name: str, mapping: ColumnMapping) -> Table:
    cells = np.empty(frame.shape, object)
    for position in range(frame.shape[1]):
        codes, values = pd.factorize(frame.iloc[:, position])
        cells[:, position] = np.array([*map(format_cell, values), ""], object)[codes]
    headers = build_header_names([list(map(str, frame.columns))], 0, name)
    return _filter_rows(Table(name, headers, cells, np.arange(len(frame)) + 1), mapping)


def parse_csv(text: decompression.BoundedText, name: str, mapping: ColumnMapping) -> list[Table]:
    """The one table, or none if there is no header."""
    sample = text.peek_text(_SAMPLE_CHARACTERS)
    if not sample.strip():
        raise InputError(f"{name} is empty.")
    samples = {
        candidate: list(
            islice(csv.reader(io.StringIO(sample), delimiter=candidate), MAX_HEADER_SEARCH_ROWS)
        )
        for candidate in DELIMITERS
    }
    is_known = _build_header_predicate(mapping)
    delimiter = max(
        samples, key=lambda candidate: find_header_row(samples[candidate], is_known) or ()
    )
    # One spare column catches rows that are longer than the header.
    width = max(map(len, samples[delimiter])) + 1
    if width > limits.MAX_COLUMNS + 1:
        raise decompression.build_too_large_error(name)
    chunks = _read_chunks(text, name, delimiter, width, filtered=bool(mapping.where))
    tables = _build_tables(name, chunks, mapping, delimiter=delimiter)
    for table in tables:
        _check_not_truncated(table, text.last_line)
    return tables


def _read_chunks(
    text: decompression.BoundedText, name: str, delimiter: str, width: int, filtered: bool
) -> Iterator[Texts]:
    try:
        for chunk in pd.read_csv(
            text,
            sep=delimiter,
            header=None,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != "\t",
            low_memory=False,
            chunksize=CELLS_PER_CHUNK // width,
        ):
            yield chunk.to_numpy()
            if filtered:
                text.extend_size_limit()
    except pd.errors.ParserError as error:
        if match := re.search(r"fields in line (\d+)", str(error)):
            raise _build_extra_cells_error(f"{name}, row {match[1]}") from None
        if match := re.search(r"inside string starting at row (\d+)", str(error)):
            row = int(match[1]) + 1
            raise InputError(f"{name}, row {row}: a quotation mark is never closed.") from None
        raise InputError(f"{name} cannot be read as CSV.") from None


def _build_tables(
    name: str,
    chunks: Iterable[Texts],
    mapping: ColumnMapping,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> list[Table]:
    chunks = iter(chunks)
    first_chunk = next(chunks)
    if first_chunk.shape[1] > limits.MAX_COLUMNS + 1:
        raise decompression.build_too_large_error(name)
    sample = first_chunk[:MAX_HEADER_SEARCH_ROWS].tolist()
    header = find_header_row(sample, _build_header_predicate(mapping))
    if header is None:
        return []
    table = Table(name, [], first_chunk, np.arange(0), delimiter, sheet)
    header_index = find_last_header_row(sample, header.row)
    table = replace(table, headers=build_header_names(sample, header_index, table.title))
    mapping = mapping.apply_defaults(detect_preset(table.headers))

    parts, row, row_count = [], header_index + 2, 0
    for cells in chain([first_chunk[header_index + 1 :]], chunks):
        part = replace(table, cells=cells, rows=row + np.arange(len(cells)))
        parts.append(_filter_rows(part, mapping))
        row, row_count = row + len(cells), row_count + len(parts[-1])
        if row_count > limits.MAX_ROWS or row_count * len(table.headers) > limits.MAX_CELLS:
            raise decompression.build_too_large_error(name)
    table = replace(
        table,
        cells=np.concatenate([part.cells for part in parts]),
        rows=np.concatenate([part.rows for part in parts]),
    )
    return [unpivot_days(_trim_table(_filter_rows(table, mapping), sample[header_index]))]


def _filter_rows(table: Table, mapping: ColumnMapping) -> Table:
    for column_name, text in mapping.where.items():
        header = table.find_header(column_name)
        if header is None:
            raise table.build_missing_error(f"column “{column_name}” to choose rows by")
        table = table.filter_rows(
            table[header].map_cells(_normalize_filter_value) == _normalize_filter_value(text)
        )
    for header in filter(None, map(table.find_header, mapping.broadest)):
        if "" in table[header].texts:
            table = table.filter_rows(table[header].get_cells() == "")
    return table


def _normalize_filter_value(text: str) -> str:
    """Spreadsheets drop the leading zeros of codes."""
    return normalize_text(text).casefold().lstrip("0") or text


def _trim_table(table: Table, header_row: list[str]) -> Table:
    """Without empty rows and columns, repeats of the header, and notes below the last row."""
    filled = table.cells != ""
    for position in range(len(table.headers)):
        blanks = [text for text in pd.unique(table.cells[:, position]) if text.isspace()]
        if blanks:
            filled[:, position] &= ~pd.Series(table.cells[:, position]).isin(blanks).to_numpy()
    named = np.array(
        [header != format_unnamed_header(index) for index, header in enumerate(table.headers)]
    )
    widths = filled.sum(axis=1)
    row_mask = widths > 0
    if (widths > 1).any():
        row_mask[np.flatnonzero(widths > 1)[-1] + 1 :] = False
    row_mask &= ~_find_repeated_headers(table, header_row, np.flatnonzero(named))

    named_width = np.flatnonzero(named)[-1] + 1
    overflows = row_mask & filled[:, named_width:].any(axis=1)
    if table.delimiter and overflows.any():
        raise _build_extra_cells_error(table.describe_row(int(overflows.argmax())))
    used = named | filled[row_mask].any(axis=0)
    headers = [header for header, is_used in zip(table.headers, used, strict=True) if is_used]
    return replace(table, headers=headers, cells=table.cells[:, used]).filter_rows(row_mask)


def _find_repeated_headers(table: Table, header_row: list[str], named: NDArray[np.intp]) -> Mask:
    header = np.array(header_row, object)
    repeats: Mask = (table.cells[:, named[:2]] == header[named[:2]]).all(axis=1)
    for index in np.flatnonzero(repeats).tolist():
        if list(map(to_slug, table.cells[index])) != list(map(to_slug, header)):
            raise InputError(
                f"{table.describe_row(index)} starts a second table, "
                f"with other columns. Give each table "
                "a sheet or file of its own."
            )
    return repeats


def _check_not_truncated(table: Table, last_line: str) -> None:
    """A copy that stopped in mid-line would turn 125 into 12."""
    cells = next(csv.reader([last_line], delimiter=table.delimiter or ","), [])
    is_data = any(map(looks_like_date, cells)) and len(table) and cells[0] == table.cells[-1, 0]
    if is_data and 1 < len(cells) < len(table.headers):
        raise InputError(
            f"{table.describe_row(-1)} stops in mid-line, so the file seems cut short."
        )


def _build_extra_cells_error(location: str) -> InputError:
    return InputError(
        f"{location} has more cells than the header. A name or number that holds the separator "
        "needs quotation marks."
    )


def _build_header_predicate(mapping: ColumnMapping) -> Callable[[str], bool]:
    mapped = set(map(to_slug, mapping.columns))
    return lambda cell: bool(
        to_slug(cell) in mapped or match_role(cell) or match_measure(cell) or match_field(cell)
    )
