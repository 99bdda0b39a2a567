"""The source interface: its settings, and `pull_batches`, which yields new data."""

from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from pydantic import BaseModel, ConfigDict

from app.core.series_key import OBSERVATION_COLUMNS, SeriesKey
from app.sources.files import ColumnMapping, ParsedFile
from app.sources.http.client import HttpClient

type Cursor = dict[str, Any]
"""A source's JSON record of its progress. It is stored unencrypted."""


@dataclass(frozen=True)
class PullContext:
    """The inputs of one pull from a source."""

    http_client: HttpClient
    now: datetime
    """In the time zone of the source's site."""
    cursor: Cursor = field(default_factory=dict)
    """Empty on the first pull, and after a change to anything but credentials."""
    preview: bool = False
    """Only the first batch is read, to show to an admin, and nothing is stored."""
    data_dir: Path = Path()

    @property
    def today(self) -> date:
        return self.now.date()


@dataclass(frozen=True)
class SourceBatch:
    """Data that is stored atomically with its cursor."""

    content: pd.DataFrame | ParsedFile | list[ParsedFile] | None
    """Observations, or what files hold. None only moves the cursor."""
    cursor: Cursor | None = None
    label: str = ""
    lag_days: int = 0
    """How long after its date a value is published. Dates the first load of a series."""
    replaces: bool = False
    """Days that these series had before, and that are missing here, are withdrawn."""

    @property
    def parsed_files(self) -> list[ParsedFile]:
        if isinstance(self.content, pd.DataFrame):
            return [ParsedFile("observations", ColumnMapping(), [], self.content)]
        return [self.content] if isinstance(self.content, ParsedFile) else self.content or []

    @property
    def observations(self) -> pd.DataFrame:
        tables = [
            parsed_file.observations
            for parsed_file in self.parsed_files
            if len(parsed_file.observations)
        ]
        empty_table = pd.DataFrame(columns=OBSERVATION_COLUMNS).astype({"date": "datetime64[s]"})
        return pd.concat(tables or [empty_table], ignore_index=True)

    @property
    def last_day(self) -> date | None:
        """The newest day of its counts, signals or stays."""
        timestamps = []
        for parsed_file in self.parsed_files:
            timestamps.append(parsed_file.observations["date"].max())
            timestamps.append(parsed_file.readings["date"].max())
            if records := parsed_file.records:
                timestamps += [records.stays["start"].max(), records.movements["time"].max()]
        return max(
            (timestamp.date() for timestamp in timestamps if pd.notna(timestamp)), default=None
        )


type SourceBatches = Generator[SourceBatch]
"""When a batch is rejected, the InputError is raised at its `yield`."""


class Source(BaseModel):
    """The fields are the settings, and the admin's form is drawn from them.

    The docstring of a subclass is shown above that form.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
    )

    title: ClassVar[str]
    from_internet: ClassVar[bool] = False
    watched: ClassVar[bool] = False
    """Pulled at every scheduler tick, rather than once a day."""
    time_limit_seconds: ClassVar[float] = 600

    def get_pull_interval(self) -> timedelta | None:
        """None for a source that is pulled only before the nightly run."""
        return None

    def get_owned_series(self) -> set[SeriesKey]:
        """The series that no other source may write, since the two would undo each other."""
        return set()

    @abstractmethod
    def pull_batches(self, context: PullContext) -> SourceBatches:
        """Yield what is new or may have been revised since `context.cursor`."""
