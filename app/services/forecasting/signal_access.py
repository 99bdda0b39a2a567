"""Removes the names of inaccessible sites' signals from what a site-limited principal reads."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import Connection

from app.core.series_key import HOSPITAL_COUNTS, get_lineage
from app.forecasting.forecast import Failure, Forecast
from app.services.accounts.principal import Principal
from app.signals.trend_alerts import TrendAlert
from app.store.observations.series import list_series

REDACTED_SIGNAL = "a wider signal"


class SignalRedactor:
    """A signal serves its site's descendants, whose users may have no access to that site."""

    def __init__(self, connection: Connection, principal: Principal) -> None:
        self._connection, self._principal = connection, principal
        self._measures_by_site: dict[str, set[str]] = {}

    def get_hidden_signals(self, site: str) -> set[str]:
        """Return the signals that serve `site` only from ancestors that are inaccessible."""
        if self._principal.sites is None:
            return set()
        hidden: set[str] = set()
        visible = set(HOSPITAL_COUNTS)
        for path in get_lineage(site):
            is_accessible = self._principal.can_access_site(path)
            (visible if is_accessible else hidden).update(self._read_measures(path))
        return hidden - visible

    def redact_forecast(self, forecast: Forecast) -> Forecast:
        if not (hidden := self.get_hidden_signals(forecast.key.site)):
            return forecast
        inputs = (REDACTED_SIGNAL if name in hidden else name for name in forecast.inputs)
        notes = (_redact_text(note, hidden) for note in forecast.notes)
        return replace(forecast, inputs=tuple(dict.fromkeys(inputs)), notes=tuple(notes))

    def redact_failure(self, failure: Failure) -> Failure:
        hidden = self.get_hidden_signals(failure.key.site)
        return failure._replace(reason=_redact_text(failure.reason, hidden))

    def filter_trend_alerts(self, alerts: Iterable[TrendAlert]) -> list[TrendAlert]:
        return [
            alert
            for alert in alerts
            if self._principal.can_access_site(alert.key.site)
            and alert.signal not in self.get_hidden_signals(alert.key.site)
        ]

    def _read_measures(self, site: str) -> set[str]:
        if site not in self._measures_by_site:
            records = list_series(self._connection, site)
            self._measures_by_site[site] = {record.key.measure for record in records}
        return self._measures_by_site[site]


def _redact_text(text: str, names: Iterable[str]) -> str:
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"\b(?:{pattern})\b", REDACTED_SIGNAL, text) if pattern else text
