"""The view model of one series, for the page and the API."""

from bisect import bisect_right
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta
from typing import Annotated

from fastapi import Depends, HTTPException, Query
from sqlalchemy import Connection

from app.charts.fan_chart import HISTORY_STEPS, get_counts_by_day
from app.core.series_key import LEVEL_MEASURES, SeriesKey, get_lineage
from app.forecasting.forecast import Failure, Forecast
from app.forecasting.inspection.drivers import describe_drivers
from app.forecasting.inspection.in_sample import InSampleFit
from app.forecasting.models.registry import ENSEMBLE, MODEL_NAMES
from app.planning.data_warnings import DataQualityWarning, WarningKind, is_warning_about
from app.planning.risk import Risk
from app.planning.shared_pools import restrict_pool
from app.quality.anomalies import Flag, find_flags
from app.services.accounts.principal import Principal
from app.services.forecasting.in_sample import compute_in_sample_fit
from app.services.forecasting.signal_access import SignalRedactor
from app.services.planning.assessment import read_assessment
from app.settings import Settings
from app.store.forecasts import forecasts
from app.store.forecasts.forecasts import StoredForecast
from app.store.observations.observations import read_series
from app.store.observations.series import SeriesRecord, list_series
from app.store.sites.notes import Note, list_notes
from app.store.sites.sites import Site, read_sites
from app.timeseries.calendar import get_holiday_names
from app.timeseries.frequency import is_historical
from app.timeseries.series import Series
from app.web.fields import Day, Name

ALL_HISTORY_DAYS = 36_500
_MODEL_ORDER = (ENSEMBLE, *MODEL_NAMES)
# The page detects these itself, for every measure and not only for beds.
_PAGE_WARNING_KINDS = (
    WarningKind.STOPPED,
    WarningKind.LATE,
    WarningKind.PARTIAL,
    WarningKind.FROZEN,
    WarningKind.RUNNING_TOTAL,
)


