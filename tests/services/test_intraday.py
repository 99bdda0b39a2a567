import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError
from app.core.series_key import SeriesKey
from app.notifications.hourly import HourlyItem
from app.notifications.preferences import Preferences
from app.planning.risk import RiskStatus
from app.planning.ward_report import WardReport
from app.services.accounts.principal import COMMAND_LINE
from app.services.intraday.issuing import issue_hourly_forecasts, read_hourly_scores
from app.services.intraday.today import read_today
from app.services.intraday.ward_reports import add_ward_report
from app.services.ledger.undo import set_undone
from app.services.notifications.context import NotificationContext
from app.store.forecasts.forecasts import read_latest_forecasts
from app.store.forecasts.runs import Kind
from app.store.intraday import readings as store
from app.store.observations.observations import read_series
from app.store.sites.sites import read_sites
from app.timeseries.hourly import DAY, HOUR, Readings
from app.worker.runner import run_now
from tests.support.hourly_data import (
    NOW,
    format_readings,
    format_stays,
    import_beds,
    import_text,
    simulate_readings,
    simulate_stays,
)

WARD = "North / Medical"
BOTH_BACKENDS = pytest.mark.parametrize("backend", ["sqlite", "postgres"])


@pytest.fixture
def backend():
    return "sqlite"


def read_stored(database, measure="census"):
    with database.read() as connection:
        series = store.list_series(connection).get(SeriesKey(WARD, "all", measure))
        return series and store.read_readings(connection, [series.id]).get(series.id)


def read_daily(database, measure="census"):
    with database.read() as connection:
        series = read_series(connection, SeriesKey(WARD, "all", measure))
    return series.values.tolist() if series else []


def get_today(database, settings, now=NOW):
    with database.read() as connection:
        return read_today(connection, settings, now)


def get_ward(database, settings, now=NOW):
    return next(risk for risk in get_today(database, settings, now).risks if risk.site == WARD)


def undo_entry(database, settings, entry_id, is_undone=True):
    with database.write() as connection:
        return set_undone(connection, COMMAND_LINE, settings, entry_id, is_undone)


def format_counts(*rows, measure="census"):
    return f"date,site,{measure}\n" + "".join(f"{time},{WARD},{value}\n" for time, value in rows)


@pytest.mark.parametrize(("day", "hour_count"), [("2025-03-09", 23), ("2025-11-02", 25)])
def test_clock_changes_keep_every_hour(database, settings, day, hour_count):
    settings = settings.model_copy(update={"timezone": "America/New_York"})
    hours = pd.date_range(
        pd.Timestamp(day, tz=settings.timezone), periods=hour_count + 3, freq="h"
    )[1:]
    rows = [(f"{hour:%Y-%m-%d %H:%M}", index) for index, hour in enumerate(hours)]
    import_text(database, settings, format_counts(*rows, measure="admissions"))
    stored = read_stored(database, "admissions")
    assert stored.times.tolist() == [hour.timestamp() for hour in hours]
    assert stored.values.tolist() == list(range(len(hours)))
    assert read_daily(database, "admissions") == [sum(range(hour_count))]


