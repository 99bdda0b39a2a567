"""CDC's National Healthcare Safety Network: final weekly figures by state."""

from dataclasses import replace
from datetime import date

import pandas as pd
from pydantic import Field

from app.core.series_key import ALL_PATIENTS, LEVEL_MEASURES, SeriesKey
from app.sources.public_source import build_measure_name
from app.sources.socrata import CdcSource
from app.sources.source import PullContext, SourceBatches
from app.sources.states import get_statewide_site

DISEASES = {"covid": "c19", "flu": "flu", "rsv": "rsv"}
COUNTS = {"admissions": "newadm", "census": "hosppats", "icu": "icupats"}
COLUMNS = {
    f"totalconf{code}{count}": (disease, measure)
    for disease, code in DISEASES.items()
    for measure, count in COUNTS.items()
} | {"numinptbedsocc": (ALL_PATIENTS, "census"), "numicubedsocc": (ALL_PATIENTS, "icu")}
# The weeks touched by the months in which reporting was voluntary. Their dip is not demand.
VOLUNTARY_FROM, MANDATORY_FROM = pd.Timestamp("2024-05-01"), pd.Timestamp("2024-11-07")
# A week is labelled by its Saturday, but its patients in beds are counted on the Wednesday.
CENSUS_OFFSET = pd.Timedelta(days=3)


class CdcHospitals(CdcSource):
    """A state's weekly COVID-19, flu and RSV admissions and inpatients (NHSN)."""

    title = "CDC hospital data"
    lag_days = 6
    revised_days = 91

    as_counts: bool = Field(
        False,
        title="Forecast the state itself, as a site of its own, instead of giving signals",
    )

    def get_measures(self) -> dict[str, str]:
        return {
            column: build_measure_name("state", disease, measure)
            for column, (disease, measure) in COLUMNS.items()
            if disease != ALL_PATIENTS and measure == "admissions"
        }

    def get_series_keys(self) -> dict[str, SeriesKey]:
        if self.as_counts:
            # Never the chosen site, whose own counts would be overwritten.
            site = get_statewide_site(self.state)
            return {
                column: SeriesKey(site, *cohort_and_measure)
                for column, cohort_and_measure in COLUMNS.items()
            }
        return super().get_series_keys()

    def pull_batches(self, context: PullContext) -> SourceBatches:
        if not self.as_counts:
            yield from super().pull_batches(context)
            return
        if "census_day" not in context.cursor:
            # A full pull withdraws any census that is stored on Saturdays.
            context = replace(context, cursor={})
        for batch in super().pull_batches(context):
            rows = batch.observations
            rows["known_on"] = rows["date"] + pd.Timedelta(days=self.lag_days)
            rows.loc[rows["measure"].isin(LEVEL_MEASURES), "date"] -= CENSUS_OFFSET
            cursor = (batch.cursor or {}) | {"census_day": "Wednesday"}
            yield replace(batch, content=rows, cursor=cursor)

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        where, columns = f"jurisdiction='{self.state}'", list(self.get_series_keys())
        weeks = self.fetch_rows(
            context.http_client, "ua7e-t2fy", where, "weekendingdate", start, columns
        )
        weeks = weeks.astype(float)
        weeks.loc[weeks.index < MANDATORY_FROM, weeks.columns.str.contains("rsv")] = None
        return weeks[(weeks.index < VOLUNTARY_FROM) | (weeks.index >= MANDATORY_FROM)]
