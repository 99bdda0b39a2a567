"""CDC's National Syndromic Surveillance Program."""

from datetime import date

import pandas as pd

from app.sources.socrata import CdcSource
from app.sources.source import PullContext
from app.sources.states import STATES, County

DISEASES = {"covid": "covid", "influenza": "flu", "rsv": "rsv"}


class CdcEmergency(CdcSource):
    """The weekly share of emergency visits for COVID-19, flu and RSV (NSSP)."""

    title = "CDC emergency visits"
    lag_days = 6
    revised_days = 730

    county: County = None

    def get_measures(self) -> dict[str, str]:
        area = "county" if self.county else "state"
        return {
            f"percent_visits_{cdc_name}": f"{area}_{cohort}_ed_percent"
            for cdc_name, cohort in DISEASES.items()
        }

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        where = f"geography='{STATES[self.state]}' AND county{'!=' if self.county else '='}'All'"
        columns = ["fips", *self.get_measures()]
        weeks = self.fetch_rows(context.http_client, "rdmq-nq56", where, "week_end", start, columns)
        weeks = weeks.astype(float)
        if self.state == "WY":
            # CDC marks Wyoming's missing values with zero.
            weeks = weeks.mask(weeks == 0)
        # Matched here and as a number, since the table may drop a code's leading zero.
        return weeks[weeks["fips"] == int(self.county)] if self.county else weeks
