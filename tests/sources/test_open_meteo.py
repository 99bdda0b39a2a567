from datetime import date
from zoneinfo import ZoneInfo

import pytest

from app.sources.errors import SourceError
from app.sources.kinds.open_meteo import OpenMeteo
from tests.sources.server import NOW, MockResponse, make_pull_context


def pull_batches(server):
    settings = {"latitude": 35.2, "longitude": -80.8, "since": date(2026, 12, 1)}
    source = OpenMeteo(site="North", apikey="paid-key", address=server.url, **settings)
    return list(
        source.pull_batches(make_pull_context(now=NOW.astimezone(ZoneInfo("America/New_York"))))
    )


def test_whole_local_days_are_requested_and_nulls_stay_missing(server):
    daily = {
        "time": ["2026-12-01", "2026-12-02"],
        "temperature_2m_mean": [-7.4, None],
        "relative_humidity_2m_mean": [68, None],
    }
    server.add_route("/v1/archive", {"daily": daily})
    (batch,) = pull_batches(server)
    assert batch.observations[["measure", "value"]].values.tolist() == [
        ["temperature", -7.4],
        ["humidity", 68],
    ]
    assert server.requests[0].query == {
        "latitude": "35.2",
        "longitude": "-80.8",
        "start_date": "2026-12-01",
        "end_date": "2026-12-15",
        "daily": "temperature_2m_mean,relative_humidity_2m_mean",
        "timezone": "America/New_York",
        "apikey": "paid-key",
    }


def test_error_reason_is_reported_without_the_api_key(server):
    server.add_route(
        "/v1/archive", MockResponse({"error": True, "reason": "paid-key needs Professional"}, 400)
    )
    with pytest.raises(SourceError, match=r"\[hidden\] needs Professional"):
        pull_batches(server)
