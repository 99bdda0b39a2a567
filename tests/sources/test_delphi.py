import gzip
from datetime import date

import pytest

from app.sources.errors import SourceError
from app.sources.kinds.delphi import Delphi
from tests.sources.server import MockResponse, make_http_client, make_pull_context
from tests.support.shared_data import SHARED, needs_shared

HEADER = "signal,report_time,geo_type,geo_value,fill_method,reference_time,value\n"


def pull_batches(server, cursor=None, **settings):
    options = {"signals": ["flu"], "geo_value": "NC", "since": date(2024, 1, 1)} | settings
    return list(
        Delphi(site="North", address=server.url, **options).pull_batches(make_pull_context(cursor))
    )


def list_versions(batch):
    rows = batch.observations.itertuples()
    return [(f"{row.date:%m-%d}", f"{row.known_on:%m-%d}", row.value) for row in rows]


def test_each_revision_keeps_its_day_and_other_areas_are_dropped(server):
    server.add_route(
        "/archive/",
        HEADER + "flu,2026-12-11T08:00:00,state,nc,source,2026-11-28,1.5\n"
        "flu,2026-12-04,state,nc,source,2026-11-28,1.25\n"
        "flu,2026-12-11T00:00:00Z,state,sc,source,2026-11-28,9\n"
        "flu,2026-12-11T00:00:00Z,state,nc,source,2026-12-05,\n",
    )
    (batch,) = pull_batches(server, token="key")
    assert list_versions(batch) == [("11-28", "12-04", 1.25), ("11-28", "12-11", 1.5)]
    pull_batches(server, batch.cursor)
    first, later = server.requests
    assert (first.headers["token"], later.query["report_time_query"]) == ("key", ">2026-12-10")


def test_fill_method_is_selected_once_and_reused(server):
    row = "flu,2026-12-04,hrr,311,{},2026-11-28,{}\n".format
    derived = HEADER + row("fill_zero", 1) + row("fill_ave", 2)
    server.add_route("/archive/", derived, derived, derived + row("source", 3))
    (first,) = pull_batches(server, geo_type="hrr", geo_value="311")
    (later,) = pull_batches(server, first.cursor, geo_type="hrr", geo_value="311")
    assert list_versions(first) == list_versions(later) == [("11-28", "12-04", 2)]
    methods = [request.query["fill_method"] for request in server.requests]
    assert methods == ["source", "fill_ave", "fill_ave"]


def test_signal_split_by_age_is_rejected(server):
    row = "flu,2026-12-04,state,nc,source,2026-11-28,1,{}\n".format
    server.add_route("/archive/", HEADER.replace("\n", ",age_group\n") + row("0-17") + row("18+"))
    with pytest.raises(SourceError, match="split into groups"):
        pull_batches(server)


@pytest.mark.parametrize("empty", ["", HEADER])
def test_empty_response_is_an_error_only_on_the_first_pull(server, empty):
    server.add_route("/archive/", empty)
    assert pull_batches(server, {"flu": {"reported": "2026-12-11", "fill_method": "source"}}) == []
    with pytest.raises(SourceError, match="flu: The service has no data"):
        pull_batches(server)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (MockResponse({"message": "Unknown signal"}, 400), "Unknown signal"),
        (MockResponse({"detail": [{"msg": "Field required"}]}, 422), "Field required"),
        (MockResponse("<html>Bad gateway</html>", 502), "502"),
        (MockResponse("<html>\nMaintenance\n</html>\n"), "did not answer with a table"),
        (MockResponse({"message": "Too busy"}), "did not answer with a table"),
    ],
)
def test_error_responses_raise_source_error(server, response, cause):
    server.add_route("/archive/", response)
    with pytest.raises(SourceError, match=cause):
        pull_batches(server)


def test_a_table_of_every_county_is_filtered_as_it_arrives(server):
    rows = "".join(f"flu,2026-12-04,county,{n:05},source,2026-11-28,1\n" for n in range(40_000))
    gzipped_response = MockResponse(
        gzip.compress((HEADER + rows).encode()), headers={"Content-Encoding": "gzip"}
    )
    response = make_http_client().get(
        server.add_route("/", gzipped_response), line_filter=b"37119", max_bytes=1000
    )
    assert response.body.decode() == HEADER + "flu,2026-12-04,county,37119,source,2026-11-28,1\n"


@needs_shared
@pytest.mark.parametrize("name", ["v5_archive.csv", "v5_snapshot.csv"])
def test_recorded_responses_are_parsed(server, name):
    server.add_route("/archive/", (SHARED / "formats/samples/delphi" / name).read_bytes())
    (batch,) = pull_batches(server, geo_type="nation", geo_value="us")
    assert max(list_versions(batch)) == ("12-21", "12-27", pytest.approx(3.09))
