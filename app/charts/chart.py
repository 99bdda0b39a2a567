"""A Plotly figure with an equivalent table for accessibility."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from html import escape
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from app.core import formatting

type Spec = dict[str, Any]
"""A trace, shape, annotation or layout as plotly.js documents it."""

_NUMERIC_PATTERN = re.compile(r"[<>]?-?[\d,.]+%?( to -?[\d,.]+%?)?")
_UNESCAPED_KEYS = ("hovertemplate", "texttemplate")


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. Cells are text, days, numbers or None."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    digits: int = 0

    @classmethod
    def from_columns(cls, columns: Mapping[str, Iterable[Any]], digits: int = 0) -> Table:
        return cls(list(columns), list(zip(*columns.values(), strict=True)), digits)

    @property
    def numeric(self) -> list[bool]:
        """Whether each column is numeric, and so right-aligned."""
        columns = range(len(self.columns))
        return [any(_is_numeric(row[index]) for row in self.rows) for index in columns]

    @property
    def formatted_rows(self) -> list[list[str]]:
        return [[self._format_cell(cell) for cell in row] for row in self.rows]

    def _format_cell(self, cell: Any) -> str:
        if isinstance(cell, str):
            return cell
        if isinstance(cell, date):
            return formatting.format_day(cell)
        return formatting.format_number(
            cell, 0 if isinstance(cell, int | np.integer) else self.digits
        )


@dataclass(frozen=True)
class Chart:
    """`title` names the chart for screen readers and captions its table; it is not drawn."""

    title: str
    traces: Sequence[Spec]
    table: Table
    layout: Spec = field(default_factory=dict)

    @property
    def figure(self) -> Spec:
        """The JSON-serialisable figure. All text is escaped, except hover and text templates."""
        return {"data": _to_json_value(self.traces), "layout": _to_json_value(self.layout)}


def _is_numeric(cell: Any) -> bool:
    return isinstance(cell, Real) or bool(
        isinstance(cell, str) and _NUMERIC_PATTERN.fullmatch(cell)
    )


def _to_json_value(value: Any) -> Any:
    if isinstance(value, str):
        # Plotly reads tags and links in any text, and decodes only these three entities by name.
        return escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, float):
        return float(f"{value:.8g}") if isfinite(value) else None
    if isinstance(value, date):
        # Plotly draws a day given as text on that very day, whatever the browser's time zone.
        return value.isoformat()
    if isinstance(value, dict):
        return {
            name: item if name in _UNESCAPED_KEYS else _to_json_value(item)
            for name, item in value.items()
        }
    if hasattr(value, "tolist"):
        return _to_json_value(value.tolist())
    if isinstance(value, list | tuple | range):
        return [_to_json_value(item) for item in value]
    return value
