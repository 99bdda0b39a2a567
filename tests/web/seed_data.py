"""An installation with two hospitals, and one of everything that the API can create for each."""

import socket
from contextlib import contextmanager
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from app.store.db.connection import Database
from app.store.forecasts.runs import Kind
from app.web.application import create_app
from app.worker.runner import run_now
from tests.forecasting.builders import make_epidemic_series
from tests.store.builders import load_observations, make_observations
from tests.web.serving import create_credential

SYSTEM, ACCESSIBLE_HOSPITAL, HIDDEN_HOSPITAL = "Health", "Health / North", "Health / North Hidden"


def build_request_values(hospital, today):
    """Return request field values that refer to `hospital`."""
    name = hospital.rpartition(" / ")[2]
    units = [f"{hospital} / Elm", f"{hospital} / Oak"]
    return {
        "site": units[0],
        "sites": units,
        "name": f"{name} plan",
        "text": f"{name} note",
        "measure": "census",
        "date": str(today - timedelta(3)),
        "day": str(today - timedelta(3)),
        "address": f"{name.replace(' ', '.')}@example.org",
        "reason": f"{name} reason",
        # The one change to a unit that leaves its name alone.
        "kind": "break",
        "model": "flat",
        "percent": 85,
        "patients_per_nurse": 5,
        "value": 80,
        "staffed_beds": 90,
    }


class Installation:
    def __init__(self, settings):
        self.settings, self.database = settings, Database(settings)
        self.app = create_app(settings, self.database)

    def make_client(self, role, sites=None):
        token = create_credential(self.database, "token", role, sites)
        return TestClient(
            self.app, headers={"Authorization": f"Bearer {token}"}, raise_server_exceptions=False
        )

    def seed_data(self, routes):
        """The hidden hospital comes first, so that everything with the id 1 is its own."""
        today, admin = self.settings.get_today(), self.make_client("admin")
        for hospital in (HIDDEN_HOSPITAL, ACCESSIBLE_HOSPITAL):
            for seed, unit in enumerate(build_request_values(hospital, today)["sites"]):
                values = make_epidemic_series(40, seed)[0]
                values[-8] *= 3
                with self.database.write() as connection:
                    load_observations(
                        connection,
                        self.settings,
                        make_observations(values, unit, end=today - timedelta(1)),
                    )
        run_now(self.database, self.settings, Kind.PREVIEW)
        for hospital in (HIDDEN_HOSPITAL, ACCESSIBLE_HOSPITAL):
            for route in routes:
                if route.method in ("POST", "PUT") and is_create_route(route):
                    route.send_request(admin, **build_request_values(hospital, today))
        return self


def is_create_route(route):
    return (
        route.path.startswith("/api/")
        and "{" not in route.path
        and not is_source_write_route(route)
    )


def is_source_write_route(route):
    """Generated input must not name directories or databases for a source to read."""
    return route.method != "GET" and "/source" in route.path


@contextmanager
def block_network():
    """Block DNS and connections, so that generated URLs are never contacted."""

    def raise_network_error(*_, **__):
        raise socket.gaierror("This test has no network.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", raise_network_error)
        patch.setattr(socket.socket, "connect", raise_network_error)
        yield
