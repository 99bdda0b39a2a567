"""Google's Health Trends API, whose values keep one scale across requests."""

from datetime import date, timedelta

import pandas as pd
from pydantic import Field

from app.sources.fields import Secret, Url
from app.sources.http.policy import Credentials
from app.sources.public_source import UnversionedSource
from app.sources.searches import SearchSource
from app.sources.source import PullContext

POINTS_PER_REQUEST = 2000
SECONDS_BETWEEN_REQUESTS = 0.5
REGION_KINDS = ("country", "region", "dma")


class HealthTrends(SearchSource, UnversionedSource):
    """Daily search rates, for those whom Google has given a key."""

    title = "Google Health Trends"
    prefix = "searches"
    max_terms = 30
    lag_days = 3
    revised_days = 7

    key: Secret = Field(title="API key")
    address: Url = "https://www.googleapis.com/trends/v1beta"

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        last = context.today - timedelta(days=self.lag_days)
        span = timedelta(days=POINTS_PER_REQUEST // len(self.get_measures()))
        values: dict[str, dict[pd.Timestamp, float]] = {}
        while start <= last:
            for line in self._fetch_timelines(
                context, start, min(start + span - timedelta(days=1), last)
            ):
                days = pd.to_datetime(
                    [point["date"] for point in line["points"]], format="%b %d %Y"
                )
                rates = [point["value"] for point in line["points"]]
                values.setdefault(line["term"], {}).update(zip(days, rates, strict=True))
            start += span
            context.http_client.wait(SECONDS_BETWEEN_REQUESTS)
        table = pd.DataFrame(values, dtype=float)
        # Zero stands for too few searches to report.
        return table.where(table > 0)

    def _fetch_timelines(self, context: PullContext, first: date, last: date) -> list[dict]:
        parts = self.region.split("-")
        kind = REGION_KINDS[len(parts) - 1]
        response = context.http_client.get(
            f"{self.address.rstrip('/')}/timelinesForHealth",
            params={
                "terms": list(self.get_measures()),
                "time.startDate": str(first),
                "time.endDate": str(last),
                "timelineResolution": "day",
                f"geoRestriction.{kind}": parts[-1] if kind == "dma" else self.region,
            },
            credentials=Credentials(self.address, {"X-Goog-Api-Key": self.key.get_secret_value()}),
            extract_reason=lambda body: body["error"]["message"],
        )
        return [line for line in response.json().get("lines", []) if line.get("points")]
