from datetime import UTC, datetime, time, timedelta
from io import BytesIO

import pytest
from openpyxl import load_workbook

from app.services.notifications.generation import process_notifications
from app.store.sites.notes import add_note
from app.store.sites.sites import configure_site, read_sites
from tests.notifications.builders import (
    add_email_recipient,
    get_plain_text,
    make_timestamp,
    publish_wards,
)
from tests.planning.builders import TODAY, get_day, make_ward


@pytest.fixture
def recipient(database):
    return add_email_recipient(database, alerts=False, briefing_time=time(7))


def test_briefing_is_sent_once_on_schedule_with_workbook(
    database, settings, recipient, run_notifications
):
    wards = make_ward("Elm", 24, to=50), make_ward("Ash", 10)
    publish_wards(database, settings, *wards, beds={"Elm": 30, "Ash": 30})
    assert run_notifications(make_timestamp("06:59")) == []
    [message] = run_notifications(make_timestamp("07:00"))
    assert (
        run_notifications(make_timestamp("07:01"))
        == run_notifications(make_timestamp("23:59"))
        == []
    )
    assert message["Subject"].startswith("Beds, Sat 16 Mar: Elm is likely to run out")
    assert "Room to spare" in message.get_body(["html"]).get_content()

    [attachment] = message.iter_attachments()
    assert attachment.get_filename() == "briefing-2024-03-16.xlsx"
    book = load_workbook(BytesIO(attachment.get_content()))
    assert [row[:6] for row in book["Units"].values][1:] == [
        ("Elm", "Census", 24, datetime(2024, 3, 15), 30, "Likely to fill"),
        ("Ash", "Census", 10, datetime(2024, 3, 15), 30, "Room to spare"),
    ]
    elm = [row for row in book["By day"].values if row[0] == "Elm"]
    assert [row[2].date() for row in elm] == [get_day(ahead) for ahead in range(15)]
    assert elm[-1][3:9] == (50, 47, 53, 30, 1, -20)


def test_briefing_is_delayed_until_counts_arrive(database, settings, recipient, run_notifications):
    publish_wards(database, settings, make_ward("Elm"), make_ward("Ash", late=1))
    assert run_notifications(make_timestamp("07:00")) == []
    publish_wards(database, settings, make_ward("Elm"), make_ward("Ash"))
    [message] = run_notifications(make_timestamp("07:40"))
    assert "missing" not in message["Subject"]


def test_briefing_at_deadline_lists_missing_sites(database, settings, recipient, run_notifications):
    publish_wards(
        database, settings, make_ward("Elm"), make_ward("Ash", late=1), beds={"Elm": 90, "Ash": 90}
    )
    assert run_notifications(make_timestamp("08:59")) == []
    [message] = run_notifications(make_timestamp("09:00"))
    assert "(counts missing): This is not an all-clear" in message["Subject"]
    assert "Not in yet for today: Ash." in get_plain_text(message)
    assert "Elm (Census): room to spare" in get_plain_text(message)


def test_briefing_does_not_wait_for_historical_series(
    database, settings, recipient, run_notifications
):
    publish_wards(
        database, settings, make_ward("Elm"), make_ward("Old", 40, late=400), beds={"Old": 30}
    )
    [message] = run_notifications(make_timestamp("07:00"))
    assert "Old (Census): cannot tell." in get_plain_text(message)


@pytest.mark.parametrize("start", [datetime(2024, 3, 30), datetime(2024, 10, 26)])
def test_briefing_is_sent_daily_across_dst_transition(database, settings, run_notifications, start):
    publish_wards(database, settings, make_ward("Elm", late=400))
    with database.write() as connection:
        configure_site(connection, read_sites(connection)["Elm"], timezone="Europe/London")
    # In spring this time does not come, and in autumn it comes twice.
    add_email_recipient(database, alerts=False, briefing_time=time(1, 30))
    timestamps = [start.replace(tzinfo=UTC) + timedelta(minutes=30 * n) for n in range(104)]
    sent = [f"{now:%d %H:%M}" for now in timestamps if now.hour < 3 and run_notifications(now)]
    spring, autumn = ["30 01:30", "31 01:00", "01 00:30"], ["26 00:30", "27 00:30", "28 01:30"]
    assert sent == (spring if start.month == 3 else autumn)


def test_names_and_notes_stay_text_and_the_demo_is_labelled(database, settings, recipient, mailbox):
    name = "=1+1 <i>Médecine</i>"
    publish_wards(database, settings, make_ward(name, 40), beds={name: 30})
    with database.write() as connection:
        add_note(connection, read_sites(connection)[name], TODAY, "<b>Strike</b>", "planner")
    process_notifications(
        database, mailbox.build_settings(settings, demo=True), make_timestamp("07:00")
    )
    [message] = mailbox.messages
    assert message["Subject"].startswith(f"[Simulated data] Beds, Sat 16 Mar: {name}")
    html = message.get_body(["html"]).get_content()
    assert "&lt;b&gt;Strike" in html and "<i>" not in html
    book = load_workbook(BytesIO(next(message.iter_attachments()).get_content()))
    assert book["Units"]["A2"].value == name
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}
