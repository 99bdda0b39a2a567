"""Alerts for a signal that improves backtests and has changed trend before the target has."""

from dataclasses import dataclass
from datetime import date

from app.core import formatting
from app.core.series_key import ALL_PATIENTS, HOSPITAL_COUNTS, SeriesKey
from app.signals.backtest import Backtest
from app.signals.changepoints import Direction, Trend, detect_trends
from app.signals.screening import screen_covariates
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY, WEEKLY, Series
from app.timeseries.snapshot import ForecastInputs

WINDOW = 112
RECENT_DAYS = {DAILY: 21, WEEKLY: 42}
# These follow a census or are part of it; every other series might lead it.
LAGGING_MEASURES = frozenset(HOSPITAL_COUNTS) - {"admissions", "ed_visits"}


@dataclass(frozen=True)
class TrendAlert:
    key: SeriesKey
    signal: str
    since: date
    direction: Direction
    """The signal's."""
    expected: Direction
    """The count's, should it follow as it has before."""
    gain: float

    @property
    def message(self) -> str:
        cohort = (
            ""
            if self.key.cohort == ALL_PATIENTS
            else f" ({formatting.format_cohort(self.key.cohort)})"
        )
        return (
            f"{formatting.format_measure(self.signal)} began {self.direction} on "
            f"{formatting.format_short_day(self.since)}; the {self.key.measure}{cohort} is not "
            f"{self.expected} yet. In past forecasts this signal cut errors by {self.gain:.0%}."
        )


class TrendAlertDetector:
    """Caches each signal's trends, since one signal serves many sites. Use one instance per run."""

    def __init__(self) -> None:
        self._trends: dict[tuple[SeriesKey, date], list[Trend]] = {}

    def detect_alerts(self, inputs: ForecastInputs, today: date) -> list[TrendAlert]:
        snapshot = inputs.build_snapshot(today)
        if not snapshot or is_historical(snapshot.target.last_day, snapshot.target.step, today):
            return []
        target = snapshot.target
        changed_signals = {
            series.key.measure: (series, trend)
            for series in snapshot.related
            if series.key.measure not in LAGGING_MEASURES
            and (trend := self._find_recent_change(series, today))
        }
        histories = {history.key: history for history in snapshot.inputs.related}
        backtest, alerts = Backtest(snapshot.inputs.target, target), []
        for covariate in screen_covariates(
            target.tail(WINDOW), [series for series, _ in changed_signals.values()]
        ):
            series, trend = changed_signals[covariate.name]
            rises = (trend.direction == "rising") == (covariate.correlation > 0)
            expected: Direction = "rising" if rises else "falling"
            if any(
                target_trend.direction == expected for target_trend in self._get_trends(target)[-1:]
            ):
                continue
            verdict = backtest.evaluate_signal(histories[series.key])
            if verdict.kind == "helps" and verdict.gain:
                trend_fields = (trend.first_day, trend.direction, expected)
                alerts.append(TrendAlert(target.key, covariate.name, *trend_fields, verdict.gain))
        return alerts

    def _find_recent_change(self, series: Series, today: date) -> Trend | None:
        segments = self._get_trends(series)
        if len(segments) < 2 or (today - segments[-1].first_day).days > RECENT_DAYS[series.step]:
            return None
        return None if segments[-1].direction in ("level", segments[-2].direction) else segments[-1]

    def _get_trends(self, series: Series) -> list[Trend]:
        cache_key = (series.key, series.last_day)
        if cache_key not in self._trends:
            self._trends[cache_key] = detect_trends(series.tail(WINDOW))
        return self._trends[cache_key]
