"""CDC's National Wastewater Surveillance System."""

from datetime import date, timedelta
from typing import Annotated

import pandas as pd
from pydantic import Field

from app.sources.socrata import CdcSource
from app.sources.source import PullContext
from app.sources.states import County

TABLES = {"j9g8-acpt": "covid", "ymmh-divb": "flu", "45cq-cw4i": "rsv"}
BASELINE_WEEKS = 52
MIN_BASELINE_WEEKS = 8
# A larger value is a concentration with the wrong unit, and is skipped.
MAX_LOGARITHM = 15
# A week is first published on the Friday after it ends.
PUBLICATION_DELAY = timedelta(days=6)

Column = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,60}$")]


class CdcWastewater(CdcSource):
    """Weekly COVID-19, flu A and RSV levels in wastewater, where 1 is the past year's mean."""

    title = "CDC wastewater"
    # Laboratories report late, so a week is not near its stored value until the second Friday.
    lag_days = 13
    revised_days = 91

    county: County = None
    state_column: Column = Field("state_territory", description="Change if CDC renames it.")
    plant_column: Column = Field("site", description="Change if CDC renames it.")

    def get_measures(self) -> dict[str, str]:
        area = "county" if self.county else "state"
        return {table: f"{area}_{disease}_wastewater" for table, disease in TABLES.items()}

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        levels = pd.DataFrame(
            {table: self._fetch_levels(context, table, start) for table in TABLES}
        )
        return levels[
            pd.to_datetime(levels.index) <= pd.Timestamp(context.today - PUBLICATION_DELAY)
        ]

    def _fetch_levels(self, context: PullContext, table: str, start: date) -> pd.Series:
        """The median over plants of each one's level against its own earlier weeks.

        Plants' concentrations cannot be compared, and a baseline must not look ahead.
        """
        group_columns = [self.plant_column, "pcr_target_units", "sample_matrix"]
        samples = self.fetch_rows(
            context.http_client,
            table,
            f"upper({self.state_column})='{self.state}'",
            "sample_collect_date",
            start - timedelta(weeks=BASELINE_WEEKS + 1),
            [*group_columns, "county_fips", "pcr_target_avg_conc"],
        ).fillna(dict.fromkeys([*group_columns, "county_fips"], ""))
        if self.county:
            samples = samples[samples["county_fips"].str.contains(rf"\b0?{int(self.county)}\b")]
        # Some plants report logarithms, in units such as "log10 copies/l wastewater".
        units, levels = (
            samples["pcr_target_units"].str.lower(),
            samples["pcr_target_avg_conc"].astype(float),
        )
        is_logarithm = units.str.startswith("log10")
        samples = samples.assign(
            level=levels.mask(is_logarithm, 10 ** levels.where(levels < MAX_LOGARITHM)),
            pcr_target_units=units.str.removeprefix("log10").str.strip(),
        )
        samples = samples[samples["level"] >= 0]
        if samples.empty:
            return pd.Series(index=pd.DatetimeIndex([]), dtype=float)
        weeks = samples.pivot_table("level", pd.Grouper(freq="W-SAT"), group_columns).asfreq(
            "W-SAT"
        )
        baseline = weeks.rolling(BASELINE_WEEKS, MIN_BASELINE_WEEKS, closed="left").mean()
        return (weeks / baseline.where(baseline > 0)).median(axis=1).round(4)
