"""Detects the public holiday calendar of a site that has no country set."""

import numpy as np

from app.forecasting.preprocessing.stability import compute_stability_score
from app.timeseries.calendar import compute_year_end_effect, is_holiday, to_weekdays
from app.timeseries.series import DAILY, Series, interpolate_gaps

CANDIDATE_COUNTRIES = ("US", "CA", "GB-ENG", "DE", "FR", "IT", "ES", "NL", "AU", "BR", "IN", "JP")
HISTORY_DAYS = 3 * 364
# In standard errors, and high because the best of several calendars is taken.
MIN_Z_SCORE = 3.0


def detect_country(series: Series) -> str | None:
    """Return the country whose holidays match dips in the counts. Only for stable daily series."""
    if series.step != DAILY or compute_stability_score(series) < 0.5:
        return None
    series = series.tail(HISTORY_DAYS)
    roots = np.sqrt(interpolate_gaps(series.values).clip(0))
    dips = (roots[:-14] + roots[14:]) / 2 - roots[7:-7]
    # A morning census shows a holiday on the day after it.
    dips, days = dips[:-1] + dips[1:], series.ordinals[7:-8]
    dips = (dips / (1.48 * np.median(np.abs(dips)) + 1e-9)).clip(-4, 4)
    workday_mask = (to_weekdays(days) < 5) & (compute_year_end_effect(days) == 0)

    def compute_z_score(country: str) -> float:
        holiday_mask = workday_mask & is_holiday(country, days)
        return dips[holiday_mask].sum() / np.sqrt(holiday_mask.sum() + 1)

    best_country = max(CANDIDATE_COUNTRIES, key=compute_z_score)
    return best_country if compute_z_score(best_country) > MIN_Z_SCORE else None
