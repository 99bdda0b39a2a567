"""Patient records for tests."""

import numpy as np
import pandas as pd

from app.patients.counts import count_stays
from app.patients.records import Records
from tests.support.shared_data import SHARED

HERO = SHARED / "data" / "hero_dmc_india"


def parse_times(values):
    return pd.to_datetime(pd.Series(values), format="ISO8601")


def make_stays(*rows, **columns):
    """Rows of stay, unit, start and end."""
    table = pd.DataFrame(rows, columns=["stay", "unit", "start", "end"])
    return table.assign(
        start=parse_times(table["start"]), end=parse_times(table["end"]), site="North", **columns
    )


def make_random_stays(seed=0, days=120, daily_admissions=20):
    rng = np.random.default_rng(seed)
    stay_count = days * daily_admissions
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(days * 1440, size=stay_count), "m"
    )
    end = start + pd.to_timedelta(rng.exponential(4 * 1440, stay_count).round(), "m")
    unit = rng.choice(["East", "West"], stay_count)
    return pd.DataFrame(
        {"stay": range(stay_count), "site": "North", "unit": unit, "start": start, "end": end}
    )


def make_events(*rows):
    """Rows of patient, kind, name, time and value."""
    table = pd.DataFrame(rows, columns=["patient", "kind", "name", "time", "value"])
    return table.assign(time=parse_times(table["time"]))


def count_by_day(records, measure, site="North", cohort="all", **options):
    rows = count_stays(records, **options).rows
    rows = rows[(rows["site"] == site) & (rows["cohort"] == cohort) & (rows["measure"] == measure)]
    return {f"{day:%m-%d}": value for day, value in zip(rows["date"], rows["value"], strict=True)}


def read_hero_records():
    table = pd.read_csv(HERO / "stays.csv", parse_dates=["admitted", "discharged"])
    table = table.rename(columns={"admitted": "start", "discharged": "end"})
    return Records(stays=table.assign(site="Hero DMC", female=table["sex"] == "F"))
