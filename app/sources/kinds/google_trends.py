"""The endpoints behind the Google Trends site, which scale every response to its own peak."""

import json
from datetime import date, timedelta
from http import HTTPStatus
from typing import Any

import numpy as np
import pandas as pd

from app.sources.errors import SourceError
from app.sources.fields import Url
from app.sources.public_source import build_no_data_error, to_observations
from app.sources.searches import SearchSource
from app.sources.source import Cursor, PullContext, SourceBatch, SourceBatches
from app.sources.stitching import append_rescaled

# Responses are daily for windows of 8 to 269 days.
MIN_WINDOW, MAX_WINDOW = timedelta(days=14), timedelta(days=268)
OVERLAP = timedelta(days=90)
LAG_DAYS = 2
SECONDS_BETWEEN_WINDOWS = 3
BLOCKED_SECONDS = 3600


class GoogleTrends(SearchSource):
    """Daily search interest in up to five terms.

    Google offers this site to people, not programs: it may block or change it at any time.
    """

    title = "Google Trends"
    prefix = "trends"
    max_terms = 5

    address: Url = "https://trends.google.com/trends"

    def pull_batches(self, context: PullContext) -> SourceBatches:
        """The cursor holds the stitched days: all until first delivered, then the newest."""
        stitched = pd.DataFrame(context.cursor.get("held", {}), dtype=float).sort_index()
        stitched.index = pd.to_datetime(stitched.index)
        delivered = context.cursor.get("delivered")
        start = min(self.get_first_day(context), context.today - MIN_WINDOW)
        if context.cursor:
            start = date.fromisoformat(context.cursor["through"]) - OVERLAP
        # Only for its cookie; the page itself may be missing.
        self._fetch_body(context, "/explore", {}, HTTPStatus.NOT_FOUND)
        while True:
            end = min(start + MAX_WINDOW, context.today)
            stitched = append_rescaled(stitched, self._fetch_window(context, start, end)).round(4)
            if end == context.today:
                break
            # A long history may be blocked part-way, and then resumes from here.
            yield SourceBatch(None, _build_cursor(stitched, end, delivered))
            start = end - OVERLAP
            context.http_client.wait(SECONDS_BETWEEN_WINDOWS)
        if stitched.empty:
            raise build_no_data_error()
        new_rows = stitched[stitched.index > delivered] if delivered else stitched
        yield SourceBatch(
            to_observations(new_rows, self.get_series_keys()),
            _build_cursor(stitched.tail(MAX_WINDOW.days), end, f"{stitched.index.max():%F}"),
            lag_days=LAG_DAYS,
            replaces=not delivered,
        )

    def _fetch_window(self, context: PullContext, start: date, end: date) -> pd.DataFrame:
        terms = list(self.get_measures())
        items = [{"keyword": term, "geo": self.region, "time": f"{start} {end}"} for term in terms]
        payload = {"comparisonItem": items, "category": 0, "property": ""}
        widgets = self._fetch_json(context, "/api/explore", payload)["widgets"]
        widget = {item["id"]: item for item in widgets}["TIMESERIES"]
        timeline = self._fetch_json(
            context, "/api/widgetdata/multiline", widget["request"], token=widget["token"]
        )
        points = [
            point for point in timeline["default"]["timelineData"] if not point.get("isPartial")
        ]
        days = pd.to_datetime([int(point["time"]) for point in points], unit="s")
        if (np.diff(days) != np.timedelta64(1, "D")).any():
            raise SourceError("Google Trends did not answer with daily values.")
        # A zero is under one where there is data, and otherwise too few searches to tell.
        values = [
            np.where(point["hasData"], np.maximum(point["value"], 0.5), np.nan) for point in points
        ]
        return pd.DataFrame(values, days, terms, dtype=float).dropna(how="all")

    def _fetch_json(self, context: PullContext, path: str, payload: object, **query: str) -> Any:
        body = self._fetch_body(
            context, path, {"hl": "en-US", "tz": 0, "req": json.dumps(payload), **query}
        )
        try:
            return json.loads(body[body.index(b"{") :])
        except ValueError:
            raise SourceError("Google Trends answered with a page instead of data.") from None

    def _fetch_body(
        self, context: PullContext, path: str, query: dict[str, Any], *accept: int
    ) -> bytes:
        blocked = HTTPStatus.TOO_MANY_REQUESTS
        response = context.http_client.get(
            self.address.rstrip("/") + path, params=query, accept=(blocked, *accept)
        )
        if response.status == blocked:
            # Retrying only lengthens the block.
            retry_after = response.retry_after or BLOCKED_SECONDS
            raise SourceError("Google Trends is blocking this network for now.", retry_after)
        return response.body


def _build_cursor(stitched: pd.DataFrame, through: date, delivered: str | None) -> Cursor:
    values = {
        term: {f"{day:%F}": value for day, value in column.dropna().items()}
        for term, column in stitched.items()
    }
    return {"held": values, "through": str(through), "delivered": delivered}
