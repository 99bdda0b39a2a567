"""Detects invalid values. Only these are quarantined; anomalies are at most flagged."""

import pandas as pd

from app.core.series_key import FORECAST_MEASURES

# A signal can be negative or very large, so fewer sentinel values apply to it than to a count.
PLACEHOLDERS = (-9999, -99999, -999999, -9999999)
COUNT_PLACEHOLDERS = (*PLACEHOLDERS, -99, -999, 999999, 9999999, 99999999)

PLACEHOLDER_REASON = "a placeholder for a missing or suppressed value"
NEGATIVE_REASON = "a negative count"


def split_invalid_rows(observations: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the valid rows, and the invalid rows with an added `reason` column."""
    values = observations["value"]
    is_count = observations["measure"].isin(FORECAST_MEASURES)
    is_placeholder = values.isin(PLACEHOLDERS) | (is_count & values.isin(COUNT_PLACEHOLDERS))
    is_invalid = is_placeholder | (is_count & (values < 0))
    reasons = is_placeholder[is_invalid].map({True: PLACEHOLDER_REASON, False: NEGATIVE_REASON})
    return observations[~is_invalid], observations[is_invalid].assign(reason=reasons)
