"""Rebuild the shipped seasonal shape from English trusts' occupancy before July 2018.

python -m benchmarks.long_range_shape ../shared/data
"""

import json
import sys
from datetime import date
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from app.forecasting.long_range.calendar_effects import fit_calendar_effects
from app.forecasting.long_range.history import transform_history
from app.forecasting.long_range.level import fit_level
from app.forecasting.long_range.seasonal_shape import EMPTY_SHAPE, SeasonalShape
from app.timeseries.archive import Archive
from app.timeseries.series import Series

LAST_TRAINING_DAY = date(2018, 6, 30)
MIN_OBSERVED_DAYS = 700


def estimate_shape(series: Series, reference: SeasonalShape) -> SeasonalShape:
    history, loading = transform_history(series), (1.0, 0.4)
    calendar = fit_calendar_effects(history, 0, "GB-ENG", reference.calendar, loading)
    level = fit_level(
        history, history.values - calendar.effects, 0, reference.cycle, loading, False
    )
    return SeasonalShape(calendar.shared_coefficients, level.cycle)


def main() -> None:
    rows = pd.read_csv(Path(sys.argv[1], "england_daily/observations.csv.gz"), parse_dates=["date"])
    archive = Archive.from_rows(rows.assign(cohort="all", known_on=rows["date"]))
    trusts = [
        series
        for history in archive.histories.values()
        if (series := history.filter_until(LAST_TRAINING_DAY).to_latest_series())
        and np.isfinite(series.values).sum() >= MIN_OBSERVED_DAYS
    ]
    shape = EMPTY_SHAPE
    # Each pass shrinks towards the previous mean, which removes the bias towards zero.
    for _ in range(3):
        shapes = [estimate_shape(series, shape) for series in trusts]
        shape = SeasonalShape(
            np.mean([fitted.calendar for fitted in shapes], axis=0),
            np.mean([fitted.cycle for fitted in shapes], axis=0),
        )
    content = {
        "source": "NHS England, Urgent and Emergency Care Daily Situation Reports (OGL v3.0)",
        "trust_count": len(trusts),
        "last_training_day": LAST_TRAINING_DAY.isoformat(),
        "calendar": shape.calendar.round(5).tolist(),
        "cycle": shape.cycle.round(5).tolist(),
    }
    output_path = Path(str(files("app.forecasting.long_range") / "hospital_shape.json"))
    output_path.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    main()