def test_irregular_readings_give_daily_counts_from_whole_days(database, settings):
    rows = [
        (f"2026-03-0{day} {hour}:00", 10 * day + hour // 14)
        for day in (1, 2, 3, 4)
        for hour in (8, 14)
    ]
    import_text(database, settings, format_counts(*rows[:-1]))
    assert read_daily(database) == [11, 21, 31]
    import_text(database, settings, format_counts(*rows, ("2026-03-05 08:00", 50)))
    assert read_daily(database) == [11, 21, 31, 41]


def test_one_time_a_day_stays_daily(database, settings):
    import_text(database, settings, format_counts(("2026-03-01 08:00", 5), ("2026-03-02 08:00", 6)))
    assert read_daily(database) == [5, 6]
    assert not read_stored(database)


@pytest.mark.parametrize(
    ("rows", "measure", "message"),
    [
        (
            [("2026-03-01 08:00", 5), ("2026-03-01 09:00", 5), ("2026-03-01 09:00", 7)],
            "census",
            "two values",
        ),
        ([("2026-03-01 08:00", 5), ("2026-03-01 08:15", 5)], "admissions", "less than an hour"),
        ([("2126-03-01 08:00", 5), ("2126-03-01 09:00", 5)], "census", "in the future"),
    ],
)
def test_invalid_readings_are_refused(database, settings, rows, measure, message):
    with pytest.raises(InputError, match=message):
        import_text(database, settings, format_counts(*rows, measure=measure))
    assert not read_stored(database, measure)


@BOTH_BACKENDS
def test_undo_and_redo_restore_readings_and_daily_counts(database, settings):
    rows = [(f"{hour}", 1) for hour in pd.date_range("2026-03-01 01:00", periods=24, freq="h")]
    first, repeat, last = (
        import_text(database, settings, format_counts(*part, measure="admissions")).import_id
        for part in (rows[:12], rows[:12], rows[12:])
    )
    assert read_daily(database, "admissions") == [24]
    undo_entry(database, settings, first)
    assert read_daily(database, "admissions") == [24]
    assert undo_entry(database, settings, repeat)
    assert len(read_stored(database, "admissions").times) == 12
    assert read_daily(database, "admissions") == []
    undo_entry(database, settings, first, is_undone=False)
    assert read_daily(database, "admissions") == [24]
    undo_entry(database, settings, first)
    undo_entry(database, settings, last)
    with database.read() as connection:
        assert not read_sites(connection)


def test_a_late_feed_withholds_the_all_clear(database, settings):
    import_text(database, settings, format_readings({WARD: simulate_readings()}))
    import_beds(database, settings, {WARD: 90})
    assert get_today(database, settings).headline.status == RiskStatus.UNLIKELY
    headline = get_today(database, settings, NOW + timedelta(hours=4)).headline
    assert headline.message == "Cannot tell whether Medical will have enough beds."
    assert get_today(database, settings, NOW + timedelta(days=3)).daily_sites[-1].feed_stopped_at


def test_two_readings_a_day_are_late_only_after_a_missed_one(database, settings):
    times, values = simulate_readings()["census"]
    mask = np.isin(times % DAY // HOUR, [8, 14]) & (times < NOW.timestamp() - 5 * HOUR)
    import_text(
        database, settings, format_readings({WARD: {"census": Readings(times[mask], values[mask])}})
    )
    assert not get_ward(database, settings, NOW - timedelta(hours=3)).demand.warnings
    assert get_ward(database, settings, NOW + timedelta(hours=2)).demand.warnings


@BOTH_BACKENDS
def test_a_ward_report_changes_the_forecast_until_it_is_undone(database, settings):
    import_text(database, settings, format_readings({WARD: simulate_readings()}))
    import_beds(database, settings, {WARD: 30})
    before = get_ward(database, settings)
    occupied = int(before.demand.census.last_value)
    with database.write() as connection:
        entry_id = add_ward_report(
            connection, COMMAND_LINE, settings, WARD, WardReport(NOW, occupied, 2, 2, 12)
        )
    after = get_ward(database, settings)
    assert after.get_flows_until_midnight() == pytest.approx([12, 2.9])
    assert after.demand.census.median[14] == pytest.approx(occupied + 9.1)
    assert after.discharges_needed > before.discharges_needed
    undo_entry(database, settings, entry_id)
    np.testing.assert_array_equal(get_ward(database, settings).bands, before.bands)


def test_stays_give_the_same_hours_as_counts(database, settings):
    _, ends = simulate_stays()
    import_text(database, settings, format_stays())
    demand = get_ward(database, settings).demand
    expected = simulate_readings()["census"].get_values_at(demand.history.times[:-1])
    np.testing.assert_array_equal(demand.history.values[:-1], expected)
    assert demand.census.last_value == (ends > NOW.timestamp()).sum()
    assert demand.flows.departures[3:8].sum() > 0.8 * demand.flows.departures[:24].sum()


@BOTH_BACKENDS
def test_issued_forecasts_are_scored_and_old_readings_expire(database, settings):
    import_text(database, settings, format_readings({WARD: simulate_readings()}))
    for hours_ago in (30, 30, 7):
        issue_hourly_forecasts(database, settings, NOW - timedelta(hours=hours_ago))
    with database.read() as connection:
        scores = read_hourly_scores(connection, settings, NOW, None)
    assert [score[:2] for score in scores] == [(1, 2), (3, 2), (6, 2), (12, 1), (24, 1)]
    daily = read_daily(database)
    issue_hourly_forecasts(database, settings, NOW + timedelta(settings.hourly_retention_days + 15))
    assert not read_stored(database)
    assert read_daily(database) == daily


def test_the_daily_forecast_agrees_at_census_time(database, settings):
    now = datetime.now(UTC)
    census = simulate_readings(now)["census"]
    import_text(database, settings, format_readings({WARD: {"census": census}}))
    with database.write() as connection:
        add_ward_report(connection, COMMAND_LINE, settings, WARD, WardReport(now, 90))
    run_now(database, settings, Kind.PREVIEW)
    risk = get_ward(database, settings, datetime.now(UTC))
    index = [time.hour for time in risk.times].index(0)
    with database.read() as connection:
        (stored,) = read_latest_forecasts(connection, WARD, "all", "census")
    daily_median = stored.forecast.median[stored.forecast.days.index(now.date())]
    assert daily_median == pytest.approx(risk.demand.census.median[index], rel=0.1)
    assert daily_median > census.values.max()


def test_hourly_alerts_are_raised_once_and_stay_open_while_counts_are_late(database, settings):
    import_text(database, settings, format_readings({WARD: simulate_readings()}))
    import_beds(database, settings, {WARD: 20})

    def compute_alerts(now, levels, is_enabled=True):
        with database.read() as connection:
            context = NotificationContext(connection, settings, now)
            alerts, levels = context.compute_new_alerts(
                [WARD], Preferences(hourly_alerts=is_enabled), levels
            )
        return [alert for alert in alerts if isinstance(alert.item, HourlyItem)], levels

    assert not compute_alerts(NOW, {}, is_enabled=False)[0]
    (alert,), levels = compute_alerts(NOW, {})
    assert (alert.change, alert.payload["probability"]) == ("raised", 1)
    assert alert.message.startswith("Medical needs")
    assert not compute_alerts(NOW, levels)[0]
    import_beds(database, settings, {WARD: 90})
    assert [alert.change for alert in compute_alerts(NOW + timedelta(hours=4), levels)[0]] == [
        "stale"
    ]
    assert [alert.change for alert in compute_alerts(NOW, levels)[0]] == ["cleared"]
    with database.read() as connection:
        lines = NotificationContext(connection, settings, NOW).build_briefing(None).today_lines
    assert re.fullmatch(r"North expects about \d+ admissions and \d+ discharges .*", lines[1])
