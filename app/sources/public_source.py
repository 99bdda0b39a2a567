"""What the sources of public signals share: where their rows go, and which days to ask for."""

from abc import abstractmethod
from datetime import date, timedelta
from typing import ClassVar

import pandas as pd

from app.core.series_key import ALL_PATIENTS, OBSERVATION_COLUMNS, SeriesKey
from app.sources.errors import SourceError
from app.sources.fields import Cohort, FirstDay, SiteName
from app.sources.files.synonyms import to_slug
from app.sources.source import PullContext, Source, SourceBatch, SourceBatches

PREVIEW_WINDOW = timedelta(days=90)


def build_measure_name(*words: str) -> str:
    return to_slug(" ".join(words))


def to_observations(table: pd.DataFrame, keys: dict[str, SeriesKey]) -> pd.DataFrame:
    """Rows from a table indexed by day, with each column's series named in `keys`."""
    columns = [
        pd.DataFrame(
            {**key._asdict(), "date": pd.to_datetime(table.index), "known_on": pd.NaT}
        ).assign(value=table[column].to_numpy(float))
        for column, key in keys.items()
        if column in table
    ]
    if not columns:
        return pd.DataFrame(columns=OBSERVATION_COLUMNS)
    return pd.concat(columns, ignore_index=True).dropna(subset="value")[list(OBSERVATION_COLUMNS)]


class PublicSource(Source):
    from_internet = True

    site: SiteName
    cohort: Cohort = ALL_PATIENTS
    since: FirstDay

    @abstractmethod
    def get_measures(self) -> dict[str, str]:
        """Our measure for each of the service's names."""

    def get_series_keys(self) -> dict[str, SeriesKey]:
        measures = self.get_measures().items()
        return {name: SeriesKey(self.site, self.cohort, measure) for name, measure in measures}

    def get_owned_series(self) -> set[SeriesKey]:
        return set(self.get_series_keys().values())

    def get_first_day(self, context: PullContext) -> date:
        if self.since >= context.today:
            raise SourceError("The history must start before today.")
        return max(self.since, context.today - PREVIEW_WINDOW) if context.preview else self.since


class UnversionedSource(PublicSource):
    """A service that keeps no past versions: the last `revised_days` are fetched again."""

    lag_days: ClassVar[int]
    revised_days: ClassVar[int]

    @abstractmethod
    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        """A table indexed by day, with a column for each of the service's names."""

    def pull_batches(self, context: PullContext) -> SourceBatches:
        start = self.get_first_day(context)
        if context.cursor:
            through = date.fromisoformat(context.cursor["through"])
            start = max(start, through - timedelta(days=self.revised_days))
        rows = to_observations(self.fetch_table(context, start), self.get_series_keys())
        rows = rows[rows["date"].between(pd.Timestamp(start), pd.Timestamp(context.today))]
        if not rows.empty:
            cursor = {"through": rows["date"].max().date().isoformat()}
            yield SourceBatch(rows, cursor, lag_days=self.lag_days, replaces=not context.cursor)
        elif not context.cursor:
            raise build_no_data_error()


def build_no_data_error() -> SourceError:
    return SourceError("The service has no data for these settings. Try a wider area.")
