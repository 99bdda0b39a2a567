"""Alerts follow an undo and a redo."""

from app.core.series_key import SeriesKey
from app.services.accounts.principal import COMMAND_LINE
from app.services.planning.capacity import set_staffed_beds
from app.store.ledger.entries import list_entries
from tests.ledger.builders import set_entry_undone
from tests.notifications.builders import add_email_recipient, make_timestamp, publish_wards
from tests.planning.builders import YESTERDAY, make_ward


def test_undoing_a_wrong_bed_figure_clears_its_alert(database, settings, run_notifications):
    publish_wards(database, settings, make_ward("Elm", 40), beds={"Elm": 90})
    add_email_recipient(database)
    with database.write() as connection:
        set_staffed_beds(connection, COMMAND_LINE, SeriesKey("Elm", "all", "census"), 9, YESTERDAY)
        [entry], _ = list_entries(connection, limit=1)
    [raised] = run_notifications(make_timestamp("08:00"))
    assert raised["Subject"].startswith("Alert: Elm")
    for time, is_undone, expected in (("08:01", True, "Cleared"), ("08:02", False, "Alert")):
        with database.write() as connection:
            set_entry_undone(connection, settings, entry.id, is_undone)
        [message] = run_notifications(make_timestamp(time))
        assert message["Subject"].startswith(f"{expected}: Elm")
