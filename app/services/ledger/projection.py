"""The interface between the ledger and each kind of state that is derived from its entries."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.services.ledger import projections
from app.settings import Settings
from app.store.ledger.entries import Entry


class StateKey(NamedTuple):
    """Identifies one line of a preview."""

    topic: str
    """The heading under which it is shown, such as "Staffed beds"."""
    site: str
    item: str = ""
    first_day: date | None = None
    last_day: date | None = None


type State = Mapping[StateKey, float | str]


class Difference(NamedTuple):
    """`old` or `new` is None where there is no value."""

    key: StateKey
    old: float | str | None
    new: float | str | None
    value_count: int = 1
    """The number of values that the line stands for. `old` and `new` are those of its last day."""


def compare_states(old: State, new: State) -> list[Difference]:
    return [
        Difference(key, old.get(key), new.get(key))
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]


@dataclass(frozen=True)
class Projection:
    """Both functions are called for entries of every kind, and ignore those without their rows."""

    read_state: Callable[[Connection, Entry], Any] | None = None
    """Return the current values that the entry can affect, whether or not it is undone. A preview
    is the difference between the results before and after a change."""
    rebuild: Callable[[Connection, Settings, Entry], None] | None = None
    """Update materialized rows after the entry was undone or redone. May raise ConflictError.
    Unnecessary for a table that is read with `is_active`."""
    order: int = 100
    """Projections are rebuilt in ascending order."""
    compare: Callable[[Any, Any], Iterable[Difference]] = compare_states
    """Needed only if `read_state` returns something other than a `State`."""


@cache
def load_projections() -> list[Projection]:
    """Return the `PROJECTION` of each module in the package `projections`."""
    modules = pkgutil.iter_modules(projections.__path__, f"{projections.__name__}.")
    discovered = [import_module(module.name).PROJECTION for module in modules]
    return sorted(discovered, key=lambda projection: projection.order)


def read_states(connection: Connection, entry: Entry) -> list[Any]:
    return [
        projection.read_state(connection, entry) if projection.read_state else {}
        for projection in load_projections()
    ]


def list_differences(old_states: list[Any], new_states: list[Any]) -> list[Difference]:
    """Compare two results of `read_states`."""
    return [
        difference
        for projection, old, new in zip(load_projections(), old_states, new_states, strict=True)
        for difference in projection.compare(old, new)
    ]


def format_item(key: SeriesKey) -> str:
    return key.measure if key.cohort == ALL_PATIENTS else f"{key.measure} ({key.cohort})"
