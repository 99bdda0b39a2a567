"""Repairs feed artifacts that arrive a day at a time, which no single file reveals."""

from dataclasses import replace

import numpy as np

from app.core.series_key import FLOW_MEASURES, HOSPITAL_COUNTS
from app.quality.feed_artifacts import LARGE_COUNT, find_placeholder_runs, find_weekly_totals
from app.timeseries.series import DAILY, WEEKLY, Series


def repair_feed_artifacts(series: Series) -> tuple[Series, tuple[str, ...]]:
    if series.step != DAILY or series.key.measure not in HOSPITAL_COUNTS:
        return series, ()
    observed = np.flatnonzero(np.isfinite(series.values))
    values = series.values[observed]
    if series.key.measure in FLOW_MEASURES:
        totals = observed[find_weekly_totals(observed, values)]
        if len(totals):
            repaired = series.values[: totals[-1] + 1].copy()
            repaired[max(totals[0] - WEEKLY + 1, 1) :] = np.nan
            repaired[totals] = series.values[totals] / WEEKLY
            note = "The newest counts seem to be weekly totals, so each is divided by seven."
            return replace(series, values=repaired), (note,)
    if values[-1] == 0:
        for start, stop in find_placeholder_runs(values)[-1:]:
            is_recent = stop == len(values) and 1 < stop - start <= WEEKLY
            if is_recent and values[start - 1] >= LARGE_COUNT:
                note = (
                    f"The last {stop - start} counts are zero after {values[start - 1]:,.0f}, and "
                    "are held back as days not filled in."
                )
                return replace(series, values=series.values[: observed[start - 1] + 1]), (note,)
    return series, ()
