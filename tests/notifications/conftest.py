import pytest

from app.services.notifications.generation import process_notifications
from tests.notifications.builders import FakeMailServer


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def mailbox():
    with FakeMailServer().run_server() as server:
        yield server


@pytest.fixture
def run_notifications(database, settings, mailbox):
    """Run the notification job at `timestamp` and return the emails received."""

    def run_job(timestamp):
        process_notifications(database, mailbox.build_settings(settings), timestamp)
        return mailbox.pop_messages()

    return run_job
