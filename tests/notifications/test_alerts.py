from datetime import time

import pytest

from app.services.accounts.principal import COMMAND_LINE
from app.services.planning.capacity import set_pool
from app.store.sites.sites import configure_site, read_sites, sites
from tests.notifications.builders import (
    add_email_recipient,
    get_plain_text,
    make_timestamp,
    publish_wards,
)
from tests.planning.builders import get_day, make_ward


@pytest.fixture
def simulate_morning(database, settings, run_notifications):
    """Publishes a day's count and forecast for Elm, which has 30 beds, and checks at 08:00."""

    def run_day(days, to, **options):
        elm = make_ward("Elm", 24, to=to, origin=get_day(days), **options)
        publish_wards(database, settings, elm, beds={"Elm": 30}, today=get_day(days))
        return run_notifications(make_timestamp("08:00", days))

    return run_day


def get_subject_labels(messages):
    return [message["Subject"].partition(":")[0] for message in messages]


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_alert_is_sent_once_then_on_worsening_and_clearing(
    database, simulate_morning, run_notifications
):
    add_email_recipient(database)
    assert simulate_morning(0, to=24) == []
    [raised] = simulate_morning(1, to=42)
    assert raised["Subject"].startswith("Alert: Elm, ")
    assert "through Wed 20 Mar" in get_plain_text(raised)
    assert run_notifications(make_timestamp("08:01", 1)) == simulate_morning(2, to=42) == []
    assert get_subject_labels(simulate_morning(3, to=70)) == ["Worse"]
    assert get_subject_labels(simulate_morning(4, to=20)) == ["Cleared"]
    assert simulate_morning(5, to=20) == []


def test_stale_counts_do_not_clear_an_alert(database, simulate_morning):
    add_email_recipient(database)
    assert get_subject_labels(simulate_morning(0, to=70)) == ["Alert"]
    assert get_subject_labels(simulate_morning(3, to=10, late=3)) == ["Stale feed"]
    assert simulate_morning(4, to=10, late=4) == []
    [resumed] = simulate_morning(5, to=10)
    assert "Cleared: Elm" in get_plain_text(resumed)
    assert "Feed is back: Elm is up to date again." in get_plain_text(resumed)


def test_a_feed_is_not_stale_overnight_but_only_once_its_counts_are_due(
    database, simulate_morning, run_notifications
):
    add_email_recipient(database)
    simulate_morning(0, to=24)
    assert (
        run_notifications(make_timestamp("00:01", 1))
        == run_notifications(make_timestamp("08:59", 1))
        == []
    )
    [message] = run_notifications(make_timestamp("09:00", 1))
    assert "Stale feed: Elm was last counted on Fri 15 Mar." in get_plain_text(message)
    assert (
        run_notifications(make_timestamp("00:01", 2))
        == run_notifications(make_timestamp("09:00", 2))
        == run_notifications(make_timestamp("09:00", 30))
        == []
    )


def test_a_morning_census_is_due_on_its_own_day(database, simulate_morning, run_notifications):
    add_email_recipient(database)
    simulate_morning(0, to=24)
    with database.write() as connection:
        configure_site(connection, read_sites(connection)["Elm"], census_time=time(6))
    assert get_subject_labels(run_notifications(make_timestamp("09:00"))) == ["Stale feed"]


def test_a_weekly_feed_may_lag_by_its_week(database, settings, run_notifications):
    add_email_recipient(database)
    publish_wards(database, settings, make_ward("Elm", step=7, late=9))
    assert run_notifications(make_timestamp("10:00")) == []


def test_a_frozen_feed_is_stale(database, settings, run_notifications):
    add_email_recipient(database)
    varying_counts = make_ward("Elm", 200).history.values
    publish_wards(database, settings, make_ward("Elm", counts=[*varying_counts, *[199] * 12]))
    [message] = run_notifications(make_timestamp("08:00"))
    assert "Stale feed: Elm has repeated 199" in get_plain_text(message)


def test_historical_forecast_raises_no_capacity_alert(database, settings, run_notifications):
    add_email_recipient(database)
    publish_wards(database, settings, make_ward("Elm", 40, late=400), beds={"Elm": 30})
    [message] = run_notifications(make_timestamp("08:00"))
    assert get_subject_labels([message]) == ["Stale feed"]
    assert "run out" not in get_plain_text(message)


def test_alerts_use_each_recipients_sites_and_threshold(database, settings, run_notifications):
    wards = make_ward("Elm", 40), make_ward("Oak", 24, to=42), make_ward("Ash", 10)
    publish_wards(database, settings, *wards, beds=dict.fromkeys(["Elm", "Oak", "Ash"], 30))
    add_email_recipient(database, "all@hospital.example")
    add_email_recipient(database, "oak@hospital.example", ["Oak"])
    add_email_recipient(database, "ash@hospital.example", ["Ash"])
    add_email_recipient(database, "sure@hospital.example", chance=0.95)
    add_email_recipient(database, "off@hospital.example", alerts=False)
    sites_by_recipient = {
        message["To"].partition("@")[0]: [name for name in ("Elm", "Oak") if name in str(message)]
        for message in run_notifications(make_timestamp("08:00"))
    }
    assert sites_by_recipient == {"all": ["Elm", "Oak"], "oak": ["Oak"], "sure": ["Elm"]}


@pytest.mark.parametrize("change", [{"path": "Birch"}, {"closed_on": get_day(1)}])
def test_renaming_a_unit_sends_nothing_and_closing_it_withdraws_its_alert(
    database, simulate_morning, run_notifications, change
):
    add_email_recipient(database)
    simulate_morning(0, to=70)
    with database.write() as connection:
        connection.execute(sites.update().values(changes=sites.c.changes + 1, **change))
    messages = run_notifications(make_timestamp("08:05", 0 if "path" in change else 5))
    assert get_subject_labels(messages) == ([] if "path" in change else ["Withdrawn"])


def test_spare_beds_hide_a_full_ward_only_within_its_pool(database, settings, run_notifications):
    levels = {"North / Elm": 35, "North / Oak": 10, "North / Ash": 35, "North / Maternity": 3}
    wards = [make_ward(site, level, spread=1) for site, level in levels.items()]
    publish_wards(database, settings, *wards, beds=dict.fromkeys(levels, 30))
    with database.write() as connection:
        set_pool(connection, COMMAND_LINE, "Medicine", ["North / Elm", "North / Oak"])
    add_email_recipient(database)
    [message] = run_notifications(make_timestamp("08:00"))
    assert "Ash is likely to run out" in get_plain_text(message)
    assert get_plain_text(message).count("Alert:") == 1
