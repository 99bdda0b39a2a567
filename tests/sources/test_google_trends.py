import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from app.sources.errors import SourceError
from app.sources.kinds.google_trends import GoogleTrends
from app.sources.kinds.health_trends import HealthTrends
from app.sources.topics import TOPICS
from tests.sources.server import NOW, MockResponse, make_pull_context
from tests.support.shared_data import SHARED, needs_shared

DAYS = pd.date_range("2024-01-01", "2027-06-01")


def make_search_interest(seed=0):
    """Winter waves eight times the summer level, each higher than the last."""
    winter = np.exp(3 * (np.cos(2 * np.pi * DAYS.day_of_year / 365) - 1))
    fever = (1 + 7 * winter) * np.linspace(1, 2, len(DAYS))
    noise = np.random.default_rng(seed).lognormal(0, 0.1, (2, len(DAYS)))
    return pd.DataFrame({"fever": fever * noise[0], "cough": fever * noise[1] / 3}, DAYS)


def serve_trends(server, truth):
    """Each response is resampled, scaled to its own peak and rounded, and ends in a partial day."""
    sampling = np.random.default_rng(1)

    def handle_explore(request):
        assert request.headers["Cookie"] == "NID=1"
        payload = {"items": json.loads(request.query["req"])["comparisonItem"], "userType": "X"}
        widgets = [{"id": "GEO_MAP"}, {"id": "TIMESERIES", "request": payload, "token": "t"}]
        return ")]}'\n" + json.dumps({"widgets": widgets})

    def handle_multiline(request):
        payload = json.loads(request.query["req"])
        if "userType" not in payload or request.query["token"] != "t":
            return MockResponse(status=401)
        first, last = payload["items"][0]["time"].split()
        window = truth.loc[first:last, [item["keyword"] for item in payload["items"]]]
        assert 8 <= len(window) <= 269
        window = window * sampling.lognormal(0, 0.03, window.shape)
        scaled = (100 * window / (window.max(axis=None) or 1)).round().astype(int)
        points = [
            {"time": str(int(day.timestamp())), "value": values, "hasData": has_data}
            for day, values, has_data in zip(
                window.index, scaled.values.tolist(), (window > 0).values.tolist(), strict=True
            )
        ]
        points[-1]["isPartial"] = True
        return ")]}',\n" + json.dumps({"default": {"timelineData": points}})

    server.add_route("/explore", MockResponse("", 404, {"Set-Cookie": "NID=1; Path=/"}))
    server.add_route("/api/explore", handle_explore)
    server.add_route("/api/widgetdata/multiline", handle_multiline)
    return handle_explore


def make_source(server, kind=GoogleTrends, **settings):
    defaults = {"region": "us-nc-517", "terms": ["fever", "cough"], "since": date(2024, 1, 1)}
    return kind(site="North", address=server.url, **defaults | settings)


def get_fever_values(*batches):
    rows = pd.concat([batch.observations for batch in batches])
    return rows[rows["measure"].str.endswith("_fever")].set_index("date")["value"]


def compute_scale_drift(values, truth):
    """How far the scale wanders, as the highest over the lowest monthly ratio to the truth."""
    monthly = (values / truth["fever"]).dropna().resample("30D").mean()
    return monthly.max() / monthly.min() - 1


@pytest.mark.parametrize("seed", [0, 1])
def test_three_years_are_stitched_onto_one_scale(server, seed):
    truth = make_search_interest(seed)
    serve_trends(server, truth)
    *_, batch = make_source(server).pull_batches(make_pull_context())
    assert get_fever_values(batch).index.equals(DAYS[: DAYS.get_loc("2026-12-16")])
    assert compute_scale_drift(get_fever_values(batch), truth) < 0.05


def test_later_pulls_add_only_new_days_on_the_same_scale_through_a_new_peak(server):
    truth = make_search_interest()
    truth.loc["2027-01-05":] *= 4
    serve_trends(server, truth)
    source, batches, cursor = make_source(server, since=date(2026, 6, 1)), [], None
    for days in (0, 0, 1, 2, 20, 21, 30, 60):
        (batch,) = source.pull_batches(make_pull_context(cursor, NOW + timedelta(days=days)))
        batches.append(batch)
        cursor = batch.cursor
    assert get_fever_values(*batches).index.equals(pd.date_range("2026-06-01", "2027-02-13"))
    assert compute_scale_drift(get_fever_values(*batches), truth) < 0.05
    assert [batch.replaces for batch in batches[:2]] == [True, False]


