from datetime import date

import pytest

from app.sources.errors import SourceError
from app.sources.kinds.wikipedia import Wikipedia
from tests.sources.server import MockResponse, make_pull_context

PATH = "/metrics/pageviews/per-article/en.wikipedia/all-access/user/"


def pull_batches(server, cursor=None):
    source = Wikipedia(
        site="North",
        articles=["HIV/AIDS in Perú"],
        contact="it@hospital.example",
        since=date(2026, 12, 1),
        address=server.url,
    )
    return list(source.pull_batches(make_pull_context(cursor)))


def test_views_are_requested_by_encoded_title_with_the_contact_header(server):
    items = [{"timestamp": "2026120100", "views": 4321}, {"timestamp": "2026120300", "views": 7}]
    server.add_route(PATH + "HIV%2FAIDS_in_Per%C3%BA/daily/20261201/20261215", {"items": items})
    (batch,) = pull_batches(server)
    assert batch.observations["value"].tolist() == [4321, 7]
    assert batch.cursor == {"through": "2026-12-03"}
    assert "it@hospital.example" in server.requests[0].headers["User-Agent"]


def test_404_is_an_error_only_on_the_first_pull(server):
    server.add_route(PATH + "*", MockResponse({"title": "Not found."}, 404))
    with pytest.raises(SourceError, match="exact title"):
        pull_batches(server)
    assert pull_batches(server, {"through": "2026-12-14"}) == []
    assert server.requests[-1].path.endswith("/20261207/20261215")
