"""The public data, the papers' scores and the table's rows."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.forecasting.engine import ModelSet, backtest_series
from app.forecasting.models.registry import ENSEMBLE
from app.settings.weights import read_weights_directory
from app.timeseries.archive import Archive
from app.timeseries.series import Floats
from app.timeseries.snapshot import ForecastInputs

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


class Peers(NamedTuple):
    ensemble: bool = False
    prophet: str | None = None


class ResultRow(NamedTuple):
    name: str
    published: float | str | None
    measured: float | str | None
    ensemble: float | str | None = None
    digits: int = 2

    def format_markdown(self) -> str:
        cells = (
            (cell or "") if cell is None or isinstance(cell, str) else f"{cell:,.{self.digits}f}"
            for cell in self[:4]
        )
        return f"| {' | '.join(cells)} |"


def read_rows(name: str) -> pd.DataFrame:
    rows = pd.read_csv(
        DATA / name / "observations.csv.gz", parse_dates=["date"], dtype={"site": str}
    )
    return rows.assign(cohort=ALL_PATIENTS, known_on=rows["date"])


def build_inputs(rows: pd.DataFrame, measure: str, site: str | None = None) -> ForecastInputs:
    site = site or rows["site"].iloc[0]
    return Archive.from_rows(rows[rows["site"] == site]).build_inputs(
        SeriesKey(site, ALL_PATIENTS, measure)
    )


def get_observed_after(inputs: ForecastInputs, origin: date, steps: int) -> Floats:
    series = inputs.target.to_latest_series()
    return series.get_values_at(origin.toordinal() + series.step * np.arange(1, steps + 1))


def compute_ensemble_medians(
    inputs: ForecastInputs, origins: Iterable[date], days: int
) -> list[Floats]:
    result = backtest_series(
        inputs, origins, ModelSet.from_names(weights_directory=read_weights_directory()), days
    )
    return [forecast.median for forecast in result.forecasts if forecast.model == ENSEMBLE]


def compute_mae(forecast: Floats, actual: Floats) -> float:
    return float(np.nanmean(np.abs(forecast - actual)))


def compute_rmse(forecast: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.nanmean((forecast - actual) ** 2)))


def compute_mape(forecast: Floats, actual: Floats) -> float:
    return float(100 * np.nanmean(np.abs(forecast / actual - 1)))
