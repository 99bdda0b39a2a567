"""A file that is published at a fixed URL."""

import hashlib
from datetime import timedelta
from http import HTTPStatus
from pathlib import PurePosixPath

import httpx
from pydantic import Field

from app.sources.fields import Hourly, PullMinutes, Secret, Url, reveal_secrets
from app.sources.files import MAX_FILE_BYTES, read_file
from app.sources.http.policy import Credentials
from app.sources.source import PullContext, SourceBatch, SourceBatches
from app.sources.tabular_source import TabularSource

CONDITIONAL_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


class HttpsFile(TabularSource):
    """A CSV or Excel file at an HTTPS address, loaded whenever it has changed."""

    title = "File at a web address"

    address: Url
    query_string: Secret | None = Field(
        None, description="The part of the address after any ?, which often holds a signature."
    )
    authorization: Secret | None = Field(
        None, title="Authorization header", description="Such as Bearer abc123."
    )
    hourly: Hourly = False
    pull_minutes: PullMinutes = None

    def get_pull_interval(self) -> timedelta | None:
        return timedelta(minutes=self.pull_minutes or 60 * self.hourly) or None

    def pull_batches(self, context: PullContext) -> SourceBatches:
        query = self.query_string.get_secret_value().lstrip("?") if self.query_string else ""
        credentials = Credentials(
            self.address, reveal_secrets(Authorization=self.authorization), httpx.QueryParams(query)
        )
        response = context.http_client.get(
            self.address,
            headers=context.cursor.get("conditions"),
            credentials=credentials,
            accept=[HTTPStatus.NOT_MODIFIED],
            max_bytes=MAX_FILE_BYTES,
        )
        if response.status == HTTPStatus.NOT_MODIFIED:
            return
        digest = hashlib.sha256(response.body).hexdigest()
        conditions = {
            condition: response.headers[header]
            for header, condition in CONDITIONAL_HEADERS.items()
            if header in response.headers
        }
        name = PurePosixPath(httpx.URL(self.address).path).name or "The file"
        changed = digest != context.cursor.get("digest")
        mapping = self.build_column_mapping(is_scheduled=not context.preview)
        parsed_file = read_file(response.body, name, mapping) if changed else None
        yield SourceBatch(parsed_file, {"digest": digest, "conditions": conditions}, name)
