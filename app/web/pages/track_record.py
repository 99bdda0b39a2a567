"""The track record page."""

from fastapi import APIRouter, Request, Response

from app.charts.accuracy import build_error_by_horizon_chart, build_mape_histogram
from app.forecasting.evaluation.accuracy import MIN_FORECAST_COUNT
from app.web.dependencies import Db, Viewer
from app.web.rendering import render_page
from app.web.views.accuracy import DEFAULT_DAYS, ScoringDays, load_track_record
from app.web.views.series import load_history
from app.web.views.series_selector import SelectedSeries

router = APIRouter()


@router.get("/track-record")
def render_track_record_page(
    request: Request,
    db: Db,
    principal: Viewer,
    selection: SelectedSeries,
    days: ScoringDays = DEFAULT_DAYS,
    analysis: bool = False,
) -> Response:
    if selection is None:
        return render_page(request, "no_series.html", title="Track record")
    # Scoring every model over a year is too slow for a page request.
    every_model = analysis and days <= DEFAULT_DAYS
    track_record = load_track_record(
        db, load_history(db, principal, selection.series_record.key), days, every_model
    )
    records_by_kind = {"live": track_record.live, "backtest": track_record.backtest}
    return render_page(
        request,
        "track_record.html",
        choice=selection,
        track_record=track_record,
        days=days,
        analysis=analysis,
        every_model=every_model,
        min_forecasts=MIN_FORECAST_COUNT,
        misses={
            kind: build_error_by_horizon_chart(
                f"Average miss, {kind}", record.scores, track_record.step
            )
            for kind, record in records_by_kind.items()
            if record
        },
        distribution=track_record.week_errors and build_mape_histogram(track_record.week_errors),
    )
