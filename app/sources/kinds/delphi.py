"""Delphi Epidata V5, read from its archive so that each revision keeps the day it appeared."""

from datetime import date, timedelta
from io import BytesIO
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field

from app.core.series_key import OBSERVATION_COLUMNS
from app.sources.errors import SourceError
from app.sources.fields import Secret, Url, reveal_secrets
from app.sources.http.policy import Credentials
from app.sources.public_source import PublicSource, build_no_data_error
from app.sources.source import PullContext, SourceBatch, SourceBatches

REQUIRED_COLUMNS = ["report_time", "geo_value", "fill_method", "reference_time", "value"]
# A derived geography comes once for each way of filling gaps. We keep the first that there is.
# Delphi's documentation spells them in two ways, and the default hides all but `source`.
FILL_METHODS = ("source", "fill_ave", "ave", "fill_zero", "zero")

Code = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,80}$")]


class Delphi(PublicSource):
    """Surveillance and claims signals with every past version, which keeps backtests honest."""

    title = "Delphi Epidata"

    dataset: Code = Field(
        "nssp",
        title="Delphi source",
        description="nssp, nhsn, claims_outpatient or claims_inpatient.",
    )
    signals: list[Code] = Field(
        ["pct_ed_visits_covid", "pct_ed_visits_influenza", "pct_ed_visits_rsv"],
        min_length=1,
        max_length=10,
        description="One on each line.",
    )
    geo_type: Literal["state", "county", "hrr", "msa", "hsa_nci", "hhs", "nation"] = Field(
        "state", title="Kind of area"
    )
    geo_value: Code = Field(title="Area", description="Such as nc, or 37119 for a county.")
    token: Secret | None = Field(
        None, title="API key", description="Free. Without one, five signals a minute."
    )
    address: Url = "https://delphi.cmu.edu/epidata/v5"

    def get_measures(self) -> dict[str, str]:
        return {signal: f"{self.geo_type}_{signal.lower()}" for signal in self.signals}

    def pull_batches(self, context: PullContext) -> SourceBatches:
        cursor = dict(context.cursor)
        first_day, tables = self.get_first_day(context), []
        for signal, key in self.get_series_keys().items():
            signal_cursor = cursor.get(signal, {})
            reported = date.fromisoformat(signal_cursor["reported"]) if signal_cursor else first_day
            for method in [signal_cursor["fill_method"]] if signal_cursor else FILL_METHODS:
                rows = self._fetch_versions(context, signal, reported, method)
                rows = rows[rows["date"] >= pd.Timestamp(first_day)]
                if len(rows):
                    break
            else:
                if not signal_cursor:
                    raise SourceError(f"{signal}: {build_no_data_error()}")
                continue
            if rows.duplicated(["date", "report_time"]).any():
                raise SourceError(f"{signal} is split into groups, which cannot be read as one.")
            tables.append(rows.assign(**key._asdict())[list(OBSERVATION_COLUMNS)])
            cursor[signal] = {"reported": f"{rows['known_on'].max():%F}", "fill_method": method}
        if tables:
            yield SourceBatch(pd.concat(tables, ignore_index=True), cursor)

    def _fetch_versions(
        self, context: PullContext, signal: str, reported_from: date, fill_method: str
    ) -> pd.DataFrame:
        area = self.geo_value.lower()
        response = context.http_client.get(
            f"{self.address.rstrip('/')}/archive/",
            params={
                "source": self.dataset,
                "signal": signal,
                "geo_type": self.geo_type,
                "geo_value": area,
                "report_time_query": f">{reported_from - timedelta(days=1)}",
                "fill_method": fill_method,
                "format": "csv",
            },
            credentials=Credentials(self.address, reveal_secrets(token=self.token)),
            extract_reason=lambda body: body.get("message") or body.get("detail"),
            # The service may ignore geo_value and send every area.
            line_filter=area.encode(),
        )
        try:
            table = BytesIO(response.body.strip() or ",".join(REQUIRED_COLUMNS).encode())
            rows = pd.read_csv(table, usecols=REQUIRED_COLUMNS, dtype=str).astype({"value": float})
        except ValueError:
            raise SourceError("Delphi did not answer with a table of values.") from None
        rows = rows[(rows["geo_value"] == area) & (rows["fill_method"] == fill_method)]
        rows = rows.dropna(subset="value")
        reported = pd.to_datetime(rows["report_time"], format="ISO8601", utc=True)
        return rows.assign(
            report_time=reported,
            known_on=reported.dt.tz_localize(None).dt.normalize(),
            date=pd.to_datetime(rows["reference_time"], format="ISO8601"),
        ).sort_values("report_time")
