"""Which signals lead a series, and series derived from others."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.core.series_key import SeriesKey
from app.services.forecasting import signal_lab
from app.services.forecasting.signal_access import SignalRedactor
from app.signals.analysis import DEFAULT_WINDOW, Profile, SignalAnalysis, Survey
from app.signals.derived import Recipe
from app.signals.trend_alerts import TrendAlert
from app.store.forecasts.trend_alerts import list_trend_alerts
from app.store.observations.derived_series import DerivedSeriesRecord, list_derived_series
from app.web.dependencies import Config, Db, Planner, Today
from app.web.fields import Name
from app.web.filters import SeriesFilterQuery
from app.web.responses import Page, Paging
from app.web.schemas.lab import AnalysisWindow, NewDerived
from app.web.views.lab_context import LabContextDependency

router = APIRouter(prefix="/lab", tags=["Signal lab"])


class DerivedSeries(BaseModel):
    site: str
    cohort: str
    measure: str
    recipe: Recipe
    description: str

    @classmethod
    def from_derived(cls, derived: DerivedSeriesRecord) -> DerivedSeries:
        key, recipe = derived
        return cls(**key._asdict(), recipe=recipe, description=recipe.description)


class TurnNotice(BaseModel):
    site: str
    cohort: str
    measure: str
    signal: str
    expected: str = Field(description="Which way the count goes if it follows the signal.")
    sentence: str

    @classmethod
    def from_alert(cls, alert: TrendAlert) -> TurnNotice:
        fields = {"signal": alert.signal, "expected": alert.expected, "sentence": alert.message}
        return cls(**alert.key._asdict(), **fields)


@router.get("/signals")
def survey_signals(
    context: LabContextDependency, window: AnalysisWindow = DEFAULT_WINDOW
) -> Survey:
    """Each signal of a series, with the verdict of a backtest with and without it."""
    return SignalAnalysis(context.load_snapshot(), window).build_survey()


@router.get("/signal")
def profile_signal(
    context: LabContextDependency, signal: Name, window: AnalysisWindow = DEFAULT_WINDOW
) -> Profile:
    """One signal's correlations by lag, its trends, and the unit-root and causality tests."""
    return SignalAnalysis(context.load_snapshot(), window).build_profile(signal)


@router.get("/turns")
def list_turns(
    db: Db, series_filter: SeriesFilterQuery, paging: Paging, today: Today
) -> Page[TurnNotice]:
    """Proven signals that have changed course while the census has not."""
    series_filter.check_site(db)
    alerts = list_trend_alerts(db, today, *series_filter.key)
    visible_alerts = SignalRedactor(db, series_filter.principal).filter_trend_alerts(alerts)
    return paging.build_page([TurnNotice.from_alert(alert) for alert in visible_alerts])


@router.get("/derived")
def list_derived(db: Db, series_filter: SeriesFilterQuery, paging: Paging) -> Page[DerivedSeries]:
    """The derived series and their recipes. Their values are read like any observations."""
    keys = {series_record.key for series_record in series_filter.list_series(db)}
    return paging.build_page(
        [
            DerivedSeries.from_derived(derived)
            for derived in list_derived_series(db)
            if derived.key in keys
        ]
    )


@router.post("/derived", status_code=201)
def add_derived(body: NewDerived, db: Db, principal: Planner, settings: Config) -> DerivedSeries:
    """Work a series out from others of its site and cohort, now and at every refit."""
    key = SeriesKey(body.site, body.cohort, body.measure)
    signal_lab.add_derived_series(db, settings, principal, key, body.recipe)
    return DerivedSeries.from_derived(DerivedSeriesRecord(key, body.recipe))


@router.delete("/derived", status_code=204)
def delete_derived(context: LabContextDependency, principal: Planner) -> None:
    """Remove a derived series and its values. Its sources stay."""
    signal_lab.delete_derived_series(context.db, principal, context.key)
