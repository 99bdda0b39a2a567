"""Error metrics of forecasts against observations."""

from collections.abc import Iterable, Mapping
from datetime import date

import numpy as np
import pandas as pd

from app.core.series_key import SeriesKey
from app.forecasting.forecast import LEVELS, MEDIAN, Forecast
from app.timeseries.series import Floats, Series

_LEVELS = np.array(LEVELS)
INTERVAL_PERCENTS = (50, 80, 95)
BASELINE = "flat"
CASE_COLUMNS = ["site", "cohort", "measure", "origin", "day"]


def compute_wis(quantiles: Floats, observed: Floats) -> Floats:
    """Twice the mean pinball loss over the last axis, which equals the WIS of these levels."""
    error = observed[..., None] - quantiles
    return 2 * np.maximum(_LEVELS * error, (_LEVELS - 1) * error).mean(axis=-1)


def score_cases(forecasts: Iterable[Forecast], actual: Mapping[SeriesKey, Series]) -> pd.DataFrame:
    """A row for each forecast day after its origin that has since been observed."""
    labels, block_starts = [], []
    blocks: list[Floats] = [np.empty((0, len(LEVELS)))]
    for forecast in forecasts:
        ahead, step = forecast.ahead, forecast.step
        labels.append((*forecast.key, forecast.origin, forecast.model))
        blocks.append(forecast.quantiles[ahead])
        block_starts.append((forecast.last_data_day.toordinal() + step * ahead.start, step))
    quantiles = np.concatenate(blocks)
    forecast_indices = np.repeat(np.arange(len(labels)), [len(block) for block in blocks[1:]])
    horizons = (
        np.arange(len(forecast_indices)) - np.searchsorted(forecast_indices, forecast_indices) + 1
    )
    start_ordinals, steps = np.array(block_starts, int).reshape(-1, 2)[forecast_indices].T
    ordinals, observed = start_ordinals + steps * horizons, np.empty(len(forecast_indices))
    cases = pd.DataFrame(labels, columns=[*CASE_COLUMNS[:-1], "model"]).iloc[forecast_indices]
    for key, rows in cases.groupby(list(SeriesKey._fields)).indices.items():
        observed[rows] = actual[SeriesKey(*key)].get_values_at(ordinals[rows])
    cases.insert(4, "day", list(map(date.fromordinal, ordinals.tolist())))
    cases.insert(5, "horizon", horizons)
    cases = cases.assign(
        observed=observed,
        error=quantiles[:, MEDIAN] - observed,
        wis=compute_wis(quantiles, observed),
    )
    for percent in INTERVAL_PERCENTS:
        lower_index = LEVELS.index(round((100 - percent) / 200, 3))
        cases[f"in{percent}"] = (quantiles[:, lower_index] <= observed) & (
            observed <= quantiles[:, -1 - lower_index]
        )
    return cases[np.isfinite(observed)].reset_index(drop=True)


def summarize_scores(cases: pd.DataFrame, by: Iterable[str] = ("model",)) -> pd.DataFrame:
    """n, wis, mae, rmse, mape and in50/80/95 by group.

    `flat_wis` and its like are the baseline's on the same cases. MAPE leaves out zero outcomes.
    """
    absolute_error = cases["error"].abs()
    scored = cases.assign(
        mae=absolute_error,
        rmse=absolute_error**2,
        mape=100 * absolute_error / cases["observed"].where(cases["observed"] > 0),
    )
    metrics = ["wis", "mae", "rmse", "mape", *(f"in{percent}" for percent in INTERVAL_PERCENTS)]
    baseline = scored[scored["model"] == BASELINE].drop_duplicates(CASE_COLUMNS, keep="last")
    baseline = baseline.set_index(CASE_COLUMNS)[metrics].astype(float).add_prefix("flat_")
    groups = scored.join(baseline, on=CASE_COLUMNS).groupby(list(by), sort=False)
    table = groups[[*metrics, *baseline.columns]].mean().assign(n=groups.size())
    table[["rmse", "flat_rmse"]] **= 0.5
    return table
