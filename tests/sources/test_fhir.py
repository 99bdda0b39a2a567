"""The FHIR source against a local server that behaves as the Bulk Data and SMART guides say."""

import time
from functools import cache

import pytest
from joserfc import jwk, jwt

from app.sources.errors import SourceError
from app.sources.kinds.fhir import Fhir
from tests.sources.files.samples import (
    make_encounter,
    make_location,
    make_location_entry,
    to_ndjson,
    to_tuples,
)
from tests.sources.server import MockResponse, make_pull_context

EXPORT = "/fhir/Group/beds/$export"
TIME = "2026-12-02T05:00:00+01:00"


@cache
def get_signing_key(kind="EC"):
    return jwk.generate_key(kind, 2048 if kind == "RSA" else "P-384")


def make_source(server, kind="EC", lifetime=300, **settings):
    def grant_token(request):
        signed = jwt.decode(
            request.form["client_assertion"], get_signing_key(kind), ["RS384", "ES384"]
        )
        claims = signed.claims
        is_valid = (claims["iss"], claims["sub"], claims["aud"]) == ("app", "app", token_url)
        is_valid &= signed.header["kid"] == "k1" and 0 < claims["exp"] - time.time() <= 300
        if not is_valid or claims["jti"] in used_token_ids:
            return MockResponse({"error": "invalid_client"}, 400)
        used_token_ids.append(claims["jti"])
        return {"access_token": f"token{len(used_token_ids)}", "expires_in": lifetime}

    used_token_ids = []
    token_url = server.add_route("/token", grant_token)
    server.add_route("/fhir/.well-known/smart-configuration", {"token_endpoint": token_url})
    server.add_route(
        EXPORT, MockResponse(status=202, headers={"Content-Location": f"{server.url}/job"})
    )
    defaults = {"site": "North", "address": f"{server.url}/fhir/", "group": "beds", "key_id": "k1"}
    defaults |= {
        "client_id": "app",
        "private_key": get_signing_key(kind).as_pem(private=True).decode(),
    }
    return Fhir(**defaults | settings)


def make_manifest(*urls, token=True, **extra_fields):
    output = [{"type": "Encounter", "url": url} for url in urls]
    return {"transactionTime": TIME, "requiresAccessToken": token, "output": output} | extra_fields


def find_requests(server, path, method="GET"):
    return [
        request for request in server.requests if (request.path, request.method) == (path, method)
    ]


@pytest.mark.parametrize("kind", ["EC", "RSA"])
def test_an_export_is_started_awaited_read_and_deleted(server, kind):
    fhir = make_source(server, kind, lifetime=1)
    files = [server.add_route(f"/files/{id}", to_ndjson(make_encounter(id))) for id in ("a", "b")]
    busy = MockResponse({"issue": [{"code": "transient"}]}, 500)
    pending_responses = [
        MockResponse(status=status, headers={"Retry-After": "7"}) for status in (202, 429)
    ]
    server.add_route("/job", *pending_responses, busy, make_manifest(*files))
    pauses = []
    started, done = fhir.pull_batches(make_pull_context(delays=pauses))

    assert started.cursor == {"since": None, "job": f"{server.url}/job"}
    assert done.cursor == {"since": TIME}
    assert to_tuples(done.content.records.stays, "stay", "site") == [("a", "North"), ("b", "North")]
    assert pauses == [7, 7, 30]
    (kick_off,) = find_requests(server, EXPORT)
    assert kick_off.query == {"_type": "Encounter,Location"}
    assert kick_off.headers["Prefer"] == "respond-async"
    tokens = [request.headers["Authorization"] for request in find_requests(server, "/job")]
    assert len(set(tokens)) == 4
    assert find_requests(server, "/job", "DELETE")