@dataclass(frozen=True)
class ViewOptions:
    model: Name = ENSEMBLE
    origin: Annotated[
        Day | None,
        Query(description="Replay the last forecast made by this day, not the current one."),
    ] = None
    history: Annotated[
        int | None,
        Query(ge=7, le=ALL_HISTORY_DAYS, description="Days of counts before the forecast."),
    ] = None
    fit: Annotated[bool, Query(description="Add the in-sample one-step fit and its band.")] = False

    def get_overrides(self) -> dict[str, object]:
        """Return the options that differ from their defaults, for a query string."""
        defaults = asdict(ViewOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


ViewOptionsDependency = Annotated[ViewOptions, Depends()]


@dataclass(frozen=True)
class SeriesView:
    series_record: SeriesRecord
    site: Site
    today: date
    history: Series
    model: str
    issued: dict[str, StoredForecast]
    """Each model's forecast from the displayed origin, the ensemble's first."""
    failures: list[Failure]
    origins: list[date]
    replay: bool
    first_day: date
    last_day: date
    holidays: dict[date, str]
    notes: list[Note]
    levels: dict[str, dict[date, float]]
    """Staffed beds, then the named thresholds."""
    risk: Risk | None
    """Set only when the current ensemble forecast is displayed."""
    pool: Risk | None
    """The pool whose beds this series shares. Set only with `risk`."""
    fit: InSampleFit | str | None
    """The fit or an error message. None unless requested."""

    @property
    def key(self) -> SeriesKey:
        return self.history.key

    @property
    def forecast(self) -> Forecast | None:
        """The selected model's forecast, with no fallback to another model."""
        return self.issued[self.model].forecast if self.model in self.issued else None

    @property
    def other_forecasts(self) -> dict[str, Forecast]:
        return {name: stored.forecast for name, stored in self.issued.items() if name != self.model}

    @property
    def replay_start(self) -> date:
        """The newest origin that has a week of later observations."""
        return _find_origin(self.origins, self.history.last_day - timedelta(7))

    @property
    def origin(self) -> date | None:
        return next((stored.forecast.origin for stored in self.issued.values()), None)

    @property
    def historical(self) -> bool:
        return is_historical(self.history.last_day, self.history.step, self.today)

    @property
    def observations(self) -> dict[date, float]:
        return get_counts_by_day(self.history, self.first_day, self.last_day)

    @property
    def notes_by_day(self) -> dict[date, str]:
        texts: dict[date, list[str]] = {}
        for note in self.notes:
            texts.setdefault(note.day, []).append(note.text)
        return {day: "; ".join(day_texts) for day, day_texts in texts.items()}

    @property
    def anomalies(self) -> list[Flag]:
        """Anomalies in the last three steps of the history."""
        cutoff = self.history.last_day - timedelta(3 * self.history.step)
        flags = [] if self.replay or self.series_record.is_sum else find_flags(self.history)
        return [flag for flag in flags if flag.last > cutoff]

    @property
    def warnings(self) -> list[DataQualityWarning]:
        """The risk's other data warnings, such as a late unit within an aggregate."""
        warnings = (self.pool or self.risk).warnings if self.risk else ()
        return [
            warning
            for warning in warnings
            if not is_warning_about(warning, self.key) or warning.kind not in _PAGE_WARNING_KINDS
        ]

    @property
    def full_probabilities(self) -> dict[date, float]:
        """The probability of reaching the staffed beds, or the pool's, on each day."""
        risk = self.pool or self.risk
        return (
            dict(zip(risk.days, risk.full.daily_probability.tolist(), strict=True))
            if risk and risk.full
            else {}
        )

    @property
    def fitted_values(self) -> dict[date, tuple[float, float, float]]:
        """The band's lower edge, the fit and the upper edge."""
        if not isinstance(self.fit, InSampleFit):
            return {}
        _, days, *curves = self.fit
        rows = zip(days, zip(*curves, strict=True), strict=True)
        return {day: values for day, values in rows if day >= self.first_day}

    def describe_drivers(self, include_models: bool = True) -> list[str]:
        if self.forecast is None:
            return []
        return describe_drivers(
            self.forecast, self.other_forecasts, self.history, self.holidays, include_models
        )


def load_history(connection: Connection, principal: Principal, key: SeriesKey) -> Series:
    principal.require_site(key.site)
    history = read_series(connection, key)
    if history is None:
        raise HTTPException(404, "There are no counts for that site, cohort and measure.")
    return history


def load_series_view(
    connection: Connection,
    settings: Settings,
    principal: Principal,
    now: datetime,
    key: SeriesKey,
    options: ViewOptions,
) -> SeriesView:
    history = load_history(connection, principal, key)
    [series_record], site = list_series(connection, *key), read_sites(connection)[key.site]
    today = now.astimezone(site.get_timezone(settings)).date()
    origins = forecasts.list_origins(connection, key)
    replay = bool(options.origin and origins)
    if options.origin and origins:
        stored_forecasts = _read_origin_forecasts(
            connection, key, _find_origin(origins, options.origin)
        )
    else:
        stored_forecasts = forecasts.read_latest_forecasts(connection, *key, model=None)
    redactor = SignalRedactor(connection, principal)
    stored_forecasts = [
        stored._replace(forecast=redactor.redact_forecast(stored.forecast))
        for stored in stored_forecasts
    ]
    stored_forecasts.sort(key=lambda stored: _MODEL_ORDER.index(stored.forecast.model))

    last_data_day = (
        stored_forecasts[0].forecast.last_data_day if stored_forecasts else history.last_day
    )
    history_span = timedelta(options.history or HISTORY_STEPS * history.step)
    first_day = max(history.start, last_data_day - history_span)
    end_days = [stored.forecast.days[-1] for stored in stored_forecasts]
    last_day = max(end_days if replay else [*end_days, history.last_day])
    visible_sites = [path for path in get_lineage(key.site) if principal.can_access_site(path)]
    levels, risk, pool = {}, None, None
    if key.measure in LEVEL_MEASURES:
        assessment = read_assessment(connection, settings, now, key.cohort)
        levels, risk = (
            assessment.get_capacity_levels(key, first_day, last_day),
            assessment.risks.get(key),
        )
        if pool := assessment.find_pool(key):
            pool = restrict_pool(pool, assessment.plan, principal.can_access_site)
    is_current = risk and not risk.historical and not replay and options.model == ENSEMBLE
    fit_day = stored_forecasts[0].forecast.origin if replay else today
    return SeriesView(
        series_record=series_record,
        site=site,
        today=today,
        history=history,
        model=options.model,
        issued={stored.forecast.model: stored for stored in stored_forecasts},
        failures=[]
        if replay
        else list(map(redactor.redact_failure, forecasts.read_latest_failures(connection, key))),
        origins=origins,
        replay=replay,
        first_day=first_day,
        last_day=last_day,
        holidays=get_holiday_names(site.country or settings.country, first_day, last_day),
        notes=list_notes(connection, visible_sites, first_day, last_day if replay else date.max),
        levels=levels,
        risk=risk if is_current and stored_forecasts else None,
        pool=pool if is_current and stored_forecasts else None,
        fit=compute_in_sample_fit(connection, settings, series_record, fit_day)
        if options.fit
        else None,
    )


def _find_origin(origins: list[date], day: date) -> date:
    """Return the last origin on or before `day`, or the first origin if there is none."""
    return origins[max(bisect_right(origins, day) - 1, 0)]


def _read_origin_forecasts(
    connection: Connection, key: SeriesKey, origin: date
) -> list[StoredForecast]:
    """Return the forecasts from `origin`, with members from that day's last run only."""
    stored_forecasts = forecasts.read_past_forecasts(
        connection, *key, model=None, start=origin, end=origin
    )
    members = [stored for stored in stored_forecasts if stored.forecast.model != ENSEMBLE]
    last_run = max(((stored.live, stored.run_id) for stored in members), default=None)
    return [
        stored
        for stored in stored_forecasts
        if stored.forecast.model == ENSEMBLE or (stored.live, stored.run_id) == last_run
    ]
