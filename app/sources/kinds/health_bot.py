"""Azure Health Bot, through the Application Insights that its telemetry goes to."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

import pandas as pd
from pydantic import Field

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.sources.errors import SourceError
from app.sources.fields import Cohort, Secret, SiteName, Url
from app.sources.http.policy import Credentials
from app.sources.public_source import build_measure_name, to_observations
from app.sources.source import PullContext, Source, SourceBatch, SourceBatches

# Inside the default retention of 90 days, so that expired events never read as zero.
HISTORY = timedelta(days=88)
REVISION_WINDOW = timedelta(days=3)
MAX_OUTCOMES = 30
MAX_OUTCOME_LENGTH = 60

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_. -]{0,99}$")]


class HealthBot(Source):
    """Daily counts of a symptom checker's outcomes. Azure counts them; no conversation is read."""

    title = "Azure Health Bot"

    site: SiteName
    cohort: Cohort = ALL_PATIENTS
    app_id: Identifier = Field(title="Application ID", description="Not the instrumentation key.")
    tenant: Identifier = Field(title="Entra tenant ID")
    client_id: Identifier = Field(title="Client ID", description="An app with the Reader role.")
    client_secret: Secret
    event: Identifier = Field("ScenarioOutcome", title="Event name")
    outcome_key: Identifier = Field(
        description="The key in customDimensions that names the outcome."
    )
    address: Url = "https://api.applicationinsights.io"
    sign_in_address: Url = Field("https://login.microsoftonline.com", title="Sign-in address")

    def pull_batches(self, context: PullContext) -> SourceBatches:
        start = context.today - HISTORY
        if context.cursor:
            start = max(start, date.fromisoformat(context.cursor["through"]) - REVISION_WINDOW)
        counts = self._fetch_counts(context, start)
        if counts.empty:
            return
        measures = sorted({*counts["measure"], *context.cursor.get("measures", [])})
        if len(measures) > MAX_OUTCOMES or max(map(len, measures)) > MAX_OUTCOME_LENGTH:
            raise SourceError("That key seems to hold free text, not an outcome. Nothing was kept.")
        # Quiet days are zero only between events: after the last, the telemetry may be down.
        days = pd.date_range(counts["day"].min(), counts["day"].max())
        table = counts.pivot_table("n", "day", "measure", "sum")
        table = table.reindex(index=days, columns=measures).fillna(0)
        table["bot_total"] = table.sum(axis=1)
        keys = {measure: SeriesKey(self.site, self.cohort, measure) for measure in table}
        cursor = {"through": f"{days[-1]:%F}", "measures": measures}
        yield SourceBatch(to_observations(table, keys), cursor)

    def _fetch_counts(self, context: PullContext, start: date) -> pd.DataFrame:
        """Events by local day and outcome, for whole days only."""
        first, end = (
            f"{datetime.combine(day, time(), context.now.tzinfo).astimezone(UTC):%FT%TZ}"
            for day in (start, context.today)
        )
        # Quarter hours add up to local days in every time zone. itemCount allows for sampling.
        query = (
            f'customEvents | where name == "{self.event}"'
            f" and timestamp >= datetime({first}) and timestamp < datetime({end})"
            " | summarize n=sum(itemCount) by moment=bin(timestamp, 15m),"
            f' outcome=tostring(customDimensions["{self.outcome_key}"])'
        )
        result = context.http_client.post(
            f"{self.address.rstrip('/')}/v1/apps/{self.app_id}/query",
            json={"query": query, "timespan": f"{first}/{end}"},
            credentials=Credentials(
                self.address, {"Authorization": f"Bearer {self._fetch_token(context)}"}
            ),
            extract_reason=lambda body: body["error"]["message"],
        ).json()
        if "error" in result:
            raise SourceError("Application Insights sent only part of the counts.")
        table = result["tables"][0]
        rows = pd.DataFrame(table["rows"], columns=[column["name"] for column in table["columns"]])
        timestamps = pd.to_datetime(rows["moment"], format="ISO8601", utc=True)
        return pd.DataFrame(
            {
                "day": timestamps.dt.tz_convert(context.now.tzinfo)
                .dt.tz_localize(None)
                .dt.normalize(),
                "measure": [
                    build_measure_name("bot outcome", outcome or "none")
                    for outcome in rows["outcome"].fillna("")
                ],
                "n": rows["n"].astype(float),
            }
        )

    def _fetch_token(self, context: PullContext) -> str:
        response = context.http_client.post(
            f"{self.sign_in_address.rstrip('/')}/{self.tenant}/oauth2/token",
            data={
                "grant_type": "client_credentials",
                "client_id": self.client_id,
                "client_secret": self.client_secret.get_secret_value(),
                "resource": self.address.rstrip("/"),
            },
            extract_reason=lambda body: f"Sign-in failed: {body['error']}.",
        )
        return response.json()["access_token"]
