"""Reads tables from data.cdc.gov."""

from collections.abc import Sequence
from datetime import date
from http import HTTPStatus
from operator import itemgetter

import pandas as pd
from pydantic import Field

from app.sources.errors import SourceError
from app.sources.fields import Secret, Url
from app.sources.http.client import HttpClient
from app.sources.http.policy import Credentials
from app.sources.public_source import UnversionedSource
from app.sources.states import State

PAGE_ROWS = 50_000
MAX_ROWS = 1_000_000
POLL_SECONDS = 5


class CdcSource(UnversionedSource):
    state: State
    app_token: Secret | None = Field(None, description="Optional; lifts the limit on requests.")
    address: Url = "https://data.cdc.gov"

    def fetch_rows(
        self,
        http_client: HttpClient,
        table: str,
        where: str,
        day_column: str,
        start: date,
        columns: Sequence[str],
    ) -> pd.DataFrame:
        """The matching rows as text, indexed by day. The service leaves empty cells out."""
        token = {"X-App-Token": self.app_token.get_secret_value()} if self.app_token else {}
        query = {
            "$select": ",".join([day_column, *columns]),
            "$where": f"{where} AND {day_column}>='{start}'",
            "$order": ":id",
            "$limit": PAGE_ROWS,
        }
        records: list[dict[str, str]] = []
        while len(records) < MAX_ROWS:
            response = http_client.get(
                f"{self.address.rstrip('/')}/resource/{table}.json",
                params=query | {"$offset": len(records)},
                credentials=Credentials(self.address, token),
                extract_reason=itemgetter("message"),
            )
            if response.status == HTTPStatus.ACCEPTED:
                http_client.wait(response.retry_after or POLL_SECONDS)
                continue
            page = response.json()
            if not isinstance(page, list):
                raise SourceError(f"CDC did not answer with rows of table {table}.")
            records += page
            if len(page) < PAGE_ROWS:
                rows = pd.DataFrame(records, columns=[day_column, *columns], dtype=str)
                return rows.set_index(pd.to_datetime(rows.pop(day_column), format="ISO8601"))
        raise SourceError(f"Over {MAX_ROWS:,} rows match. Start the history later.")
