import pytest

from tests.sources.server import MockServer


@pytest.fixture
def server():
    with MockServer() as running:
        yield running


@pytest.fixture
def other_server():
    with MockServer() as running:
        yield running
