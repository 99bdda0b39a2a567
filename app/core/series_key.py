"""Measure names and series keys. Free of heavy imports, so that any command may load it."""

from collections.abc import Collection
from typing import NamedTuple

LEVEL_MEASURES = ("census", "icu", "ventilated")
FLOW_MEASURES = ("admissions", "discharges", "ed_visits")
FORECAST_MEASURES = LEVEL_MEASURES + FLOW_MEASURES
PEAK_CENSUS, BOARDERS = "peak_census", "boarders"
# Forecast too where a site supplies them, since the risk of running out uses them.
DEMAND_MEASURES = (PEAK_CENSUS, BOARDERS)
# Any other measure is a signal.
HOSPITAL_COUNTS = FORECAST_MEASURES + DEMAND_MEASURES

ALL_PATIENTS = "all"
SITE_SEPARATOR = " / "

DEFAULT_HORIZON_DAYS = 14
MAX_HORIZON_HOURS = 48
MAX_HORIZON_DAYS = 35
MAX_LONG_RANGE_DAYS = 366

# Observations travel between layers as a pandas table with these columns. `date` and `known_on`
# are datetime64 days, `known_on` is NaT where the source does not say, and the rest is text but
# for the float `value`.
OBSERVATION_COLUMNS = ("site", "cohort", "measure", "date", "value", "known_on")


class SeriesKey(NamedTuple):
    """`site` is the path from the top of the site tree, such as "North Hospital / ICU"."""

    site: str
    cohort: str
    measure: str


def get_lineage(site: str) -> list[str]:
    """The site's path and those of its ancestors, nearest first."""
    names = site.split(SITE_SEPARATOR)
    return [SITE_SEPARATOR.join(names[:depth]) for depth in range(len(names), 0, -1)]


def get_parent_path(site: str) -> str:
    """The path of the site one level up, or "" at the top."""
    return site.rpartition(SITE_SEPARATOR)[0]


def is_within(site: str, roots: Collection[str] | None) -> bool:
    """Whether the site is one of `roots` or under one. None stands for every site."""
    return roots is None or any(path in roots for path in get_lineage(site))
