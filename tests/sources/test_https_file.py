import io

import pandas as pd
import pytest
from pydantic import ValidationError

from app.core.errors import InputError
from app.sources.kinds.https_file import HttpsFile
from tests.sources.server import MockResponse, make_pull_context

COUNTS = "date,census\n2026-12-01,41\n"


def test_an_unchanged_file_is_not_loaded_again(server):
    def respond_with_etag(request):
        unchanged = request.headers["If-None-Match"] == '"1"'
        return (
            MockResponse(status=304) if unchanged else MockResponse(COUNTS, headers={"ETag": '"1"'})
        )

    source = HttpsFile(
        address=server.add_route("/a.csv", respond_with_etag, respond_with_etag, COUNTS)
    )
    (first,) = source.pull_batches(make_pull_context())
    assert first.observations["value"].tolist() == [41]
    assert list(source.pull_batches(make_pull_context(first.cursor))) == []
    (untagged,) = source.pull_batches(make_pull_context(first.cursor))
    assert untagged.content is None


def test_signed_link_sends_no_secrets_across_origins(server, other_server):
    workbook = io.BytesIO()
    pd.read_csv(io.StringIO(COUNTS)).to_excel(workbook, index=False)
    blob_url = other_server.add_route("/blob", workbook.getvalue()) + "?sig=a%2Bb"
    address = server.add_route("/download", MockResponse("", 302, {"Location": blob_url}))
    source = HttpsFile(address=address, query_string="?sig=a%2Bb", authorization="Bearer t")
    (batch,) = source.pull_batches(make_pull_context())
    assert batch.observations["value"].tolist() == [41]
    assert server.requests[0].query == {"sig": "a+b"}
    assert (other_server.requests[0].query, other_server.requests[0].headers["Authorization"]) == (
        {},
        None,
    )


def test_a_sign_in_page_is_not_data(server):
    with pytest.raises(InputError):
        list(
            HttpsFile(address=server.add_route("/a.csv", "<html>Sign in</html>")).pull_batches(
                make_pull_context()
            )
        )


@pytest.mark.parametrize(
    "address",
    ["http://files.example/a", "file:///a", "https://me:pw@files.example", "https://a.example?k=1"],
)
def test_url_that_would_expose_data_or_secrets_is_rejected(address):
    with pytest.raises(ValidationError):
        HttpsFile(address=address)
