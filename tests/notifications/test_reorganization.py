"""Alerts and briefings when beds are pooled, and after downtime."""

from datetime import time

import pytest

from app.services.accounts.principal import COMMAND_LINE
from app.services.planning import capacity
from app.store.forecasts.runs import Kind, Status, request_run, runs
from tests.notifications.builders import (
    add_email_recipient,
    get_plain_text,
    make_timestamp,
    publish_wards,
)
from tests.planning.builders import YESTERDAY, make_ward


@pytest.mark.parametrize(("oak_beds", "expected"), [(90, "Cleared: Elm"), (20, "Alert: Shared")])
def test_pooling_a_unit_clears_its_alert_only_if_the_pool_has_room(
    database, settings, run_notifications, oak_beds, expected
):
    wards = (make_ward("Elm", 40), make_ward("Oak", 10))
    publish_wards(database, settings, *wards, beds={"Elm": 30, "Oak": oak_beds})
    add_email_recipient(database)
    [raised] = run_notifications(make_timestamp("08:00"))
    assert raised["Subject"].startswith("Alert: Elm")
    with database.write() as connection:
        capacity.set_pool(connection, COMMAND_LINE, "Shared", ["Elm", "Oak"])
    [message] = run_notifications(make_timestamp("08:01"))
    assert message["Subject"].startswith(expected)
    assert ("Cleared" in get_plain_text(message)) == expected.startswith("Cleared")
    assert run_notifications(make_timestamp("08:02")) == []


@pytest.mark.parametrize("does_refit_finish", [True, False])
def test_briefing_waits_for_the_catch_up_refit(
    database, settings, run_notifications, does_refit_finish
):
    publish_wards(
        database, settings, make_ward("Elm", origin=YESTERDAY), beds={"Elm": 50}, today=YESTERDAY
    )
    add_email_recipient(database, briefing_time=time(7))
    with database.write() as connection:
        request_run(connection, Kind.NIGHTLY)
        connection.execute(runs.update().values(requested_at=make_timestamp("10:00")))
    assert run_notifications(make_timestamp("10:01")) == []
    if does_refit_finish:
        publish_wards(database, settings, make_ward("Elm"))
        with database.write() as connection:
            connection.execute(runs.update().values(status=Status.DONE))
    subjects = [message["Subject"] for message in run_notifications(make_timestamp("11:01"))]
    assert len(subjects) == (1 if does_refit_finish else 2)
    assert ("counts missing" in subjects[-1]) != does_refit_finish