def test_a_block_ends_the_pull_at_once_and_the_history_resumes(server):
    truth = make_search_interest()
    handle_explore = serve_trends(server, truth)
    server.add_route(
        "/api/explore",
        handle_explore,
        handle_explore,
        MockResponse("<html>Sorry", 429),
        handle_explore,
    )
    earlier_batches = []
    with pytest.raises(SourceError, match="blocking") as raised:
        earlier_batches.extend(make_source(server).pull_batches(make_pull_context()))
    assert (len(server.requests), raised.value.retry_after) == (6, 3600)
    assert [batch.content for batch in earlier_batches] == [None, None]
    *_, batch = make_source(server).pull_batches(make_pull_context(earlier_batches[-1].cursor))
    assert get_fever_values(batch).index[0] == DAYS[0]
    assert compute_scale_drift(get_fever_values(batch), truth) < 0.05


def test_too_few_searches_are_gaps_and_are_never_guessed_across(server):
    truth = make_search_interest()
    truth.loc["2026-12-01":"2026-12-03"] = 0
    serve_trends(server, truth)
    (batch,) = make_source(server).pull_batches(make_pull_context(preview=True))
    assert "2026-12-02" not in get_fever_values(batch).index
    truth.loc["2024-05-01":"2024-10-01"] = 0
    with pytest.raises(SourceError, match="too few searches"):
        list(make_source(server).pull_batches(make_pull_context()))


def test_an_empty_timeline_or_a_consent_page_is_explained(server):
    serve_trends(server, make_search_interest())
    server.add_route(
        "/api/widgetdata/multiline", ")]}',\n" + '{"default":{"timelineData":[]}}', "<html>"
    )
    for cause in ("no data", "a page instead of data"):
        with pytest.raises(SourceError, match=cause):
            list(make_source(server).pull_batches(make_pull_context(preview=True)))


@needs_shared
def test_recorded_weekly_response_is_rejected(server):
    directory = SHARED / "formats/samples/google-trends"
    server.add_route("/api/explore", (directory / "explore_reply.txt").read_bytes())
    server.add_route("/api/widgetdata/multiline", (directory / "multiline_reply.txt").read_bytes())
    with pytest.raises(SourceError, match="daily values"):
        list(make_source(server).pull_batches(make_pull_context()))
    assert "USER_TYPE_SCRAPER" in server.requests[-1].query["req"]


def test_topic_presets_fit_one_request_and_do_not_overlap(server):
    series_sets = [make_source(server, topic=name, terms=[]).get_owned_series() for name in TOPICS]
    assert len(set().union(*series_sets)) == sum(len(topic.terms) for topic in TOPICS.values())
    for invalid_settings in ({"topic": "flu"}, {"terms": []}):
        with pytest.raises(ValidationError, match="at most 5"):
            make_source(server, **invalid_settings)


@pytest.mark.parametrize(
    ("region", "restriction"),
    [("US", ("country", "US")), ("US-NC", ("region", "US-NC")), ("US-NC-517", ("dma", "517"))],
)
def test_health_trends_keeps_within_its_limit_of_points(server, region, restriction):
    truth = make_search_interest()
    truth.loc["2026-01-01"] = 0

    def handle_timelines(request):
        query = request.query
        assert request.headers["X-Goog-Api-Key"] == "key"
        assert query[f"geoRestriction.{restriction[0]}"] == restriction[1]
        window = truth.loc[
            query["time.startDate"] : query["time.endDate"], request.query_lists["terms"]
        ]
        if window.size > 2000:
            return MockResponse({"error": {"message": "Too many points"}}, 400)
        return {
            "lines": [
                {
                    "term": term,
                    "points": [{"date": f"{d:%b %d %Y}", "value": v} for d, v in c.items()],
                }
                for term, c in window.items()
            ]
        }

    server.add_route("/timelinesForHealth", handle_timelines)
    (batch,) = make_source(server, HealthTrends, key="key", region=region).pull_batches(
        make_pull_context()
    )
    expected = truth["fever"][:"2026-12-13"].drop("2026-01-01")
    assert get_fever_values(batch).to_dict() == expected.to_dict()
    assert len(server.requests) == 2
