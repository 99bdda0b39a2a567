"""Wikimedia's page view counts."""

from datetime import date, timedelta
from http import HTTPStatus
from typing import Annotated, Self
from urllib.parse import quote

import pandas as pd
from pydantic import Field, model_validator

from app.sources.errors import SourceError
from app.sources.fields import Line, Url
from app.sources.public_source import UnversionedSource
from app.sources.source import PullContext
from app.sources.topics import TOPICS, TopicName, map_entries_to_measures

MAX_ARTICLES = 30


class Wikipedia(UnversionedSource):
    """Daily views of articles by people, from everywhere that reads the language."""

    title = "Wikipedia page views"
    lag_days = 2
    revised_days = 7

    topic: TopicName = None
    articles: list[Line] = Field([], title="Your own articles", description="A title on each line.")
    language: Annotated[str, Field(pattern=r"^[a-z-]{2,12}$")] = Field(
        "en", description="The ready lists are for en."
    )
    contact: Annotated[str, Field(max_length=200, pattern=r"^[!-~]+(@|://)[!-~]+$")] = Field(
        description="Your email address. Wikimedia requires one with every request."
    )
    address: Url = "https://wikimedia.org/api/rest_v1"

    def get_measures(self) -> dict[str, str]:
        preset_articles = TOPICS[self.topic].articles if self.topic else ()
        return map_entries_to_measures(
            f"wikipedia {self.language}", [*preset_articles, *self.articles], MAX_ARTICLES
        )

    @model_validator(mode="after")
    def _validate_articles(self) -> Self:
        self.get_measures()
        return self

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        return pd.DataFrame(
            {title: self._fetch_views(context, title, start) for title in self.get_measures()}
        )

    def _fetch_views(self, context: PullContext, title: str, start: date) -> pd.Series:
        response = context.http_client.get(
            f"{self.address.rstrip('/')}/metrics/pageviews/per-article/{self.language}.wikipedia"
            f"/all-access/user/{quote(title.replace(' ', '_'), safe='')}"
            f"/daily/{start:%Y%m%d}/{context.today - timedelta(days=1):%Y%m%d}",
            headers={"User-Agent": f"Wardcast ({self.contact})"},
            accept=[HTTPStatus.NOT_FOUND],
            extract_reason=lambda body: body["detail"],
        )
        items = [] if response.status == HTTPStatus.NOT_FOUND else response.json()["items"]
        if not items and not context.cursor:
            raise SourceError(f'No views of "{title}" are on record. Check its exact title.')
        days = pd.to_datetime([item["timestamp"] for item in items], format="%Y%m%d00")
        return pd.Series([item["views"] for item in items], days, dtype=float)
