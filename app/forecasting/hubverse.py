"""Forecasts in the hubverse's long layout."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS
from app.forecasting.forecast import LEVELS, Forecast

_ID_COLUMNS = ["model_id", "reference_date", "location", "target", "horizon", "target_end_date"]


def build_hubverse_table(forecasts: Iterable[Forecast]) -> pd.DataFrame:
    """A row for each quantile of each day after the origin.

    The target is the measure, led by the cohort unless that is all patients: "covid census".
    """
    rows = []
    values: list[np.ndarray] = [np.empty(0)]
    for forecast in forecasts:
        site, cohort, measure = forecast.key
        target = measure if cohort == ALL_PATIENTS else f"{cohort} {measure}"
        row_prefix = (forecast.model, forecast.origin.isoformat(), site, target)
        future_steps = zip(
            forecast.horizons[forecast.ahead], forecast.days[forecast.ahead], strict=True
        )
        rows += [(*row_prefix, horizon, day.isoformat()) for horizon, day in future_steps]
        values.append(forecast.quantiles[forecast.ahead].ravel())
    return build_quantile_table(rows, np.concatenate(values))


def build_quantile_table(rows: list[tuple], values: np.ndarray) -> pd.DataFrame:
    """Repeat each row of `_ID_COLUMNS` for every level, in the order of `values`."""
    table = pd.DataFrame(rows, columns=_ID_COLUMNS)
    table = table.loc[table.index.repeat(len(LEVELS))].reset_index(drop=True)
    return table.assign(
        output_type="quantile",
        output_type_id=np.tile(LEVELS, len(rows)),
        value=values.round(3),
    )
