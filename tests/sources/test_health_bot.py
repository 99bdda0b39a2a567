from zoneinfo import ZoneInfo

import pytest

from app.sources.errors import SourceError
from app.sources.kinds.health_bot import HealthBot
from tests.sources.server import NOW, MockResponse, make_pull_context

QUERY = "/v1/apps/app/query"


def make_query_result(*rows):
    columns = [{"name": name} for name in ("outcome", "n", "moment")]
    return {"tables": [{"name": "PrimaryResult", "columns": columns, "rows": rows}]}


@pytest.fixture
def pull(server, other_server):
    other_server.add_route("/tenant/oauth2/token", {"access_token": "bearer", "expires_in": "3599"})
    source = HealthBot(
        site="North",
        app_id="app",
        tenant="tenant",
        client_id="client",
        client_secret="secret",
        outcome_key="result",
        address=server.url,
        sign_in_address=other_server.url,
    )
    now = NOW.astimezone(ZoneInfo("America/New_York"))
    return lambda cursor=None: list(source.pull_batches(make_pull_context(cursor, now)))


def group_counts(batch):
    return batch.observations.groupby("measure")["value"].agg(list).to_dict()


def test_events_are_counted_by_local_day_with_zeros_only_between_them(server, other_server, pull):
    rows = make_query_result(
        ("See doctor", "14", "2026-12-10T15:00:00Z"),
        ("See doctor", 1, "2026-12-11T04:45:00Z"),
        ("", 2, "2026-12-12T05:00:00Z"),
    )
    server.add_route(QUERY, MockResponse("", 429, {"Retry-After": "5"}), rows)
    (batch,) = pull()
    assert group_counts(batch) == {
        "bot_outcome_see_doctor": [15, 0, 0],
        "bot_outcome_none": [0, 0, 2],
        "bot_total": [15, 0, 2],
    }
    assert other_server.requests[0].form["client_secret"] == "secret"
    request = server.requests[-1]
    assert request.headers["Authorization"] == "Bearer bearer"
    assert request.json["timespan"] == "2026-09-19T04:00:00Z/2026-12-16T05:00:00Z"
    assert "summarize n=sum(itemCount)" in request.json["query"]


def test_an_outcome_that_stops_occurring_goes_on_as_zero(server, pull):
    server.add_route(QUERY, make_query_result(("home", 3, "2026-12-15T15:00:00Z")))
    (batch,) = pull({"through": "2026-12-14", "measures": ["bot_outcome_er"]})
    assert group_counts(batch)["bot_outcome_er"] == [0]
    assert server.requests[0].json["timespan"].startswith("2026-12-11")


def test_no_events_is_no_data(server, pull):
    server.add_route(QUERY, make_query_result())
    assert pull() == []


def test_partial_counts_in_a_200_response_are_rejected(server, pull):
    partial = make_query_result(("home", 3, "2026-12-15T15:00:00Z")) | {
        "error": {"code": "PartialError"}
    }
    server.add_route(QUERY, partial)
    with pytest.raises(SourceError, match="only part"):
        pull()


def test_free_text_never_becomes_a_measure(server, pull):
    server.add_route(
        QUERY,
        make_query_result(*((f"I am Jane {n}", 1, "2026-12-15T15:00:00Z") for n in range(40))),
    )
    with pytest.raises(SourceError, match="free text") as raised:
        pull()
    assert "Jane" not in str(raised.value)


def test_failed_sign_in_reports_the_cause(other_server, pull):
    other_server.add_route("/tenant/oauth2/token", MockResponse({"error": "invalid_client"}, 401))
    with pytest.raises(SourceError, match="Sign-in failed: invalid_client"):
        pull()
