"""A file's cells as text, with the row numbers that a spreadsheet would show."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from app.core.errors import InputError
from app.sources.files.synonyms import normalize_text, to_slug

type Mask = NDArray[np.bool_]
type Texts = NDArray[np.object_]


def _unwrap_formula(text: str) -> str:
    """Exports write ="007" to keep a spreadsheet from dropping the zeros."""
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


@dataclass(frozen=True, eq=False)
class Column:
    """A dictionary-encoded column: the cells are `texts[codes]`, so each distinct text is parsed
    once.
    """

    table: Table
    header: str
    codes: NDArray[np.intp]
    texts: list[str]

    def map_cells(self, convert: Callable[[str], Any], dtype: Any = object) -> NDArray[Any]:
        """Every cell, converted. A ValueError's message becomes the cause shown for that cell."""
        converted = []
        for text in self.texts:
            try:
                converted.append(convert(text))
            except ValueError as error:
                raise self.build_error(text, str(error)) from None
        return np.array(converted, dtype)[self.codes]

    def get_cells(self) -> Texts:
        return np.array(self.texts, object)[self.codes]

    def split_suffix(self, ending: re.Pattern[str]) -> tuple[Column, Column]:
        """Cells without this ending, and the endings. Timestamps seldom repeat, but these do."""
        parsed, keys = self.table.parsed, [(self.header, ending, side) for side in (0, 1)]
        if keys[0] not in parsed:
            starts = ending.sub("", "\n".join(self.texts)).split("\n")[: len(self.texts)]
            endings = list(map(str.removeprefix, self.texts, starts, strict=False))
            for key, side in zip(keys, (starts, endings), strict=True):
                codes, texts = pd.factorize(np.array(side, object))
                parsed[key] = codes[self.codes], list(texts)
        before, after = (Column(self.table, self.header, *parsed[key]) for key in keys)
        return before, after

    def build_error(self, text: str, cause: str) -> InputError:
        return InputError(f"{self.describe_cell(text)} {cause}.")

    def describe_cell(self, text: str) -> str:
        """Return the location of the first cell with `text`, and `text` itself unless the table is
        private.
        """
        first_index = int(np.argmax(self.codes == self.texts.index(text)))
        quoted_text = "the cell" if self.table.private or not text else f"“{text[:60]}”"
        return f"{self.table.describe_row(first_index)}, column “{self.header}”: {quoted_text}"


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    headers: list[str]
    cells: Texts
    rows: NDArray[np.integer]
    delimiter: str | None = None
    sheet: str | None = None
    private: bool = False
    parsed: dict[object, tuple[NDArray[np.intp], list[str]]] = field(
        default_factory=dict, init=False
    )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, header: str) -> Column:
        if header not in self.parsed:
            codes, texts = pd.factorize(self.cells[:, self.headers.index(header)])
            self.parsed[header] = codes, [_unwrap_formula(normalize_text(text)) for text in texts]
        return Column(self, header, *self.parsed[header])

    def find_header(self, name: str) -> str | None:
        """The header that a mapping means, whatever its case and punctuation."""
        if name in self.headers:
            return name
        return next((header for header in self.headers if to_slug(header) == to_slug(name)), None)

    def filter_rows(self, mask: Mask) -> Table:
        return self if mask.all() else replace(self, cells=self.cells[mask], rows=self.rows[mask])

    @property
    def title(self) -> str:
        return f"{self.name}, sheet “{self.sheet}”" if self.sheet else self.name

    def describe_row(self, index: int) -> str:
        return f"{self.title}, row {self.rows[index]}"

    def build_missing_error(self, description: str) -> InputError:
        header_list = ", ".join(header[:40] for header in self.headers[:30])
        return InputError(f"{self.title} has no {description}. Its columns are: {header_list}.")
