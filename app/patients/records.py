"""The format-independent tables of patient-level data.

Times are naive datetime64: UTC where the row's `utc` is true, else the site's local time. A date
without a time is midnight. Missing text is "", never NaN.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR

NO_TIME = np.datetime64("NaT", "s")

# What a stay may say of its patient that is already known on admission. Any other column could
# have been filled in afterwards, or could identify someone, and is never kept.
TRAITS = (
    "age",
    "female",
    "bmi",
    "smoker",
    "emergency",
    "diabetes",
    "hypertension",
    "kidney_disease",
)

SNAPSHOT, INFERRED_SNAPSHOT = "snapshot", "inferred_snapshot"
# Only the stored stays can tell whether it is a snapshot. It is never stored.
POSSIBLE_SNAPSHOT = "possible_snapshot"

_STAY_KEY_DEFAULTS = {"stay": "", "patient": "", "site": "", "unit": "", "cohort": ALL_PATIENTS}

# Each table's columns and their default values.
LAYOUTS: dict[str, dict[str, Any]] = {
    "stays": {
        **_STAY_KEY_DEFAULTS,
        "start": NO_TIME,
        "end": NO_TIME,
        "utc": False,
        "icu": False,
        "ventilated": False,
        **dict.fromkeys(TRAITS, np.nan),
        # The time of the extract that reported this open spell.
        "as_of": NO_TIME,
        # The patient is known to be present, however long the stay has lasted.
        "confirmed": False,
        # The user chose to stop counting it once it is overdue, unless it is confirmed.
        "expires": False,
        # Its extract holds discharged patients only.
        "closed_only": False,
        # `unit` is the latest one, and the source does not say when the patient entered it.
        "undated": False,
        # SNAPSHOT or INFERRED_SNAPSHOT if its extract lists everyone in a bed at `as_of`.
        "listing": "",
    },
    "movements": {
        **_STAY_KEY_DEFAULTS,
        "action": "",
        "time": NO_TIME,
        "utc": False,
        "sent": NO_TIME,
        "icu": False,
        # The stay or patient identifier that a renumbering or merge replaces.
        "prior": "",
        # The start of the visit as an admission's message states it, which may precede `time`.
        "stated": NO_TIME,
        "confirmed": False,
        "expires": False,
    },
    "events": {
        "patient": "",
        "kind": "",
        "name": "",
        "time": NO_TIME,
        "utc": False,
        "value": np.nan,
    },
    "bookings": {"site": "", "unit": "", "date": NO_TIME, "booked": np.nan, "known_on": NO_TIME},
    "cancelled": {"stay": "", "site": ""},
}

TRAIT, CODE, TEST, MEASUREMENT, VENTILATION, DEATH = EVENT_KINDS = (
    "trait",
    "code",
    "test",
    "measurement",
    "ventilation",
    "death",
)


@dataclass(frozen=True, eq=False)
class Records:
    """Any of the tables may be left out, and any column that has a default."""

    stays: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """A row for each spell in one unit; `end` is NaT while it lasts."""
    movements: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Admissions, transfers, discharges and their cancellations, for feeds without whole stays."""
    events: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """What is known of patients, and from when. Without a time, it was always known."""
    bookings: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """How many elective admissions were booked for a date, as the list stood on `known_on`."""
    cancelled: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """Stays that were entered in error, at `site` or below it if one is given."""

    def __post_init__(self) -> None:
        for name, layout in LAYOUTS.items():
            table = getattr(self, name)
            table = (
                _conform_to_layout(table, layout) if len(table) else _EMPTY[name].copy(deep=False)
            )
            object.__setattr__(self, name, table)

    def __len__(self) -> int:
        return sum(len(getattr(self, table.name)) for table in fields(self))

    def shift_dates(self, days: int) -> Records:
        tables = {}
        for name in LAYOUTS:
            table = getattr(self, name)
            times = table.select_dtypes("datetime") + np.timedelta64(days, "D")
            tables[name] = table.assign(**times)
        return Records(**tables)

    @classmethod
    def concat_parts(cls, parts: Iterable[Records]) -> Records:
        """Several files' records as one batch."""
        parts = list(parts) or [cls()]
        return cls(
            **{
                name: pd.concat([getattr(part, name) for part in parts], ignore_index=True)
                for name in LAYOUTS
            }
        )


def build_unit_paths(table: pd.DataFrame) -> pd.Series:
    """Return each row's site path: its unit's, or its hospital's if `unit` is empty."""
    return table["site"].mask(table["unit"] != "", table["site"] + SITE_SEPARATOR + table["unit"])


def _conform_to_layout(table: pd.DataFrame, layout: Mapping[str, Any]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, default in layout.items():
        if isinstance(default, str):
            values = (
                table[name].astype("str").to_numpy(object, na_value="") if name in table else ""
            )
            fill_value = columns["stay"] if name == "patient" and "stay" in layout else default
            text = np.full(len(table), fill_value, object)
            np.copyto(text, values, where=values != "")
            columns[name] = pd.array(text, "str")
        elif name not in table:
            columns[name] = np.full(len(table), default)
        elif isinstance(default, bool):
            columns[name] = table[name].fillna(default).to_numpy(bool)
        else:
            columns[name] = table[name].astype(np.asarray(default).dtype).to_numpy()
    return pd.DataFrame(columns)


_EMPTY = {name: _conform_to_layout(pd.DataFrame(), layout) for name, layout in LAYOUTS.items()}
