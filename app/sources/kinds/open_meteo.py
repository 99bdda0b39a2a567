"""Open-Meteo's weather archive. Days to come are never stored."""

from datetime import date, timedelta
from operator import itemgetter

import pandas as pd
from pydantic import Field

from app.sources.fields import Secret, Url, reveal_secrets
from app.sources.http.policy import Credentials
from app.sources.public_source import UnversionedSource
from app.sources.source import PullContext


class OpenMeteo(UnversionedSource):
    """Daily mean temperature and humidity. Weather data by Open-Meteo.com, CC BY 4.0.

    The free address is for non-commercial use only; whether yours is, you must decide.
    """

    title = "Open-Meteo weather"
    # The archive's settled values come from a reanalysis that runs five days behind.
    lag_days = 5
    revised_days = 10

    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180, description="West is negative.")
    apikey: Secret | None = Field(None, title="API key", description="Only for a paid plan.")
    address: Url = Field(
        "https://archive-api.open-meteo.com",
        description="With a key, https://customer-archive-api.open-meteo.com.",
    )

    def get_measures(self) -> dict[str, str]:
        return {"temperature_2m_mean": "temperature", "relative_humidity_2m_mean": "humidity"}

    def fetch_table(self, context: PullContext, start: date) -> pd.DataFrame:
        response = context.http_client.get(
            f"{self.address.rstrip('/')}/v1/archive",
            params={
                "latitude": self.latitude,
                "longitude": self.longitude,
                "start_date": str(start),
                "end_date": str(context.today - timedelta(days=1)),
                "daily": ",".join(self.get_measures()),
                "timezone": str(context.now.tzinfo),
            },
            credentials=Credentials(self.address, params=reveal_secrets(apikey=self.apikey)),
            extract_reason=itemgetter("reason"),
        )
        return pd.DataFrame(response.json()["daily"]).set_index("time")
