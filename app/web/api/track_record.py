"""The accuracy of past forecasts."""

from dataclasses import asdict, fields

import pandas as pd
from fastapi import APIRouter, Response

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.evaluation.accuracy import Score
from app.web.dependencies import Audit, Db, Viewer
from app.web.fields import Name, SitePath
from app.web.responses import CSV_RESPONSES, Format, build_csv_response
from app.web.views.accuracy import DEFAULT_DAYS, ScoringDays, TrackRecord, load_track_record
from app.web.views.series import load_history

router = APIRouter(tags=["Forecasts"])


@router.get("/track-record", response_model=TrackRecord, responses=CSV_RESPONSES)
def read_track_record(
    db: Db,
    principal: Viewer,
    audit: Audit,
    site: SitePath,
    cohort: Name = ALL_PATIENTS,
    measure: Name = "census",
    days: ScoringDays = DEFAULT_DAYS,
    format: Format = "json",
) -> TrackRecord | Response:
    """Scores by model and horizon, live apart from backtest, and each week's percentage error."""
    key = SeriesKey(site, cohort, measure)
    track_record = load_track_record(db, load_history(db, principal, key), days)
    if format == "json":
        return track_record
    records_by_kind = {"live": track_record.live, "backtest": track_record.backtest}
    rows = [
        key._asdict() | {"kind": kind} | asdict(score)
        for kind, record in records_by_kind.items()
        for score in (record.scores if record else ())
    ]
    columns = [*key._fields, "kind", *(field.name for field in fields(Score))]
    return build_csv_response(
        pd.DataFrame(rows, columns=columns).round(3), "track-record.csv", audit
    )