def test_a_later_pull_takes_changes_and_deletions_and_looks_up_unchanged_wards(server):
    fhir = make_source(server)
    deletion_bundle = {
        "resourceType": "Bundle",
        "entry": [{"request": {"method": "DELETE", "url": "Encounter/b"}}],
    }
    changed = server.add_route(
        "/changed", to_ndjson(make_encounter("a", location=[make_location_entry("bed")]))
    )
    server.add_route(
        "/job",
        make_manifest(
            changed, deleted=[{"url": server.add_route("/gone", to_ndjson(deletion_bundle))}]
        ),
    )
    server.add_route("/fhir/Location/bed", make_location("bed", "Bed 1", "bd", "ward"))
    server.add_route("/fhir/Location/ward", make_location("ward", "Ward 4", "wa"))
    records = list(fhir.pull_batches(make_pull_context({"since": TIME})))[-1].content.records
    assert find_requests(server, EXPORT)[0].query["_since"] == TIME
    assert to_tuples(records.stays, "stay", "unit") == [("a", "Ward 4")]
    assert list(records.cancelled["stay"]) == ["b"]
    assert len(find_requests(server, "/token", "POST")) == 1


def test_unfinished_export_is_resumed_by_the_next_pull(server):
    fhir = make_source(server)
    server.add_route(
        "/job", MockResponse(status=202, headers={"Retry-After": "18000"}), make_manifest()
    )
    batch_iterator = fhir.pull_batches(make_pull_context())
    cursor = next(batch_iterator).cursor
    with pytest.raises(SourceError) as raised:
        next(batch_iterator)
    assert raised.value.retry_after == 18000
    assert list(fhir.pull_batches(make_pull_context(cursor)))[-1].cursor == {"since": TIME}
    assert len(find_requests(server, EXPORT)) == 1


@pytest.mark.parametrize("fault", ["expired", "failed", "partial", "no manifest", "file gone"])
def test_failed_export_loads_nothing_and_the_next_pull_restarts(server, fault):
    fhir = make_source(server)
    outcome = {"issue": [{"severity": "error", "code": "exception", "diagnostics": "Jane Doe"}]}
    responses = {
        "expired": MockResponse(status=404),
        "failed": MockResponse(outcome, 500),
        "partial": make_manifest(error=[{"url": server.add_route("/errors", to_ndjson(outcome))}]),
        "no manifest": {"output": 7},
        "file gone": make_manifest(f"{server.url}/nowhere"),
    }
    server.add_route("/job", responses[fault])
    batches = []
    with pytest.raises(SourceError) as failure:
        batches.extend(fhir.pull_batches(make_pull_context({"since": "2026-12-01T00:00:00Z"})))
    assert [batch.content for batch in batches] == [None, None]
    assert batches[-1].cursor == {"since": "2026-12-01T00:00:00Z"}
    assert "Doe" not in str(failure.value)


@pytest.mark.parametrize("needs_token", [True, False])
def test_the_token_goes_only_where_it_is_needed_and_never_to_another_host(
    server, other_server, needs_token
):
    fhir = make_source(server)
    files = [
        host.add_route("/file", to_ndjson(make_encounter())) for host in (server, other_server)
    ]
    server.add_route("/job", make_manifest(*files, token=needs_token))
    list(fhir.pull_batches(make_pull_context()))
    assert ("Authorization" in find_requests(server, "/file")[0].headers) == needs_token
    assert "Authorization" not in other_server.requests[0].headers


def test_testing_a_source_signs_in_without_using_up_an_export(server):
    (batch,) = make_source(server, patient_records=True).pull_batches(
        make_pull_context(preview=True)
    )
    assert "Signed in" in batch.content.notes[0]
    assert (
        "system/Observation.rs" in find_requests(server, "/token", "POST")[0].form["scope"].split()
    )
    assert not find_requests(server, EXPORT)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"client_id": "other"}, "invalid_client"), ({"private_key": "hunter2"}, "RSA or P-384")],
)
def test_rejected_sign_in_reports_the_cause(server, settings, message):
    with pytest.raises(SourceError, match=message):
        list(make_source(server, **settings).pull_batches(make_pull_context(preview=True)))
