"""Derived series. A value's `known_on` is the latest `known_on` of its inputs."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import gammainc

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.timeseries.series import DAILY, Floats, History, infer_step

Kind = Literal["incidence", "rolling-mean", "merged", "reproduction-number"]

INCIDENCE_DAYS = 14
MAX_INTERVAL_DAYS = 28
# Cori et al. (2013) ask for 12 cases in a window before they trust an estimate.
MIN_CASES = 12


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind
    sources: tuple[str, ...] = Field(min_length=1, max_length=20)
    population: int | None = Field(None, ge=1, le=10**10, description="For incidence.")
    days: int = Field(7, ge=2, le=91, description="The window of a mean or reproduction number.")
    serial_interval: float = Field(
        5.0, ge=1, le=20, description="Mean days from one case to the next."
    )

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.kind == "incidence" and self.population is None:
            raise ValueError("Incidence needs the population.")
        if self.kind == "merged" and len(set(self.sources)) < max(2, len(self.sources)):
            raise ValueError("Choose two or more different spellings to merge.")
        if self.kind != "merged" and len(self.sources) > 1:
            raise ValueError("Choose one series to start from.")
        return self

    @property
    def description(self) -> str:
        source = " + ".join(self.sources)
        return {
            "incidence": f"14-day total of {source} per 100,000 of {self.population or 0:,} people",
            "rolling-mean": f"{self.days}-day mean of {source}",
            "merged": source,
            "reproduction-number": f"Reproduction number from {source} over {self.days} days, "
            f"with {self.serial_interval:g} days between cases",
        }[self.kind]

    def get_window_length(self, step: int) -> int:
        """Return the number of steps that each value depends on, including the current one."""
        days = {
            "incidence": INCIDENCE_DAYS,
            "rolling-mean": self.days,
            "merged": 1,
            "reproduction-number": self.days + MAX_INTERVAL_DAYS,
        }[self.kind]
        return max(round(days / step), 1)

    def compute_values(self, windows: Floats) -> Floats:
        """Return a value for each row of `windows` (oldest step first); NaN if too many are
        missing.
        """
        if self.kind == "rolling-mean":
            known_counts = np.isfinite(windows).sum(axis=1)
            is_sufficient = (known_counts > windows.shape[1] / 2) & np.isfinite(windows[:, -1])
            return np.where(
                is_sufficient, np.nansum(windows, axis=1) / known_counts.clip(1), np.nan
            )
        if self.kind == "reproduction-number":
            return self._compute_reproduction_number(windows)
        return windows.sum(axis=1) * (
            100_000 / (self.population or 1) if self.kind == "incidence" else 1
        )

    def _compute_reproduction_number(self, windows: Floats) -> Floats:
        """Cases over the infectiousness of earlier ones; the interval is gamma with shape 4."""
        edges = np.r_[0, np.arange(1.5, MAX_INTERVAL_DAYS + 1)]
        interval = np.diff(gammainc(4, 4 * edges / self.serial_interval))
        infectiousness = np.convolve(interval[::-1] / interval.sum(), np.ones(self.days))
        cases, pressure = windows[:, -self.days :].sum(axis=1), windows[:, :-1] @ infectiousness
        usable = (cases >= MIN_CASES) & (pressure >= 1)
        return np.divide(cases, pressure, out=np.full(len(cases), np.nan), where=usable)


def derive_series(key: SeriesKey, recipe: Recipe, sources: Sequence[History]) -> History:
    """The derived series with a revision for every revision of its sources that changes it."""
    days, known_on, values = (
        np.concatenate([getattr(source, attribute) for source in sources])
        for attribute in ("days", "known_on", "values")
    )
    if not len(days):
        return History(key, days, known_on, values)
    step, *other_steps = {infer_step(np.unique(source.days)) for source in sources}
    if other_steps:
        raise InputError("Daily and weekly series cannot be merged.")
    if recipe.kind == "reproduction-number" and step != DAILY:
        raise InputError("The reproduction number needs daily cases.")

    window_length, steps_back = (
        recipe.get_window_length(step),
        np.rint((days.max() - days) / step).astype(int),
    )
    indices = steps_back.max() - steps_back
    source_indices = np.repeat(np.arange(len(sources)), [len(source.days) for source in sources])
    table = np.full((len(sources), window_length + steps_back.max()), np.nan)
    current, revisions = np.full(steps_back.max() + 1, np.nan), []
    order = np.argsort(known_on, kind="stable")
    for batch in np.split(order, np.flatnonzero(np.diff(known_on[order])) + 1):
        table[source_indices[batch], indices[batch] + window_length - 1] = values[batch]
        first, end = indices[batch].min(), min(indices[batch].max() + window_length, len(current))
        total = table[:, first : end + window_length - 1].sum(axis=0)
        new_values, old_values = (
            recipe.compute_values(sliding_window_view(total, window_length)).round(6),
            current[first:end],
        )
        changed = np.flatnonzero(
            (new_values != old_values) & ~(np.isnan(new_values) & np.isnan(old_values))
        )
        revisions.append(
            [first + changed, np.full(len(changed), known_on[batch[0]]), new_values[changed]]
        )
        current[first:end] = new_values
    indices, known_on, values = np.concatenate(revisions, axis=1)
    order = np.argsort(indices, kind="stable")
    days = days.max() - step * (steps_back.max() - indices[order].astype(int))
    return History(key, days, known_on[order].astype(int), values[order])
