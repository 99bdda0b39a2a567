"""Scores whether a weekly series follows the northern influenza season."""

import numpy as np

from app.timeseries.calendar import compute_days_from_new_year
from app.timeseries.series import Series

INFLUENZA_COHORTS = ("flu", "influenza")
HISTORY_WEEKS, MIN_WEEKS_PER_SEASON = 156, 10
# The ratios of winter to summer counts at which the evidence is 0 and 1.
SEASONAL_RATIOS = (4.0, 8.0)


def compute_winter_evidence(series: Series) -> float:
    """Return 1 if counts have been high in November to March and low in June to September.

    Until `series` covers both seasons, return 1 for an influenza cohort and 0 for any other.
    """
    series = series.tail(HISTORY_WEEKS)
    days, is_finite = compute_days_from_new_year(series.ordinals), np.isfinite(series.values)
    winter = series.values[is_finite & (days >= -61) & (days <= 90)].clip(0)
    summer = series.values[is_finite & ((days >= 151) | (days <= -92))].clip(0)
    if min(len(winter), len(summer)) < MIN_WEEKS_PER_SEASON:
        is_influenza = series.key.cohort.lower() in INFLUENZA_COHORTS
        # A wave in the northern summer contradicts the name.
        has_summer_wave = len(summer) > 0 and summer.max() > 0.5 * np.nanmax(series.values)
        return float(is_influenza and not has_summer_wave)
    # Root mean squares, so that one summer wave outweighs several quiet summers.
    winter_size, summer_size = (np.sqrt(np.mean(part**2)) for part in (winter, summer))
    return float(np.interp(winter_size / (summer_size + 1e-9), SEASONAL_RATIOS, [0, 1]))
