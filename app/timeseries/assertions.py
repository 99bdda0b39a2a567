"""What each ledger entry asserts about a series, and the replay of assertions into revisions.

Only values that change something are stored as revisions. An assertion stores its days, and the
few values that cannot be read back from the revisions.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.timeseries.revisions import (
    deduplicate_rows,
    is_same_value,
    look_up_values,
    merge_revisions,
    resolve_known_dates,
    select_rows,
)
from app.timeseries.series import Floats, History, Ordinals

_ROW_FIELDS = ("days", "known_on", "values", "is_explicit")


class Origin(StrEnum):
    """Assertions of one entry apply in this order."""

    REPORTED = "reported"
    CORRECTED = "corrected"
    UNKNOWN = "unknown"
    """Stored before the ledger existed, at a hospital with stays."""
    HOURLY = "hourly"
    """Derived from counts by time of day. It never replaces a reported value."""
    COUNTED = "counted"
    """Counted from stays. It never replaces a reported value, nor an hourly one of its entry."""


DERIVED_ORIGINS = (Origin.HOURLY, Origin.COUNTED)


@dataclass(frozen=True, eq=False)
class Assertion:
    entry_id: int
    origin: Origin
    arrival: int
    """The ordinal of the day on which the entry arrived."""
    days: Ordinals
    known_on: Ordinals
    """As the source gave them, so UNDATED is allowed."""
    values: Floats
    is_explicit: NDArray[np.bool_]
    """Where False, the value is read from the revisions and is not stored."""

    @classmethod
    def from_history(cls, entry_id: int, origin: Origin, arrival: int, rows: History) -> Assertion:
        rows = deduplicate_rows(rows)
        is_explicit = np.ones(len(rows.days), bool)
        return cls(entry_id, origin, arrival, rows.days, rows.known_on, rows.values, is_explicit)

    @property
    def order(self) -> tuple[int, int]:
        return self.entry_id, list(Origin).index(self.origin)

    def select_rows(self, mask: NDArray[np.bool_]) -> Assertion:
        return replace(self, **{name: getattr(self, name)[mask] for name in _ROW_FIELDS})

    def append_rows(self, later: Assertion) -> Assertion:
        pairs = {name: (getattr(self, name), getattr(later, name)) for name in _ROW_FIELDS}
        columns: dict[str, Any] = {name: np.concatenate(pair) for name, pair in pairs.items()}
        return replace(self, **columns)

    def get_known_dates(self, is_first_load: bool) -> Ordinals:
        return resolve_known_dates(self.days, self.known_on, self.arrival, is_first_load)


@dataclass(frozen=True, eq=False)
class Revisions:
    """A history with the entry of each row, ordered by day, `known_on` and entry."""

    history: History
    entry_ids: Ordinals

    def select_rows(self, index: np.ndarray) -> Revisions:
        return Revisions(select_rows(self.history, index), self.entry_ids[index])

    def add_rows(self, rows: History, entry_id: int) -> Revisions:
        days, known_on, values = (
            np.concatenate([getattr(self.history, name), getattr(rows, name)])
            for name in ("days", "known_on", "values")
        )
        entry_ids = np.concatenate([self.entry_ids, np.full(len(rows.days), entry_id)])
        combined = Revisions(History(rows.key, days, known_on, values), entry_ids)
        return combined.select_rows(np.lexsort((entry_ids, known_on, days)))

    def is_first_load(self, entry_id: int) -> bool:
        return not (self.entry_ids < entry_id).any()

    def decode_assertion(self, assertion: Assertion) -> Assertion:
        """Return `assertion` with every value explicit."""
        history = select_rows(self.history, self.entry_ids <= assertion.entry_id)
        known_on = assertion.get_known_dates(self.is_first_load(assertion.entry_id))
        stored_values = look_up_values(history, assertion.days, known_on)
        values = np.where(assertion.is_explicit, assertion.values, stored_values)
        return replace(assertion, values=values, is_explicit=np.ones(len(values), bool))


@dataclass
class Precedence:
    """The earlier active assertions about a series that take precedence over a later one."""

    assertions: list[Assertion] = field(default_factory=list)
    corrected_values: list[tuple[int, float]] = field(default_factory=list)
    """The day and the replaced value of each correction."""

    def find_corrected(self, assertion: Assertion) -> NDArray[np.bool_]:
        """Mark the rows that send a corrected value again. Any other value replaces it."""
        mask = np.zeros(len(assertion.days), bool)
        if assertion.origin != Origin.CORRECTED:
            for day, value in self.corrected_values:
                mask |= (assertion.days == day) & is_same_value(assertion.values, value)
        return mask

    def find_suppressed(self, assertion: Assertion) -> NDArray[np.bool_]:
        mask = self.find_corrected(assertion)
        if assertion.origin in DERIVED_ORIGINS:
            days = [
                earlier.days
                for earlier in self.assertions
                if earlier.origin == Origin.REPORTED or earlier.entry_id == assertion.entry_id
            ]
            mask |= np.isin(assertion.days, np.concatenate([assertion.days[:0], *days]))
        return mask


@dataclass(frozen=True)
class AppliedAssertion:
    assertion: Assertion
    """In its compact form."""
    merged: History
    new_rows: History
    revised_count: int


def apply_assertion(
    stored: History, assertion: Assertion, precedence: Precedence, is_first_load: bool
) -> AppliedAssertion:
    """Merge `assertion`, whose values must all be explicit, into `stored`."""
    known_on = assertion.get_known_dates(is_first_load)
    incoming = History(stored.key, assertion.days, known_on, assertion.values)
    incoming = deduplicate_rows(select_rows(incoming, ~precedence.find_suppressed(assertion)))
    merged, is_new, is_revision = merge_revisions(stored, incoming)
    is_implicit = is_same_value(look_up_values(merged, assertion.days, known_on), assertion.values)
    return AppliedAssertion(
        replace(assertion, is_explicit=~is_implicit),
        merged,
        select_rows(merged, is_new),
        int((is_new & is_revision).sum()),
    )


def replay_assertions(
    revisions: Revisions, assertions: Iterable[Assertion], replayed_ids: set[int]
) -> tuple[Revisions, list[Assertion], dict[int, float]]:
    """Rebuild the rows of the entries in `replayed_ids` from all active `assertions`.

    Return the revisions, the replayed assertions in compact form, and the value that each
    correction replaces by entry id.
    """
    revisions = revisions.select_rows(~np.isin(revisions.entry_ids, list(replayed_ids)))
    precedence, compacted, replaced_values = Precedence(), [], {}
    for assertion in sorted(assertions, key=lambda assertion: assertion.order):
        entry_id = assertion.entry_id
        if assertion.origin == Origin.CORRECTED:
            earlier = select_rows(revisions.history, revisions.entry_ids < entry_id)
            value = look_up_values(earlier, assertion.days, np.array([assertion.arrival]))[0]
            replaced_values[entry_id] = float(value)
            precedence.corrected_values.append((int(assertion.days[0]), float(value)))
        if entry_id in replayed_ids:
            stored = select_rows(revisions.history, revisions.entry_ids <= entry_id)
            applied = apply_assertion(
                stored, assertion, precedence, revisions.is_first_load(entry_id)
            )
            compacted.append(applied.assertion)
            if len(applied.new_rows.days):
                revisions = revisions.add_rows(applied.new_rows, entry_id)
        if assertion.origin in (Origin.REPORTED, Origin.HOURLY):
            precedence.assertions.append(assertion)
    return revisions, compacted, replaced_values
