"""One result about a fitted model: a table and its interpretation."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

Cell = str | int | float | date | None
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Section:
    title: str
    reading: str
    columns: list[str]
    rows: list[list[Cell]]
    plot: Literal["bars", "lines"] | None = None
    """How to draw the other columns against the first, if at all."""
    noise: float | None = None
    """Bars within this distance of zero could be chance."""


def zip_columns(*columns: object) -> list[list[Cell]]:
    """Zip lists, ranges and arrays into rows of Python values."""
    plain = (column.tolist() if hasattr(column, "tolist") else column for column in columns)
    return [list(row) for row in zip(*plain, strict=True)]
