"""The series page: one count's history and forecast, and replays of its past forecasts."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response

from app.charts.patients import build_split_chart
from app.forecasting.models.registry import ENSEMBLE
from app.planning.messages import build_headline, describe_counted_measures, group_warnings
from app.planning.risk_grid import find_first_cell
from app.services.forecasting.signal_access import SignalRedactor
from app.services.planning import notes
from app.store.forecasts.runs import find_last_finished_run
from app.store.forecasts.trend_alerts import list_trend_alerts
from app.web.criteria import ReaderCriteria
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Id
from app.web.rendering import build_redirect, build_url, render_page
from app.web.schemas.notes import NewNote
from app.web.views.patients import find_split_forecast
from app.web.views.series import ViewOptions, ViewOptionsDependency, load_series_view
from app.web.views.series_chart import build_forecast_table, build_series_chart
from app.web.views.series_selector import SelectedSeries, SeriesSelection

router = APIRouter()


@router.get("/series")
def render_series_page(
    request: Request,
    db: Db,
    settings: Config,
    principal: Viewer,
    now: Now,
    selection: SelectedSeries,
    options: ViewOptionsDependency,
    criteria: ReaderCriteria,
    compare: bool = False,
    analysis: bool = False,
) -> Response:
    if selection is None:
        return render_page(request, "no_series.html", title="Forecasts")
    view = load_series_view(db, settings, principal, now, selection.series_record.key, options)
    analysis = analysis or compare or options.fit or options.model != ENSEMBLE
    state = _build_state(selection, options, compare, analysis)
    risk = view.risk and criteria.apply_to_risk(view.pool or view.risk, view.today)
    split = None if view.replay else find_split_forecast(db, view.key)
    return render_page(
        request,
        "series.html",
        choice=selection,
        view=view,
        today=view.today,
        state=state,
        link=partial(build_url, request, "/series", **state),
        chart=build_series_chart(view, compare, analysis),
        table=view.forecast and build_forecast_table(view, view.forecast, compare, analysis),
        analysis=analysis,
        risk=risk,
        first_cell=risk and find_first_cell(risk),
        answer=risk and build_headline(risk, view.today),
        counted=view.risk and describe_counted_measures([view.risk]),
        warnings=group_warnings(view.warnings),
        trend_alerts=[]
        if view.replay
        else SignalRedactor(db, principal).filter_trend_alerts(
            list_trend_alerts(db, view.today, *view.key)
        ),
        split=split and build_split_chart(split),
        last_run=find_last_finished_run(db),
    )


def _build_state(
    selection: SeriesSelection, options: ViewOptions, compare: bool, analysis: bool
) -> dict[str, Any]:
    """Return the query parameters that reproduce the page."""
    flags = {"compare": "true" if compare else None, "analysis": "true" if analysis else None}
    return selection.series_record.key._asdict() | options.get_overrides() | flags


def _parse_state(
    selection: SelectedSeries,
    options: ViewOptionsDependency,
    compare: bool = False,
    analysis: bool = False,
) -> dict[str, Any]:
    return _build_state(selection, options, compare, analysis) if selection else {}


PageState = Annotated[dict[str, Any], Depends(_parse_state)]


@router.post("/series/notes")
def add_note_from_page(
    request: Request, note: Annotated[NewNote, Form()], state: PageState, db: Db, principal: Planner
) -> Response:
    notes.add_note(db, principal, note.site, note.day, note.text)
    return build_redirect(request, "/series", "Note added.", **state)


@router.post("/series/notes/{note_id}/delete")
def delete_note_from_page(
    request: Request, note_id: Id, state: PageState, db: Db, principal: Planner
) -> Response:
    notes.delete_note(db, principal, note_id)
    return build_redirect(request, "/series", "Note removed.", **state)
