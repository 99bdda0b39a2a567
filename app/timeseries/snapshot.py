"""Model inputs: a series and its covariates, as known at the origin."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from importlib.metadata import version
from typing import Protocol, Self

import numpy as np

from app.timeseries.series import History, Series


class PatientRecords(Protocol):
    """Patient-level records of the target's site and cohort; `app.patients` supplies them."""

    def filter_as_of(self, origin: date) -> Self:
        """The records as they stood at the origin's census time."""

    def compute_fingerprint(self) -> bytes:
        """Equal for equal records, so that past forecasts can be reused."""


@dataclass(frozen=True, eq=False)
class ForecastInputs:
    """All stored data used to forecast one series."""

    target: History
    related: tuple[History, ...] = ()
    """The site's other measures, and the signals of the site and its ancestors."""
    country: str | None = None
    """Whose public holidays apply, such as "US" or "GB-ENG"."""
    breaks: tuple[date, ...] = ()
    """Days from which the series counts something else, so that its level restarts."""
    patients: PatientRecords | None = None
    peers: tuple[History, ...] = ()
    """The same count at the parent site, or else at sibling units."""

    def build_snapshot(self, origin: date, known_by: date | None = None) -> Snapshot | None:
        """The view from `origin`, or None when the target had no value by then.

        `known_by` admits revisions that arrived later, for series that ended long ago.
        """
        known_inputs = replace(
            self,
            target=self.target.filter_until(origin, known_by),
            related=tuple(history.filter_until(origin, known_by) for history in self.related),
            peers=tuple(history.filter_until(origin, known_by) for history in self.peers),
            breaks=tuple(day for day in self.breaks if day <= origin),
            patients=None if self.patients is None else self.patients.filter_as_of(origin),
        )
        target = known_inputs.target.to_latest_series()
        if target is None:
            return None
        related = tuple(
            series for history in known_inputs.related if (series := history.to_latest_series())
        )
        return Snapshot(origin, target, related, known_inputs)

    def compute_digest(self, *context: object) -> bytes:
        """Return the SHA-256 of these inputs, the package version and the `repr` of `context`.

        The validation cache stores keys derived from it. Empty histories do not affect it.
        """
        header = (_get_package_version(), *context, self.country, self.breaks)
        digest = hashlib.sha256(repr(header).encode())
        for history in (self.target, *self.related, *self.peers):
            if len(history.days):
                revisions = np.array([history.days, history.known_on, history.values], float)
                digest.update(history.key.measure.encode())
                digest.update(revisions.data)
        if self.patients is not None:
            digest.update(self.patients.compute_fingerprint())
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Holds nothing from after `origin`, so no model can see the future."""

    origin: date
    target: Series
    related: tuple[Series, ...]
    inputs: ForecastInputs
    """The revisions behind this snapshot; `inputs.build_snapshot(day)` gives an earlier one."""

    def get_related_series(self, name: str) -> Series | None:
        return next((series for series in self.related if series.key.measure == name), None)

    @property
    def last_count(self) -> float:
        """The target's last value as reported, before any allowance for late reports."""
        history = self.inputs.target
        return float(history.values[history.days == self.target.last_day.toordinal()][-1])


@cache
def _get_package_version() -> str:
    return version("wardcast")
