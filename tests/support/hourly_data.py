"""Simulated stays and hourly counts with a daily pattern."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from app.services.accounts.principal import COMMAND_LINE
from app.services.ingestion.importer import import_as_principal
from app.sources.files import ColumnMapping, read_file
from app.timeseries.hourly import DAY, HOUR, Readings

NOW = datetime(2026, 3, 10, 9, 5, tzinfo=UTC)


def simulate_stays(end=NOW, days=42, daily_rate=10, seed=0):
    """Return Unix start and end times. Patients arrive at any hour and leave in the afternoon."""
    random = np.random.default_rng(seed)
    last = int(end.timestamp())
    starts = np.sort(random.integers(last - (days + 20) * DAY, last, (days + 20) * daily_rate))
    nights = random.geometric(1 / 3, len(starts))
    return starts, (starts // DAY + nights) * DAY + random.integers(
        12 * HOUR, 17 * HOUR, len(starts)
    )


def simulate_readings(end=NOW, days=42, daily_rate=10, seed=0):
    starts, ends = simulate_stays(end, days, daily_rate, seed)
    times = int(end.timestamp()) // HOUR * HOUR - HOUR * np.arange(24 * days)[::-1]

    def count_events(events, lag=0):
        return np.searchsorted(np.sort(events), times - lag, "right").astype(float)

    return {
        "census": Readings(times, count_events(starts) - count_events(ends)),
        "admissions": Readings(times, count_events(starts) - count_events(starts, HOUR)),
        "discharges": Readings(times, count_events(ends) - count_events(ends, HOUR)),
    }


def format_readings(readings_by_site):
    return "date,site,measure,value\n" + "".join(
        f"{time:%Y-%m-%dT%H:%M},{site},{measure},{value:g}\n"
        for site, series in readings_by_site.items()
        for measure, (times, values) in series.items()
        for time, value in zip(pd.to_datetime(times, unit="s"), values, strict=True)
    )


def import_text(database, settings, text, **mapping):
    parsed_file = read_file(text.encode(), "counts.csv", ColumnMapping(**mapping))
    return import_as_principal(
        database, COMMAND_LINE, settings, [parsed_file], channel="command", label="counts.csv"
    )


def import_beds(database, settings, beds_by_site):
    rows = "".join(f"2020-01-01,{site},census,{beds}\n" for site, beds in beds_by_site.items())
    return import_text(database, settings, "from,site,measure,staffed_beds\n" + rows)


def format_stays(end=NOW):
    starts, ends = simulate_stays(end)
    stays = pd.DataFrame({"stay": range(len(starts)), "site": "North", "unit": "Medical"})
    stays["admitted"] = pd.to_datetime(starts, unit="s")
    stays["discharged"] = pd.to_datetime(np.where(ends > end.timestamp(), np.nan, ends), unit="s")
    return stays.to_csv(index=False)
