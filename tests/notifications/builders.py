"""Stored wards with known forecasts, and a local SMTP server."""

import socket
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from app.notifications.preferences import Preferences
from app.store.notifications.recipients import add_recipient
from app.store.sites.sites import read_sites
from tests.planning.builders import LONG_AGO, TODAY, reconcile_wards
from tests.store.builders import load_observations, make_observations, publish_forecasts, set_beds


def make_timestamp(time_of_day, days=0):
    return datetime.combine(TODAY + timedelta(days), time.fromisoformat(f"{time_of_day}Z"))


def publish_wards(database, settings, *wards, beds=None, today=TODAY):
    """Loads the wards' counts, issues their forecasts, and staffs them with `beds` by site."""
    series = [ward.history.to_latest_series() for ward in wards]
    tables = [
        make_observations(
            ward_series.values,
            ward_series.key.site,
            ward_series.key.measure,
            ward_series.key.cohort,
            ward_series.last_day,
            ward_series.step,
        )
        for ward_series in series
    ]
    forecasts = reconcile_wards(wards, today=today)
    with database.write() as connection:
        load_observations(
            connection, settings, *(table.dropna(subset="value") for table in tables), today=today
        )
        publish_forecasts(connection, [forecasts[ward_series.key] for ward_series in series])
        sites = read_sites(connection)
        for site, staffed in (beds or {}).items():
            set_beds(connection, sites[site], "all", "census", staffed, LONG_AGO)


def add_email_recipient(database, address="beds@hospital.example", sites=None, **preferences):
    with database.write() as connection:
        selected_sites = sites and [read_sites(connection)[path] for path in sites]
        return add_recipient(
            connection, "email", address, selected_sites, Preferences(**preferences)
        )


class FakeMailServer:
    """Each of the next messages receives one of `error_responses`, in order."""

    def __init__(self):
        self.messages, self.error_responses = [], []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    async def handle_DATA(self, server, session, envelope):
        if self.error_responses:
            return self.error_responses.pop(0)
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    @contextmanager
    def run_server(self, **options):
        controller = Controller(self, "127.0.0.1", self.port, server_hostname="mail", **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()

    def build_settings(self, base, **overrides):
        mail = {"smtp_host": "127.0.0.1", "smtp_port": self.port, "smtp_security": "none"}
        return base.model_copy(update=mail | {"mail_from": "wardcast@hospital.example"} | overrides)

    def pop_messages(self):
        messages, self.messages = self.messages, []
        return messages


def get_plain_text(message):
    return message.get_body(["plain"]).get_content()
