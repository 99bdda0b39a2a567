"""A query against the hospital's warehouse."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from app.sources.fields import FirstDay, Hourly, LongText, PullMinutes, Secret
from app.sources.files import read_table
from app.sources.source import PullContext, SourceBatch, SourceBatches
from app.sources.tabular_source import TabularSource
from app.sources.warehouse import run_query, validate_query


class Sql(TabularSource):
    """A read-only query whose columns are those of a file of counts, capacity or stays."""

    title = "SQL query"

    url: Secret = Field(
        title="Database URL",
        description="Such as postgresql://reader:password@warehouse/clinical. "
        "Use an account that can only read.",
    )
    query: Annotated[LongText, AfterValidator(validate_query)] = Field(
        description="It may use :since, the first day wanted, and :today."
    )
    since: FirstDay
    revised_days: int = Field(
        28, ge=1, le=3650, title="Days to ask for again", description="To catch late corrections."
    )
    hourly: Hourly = False
    pull_minutes: PullMinutes = None

    def get_pull_interval(self) -> timedelta | None:
        return timedelta(minutes=self.pull_minutes or 60 * self.hourly) or None

    def pull_batches(self, context: PullContext) -> SourceBatches:
        since = self.since
        if context.cursor:
            through = date.fromisoformat(context.cursor["through"])
            since = max(since, through - timedelta(days=self.revised_days))
        days = {"since": since, "today": context.today}
        rows = run_query(self.url.get_secret_value(), self.query, days, context.http_client)
        if not rows.empty:
            mapping = self.build_column_mapping(is_scheduled=not context.preview)
            batch = SourceBatch(read_table(rows, "The query's result", mapping))
            # By the data and not the clock, so that a warehouse that stalls leaves no gap.
            through = min(batch.last_day or context.today, context.today)
            yield replace(batch, cursor={"through": str(through)})
