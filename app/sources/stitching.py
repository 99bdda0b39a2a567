"""Joins tables that each have a scale of their own, as Google Trends gives them."""

import pandas as pd

from app.sources.errors import SourceError

MIN_SHARED_VALUES = 4


def compute_scale_factor(old: pd.DataFrame, new: pd.DataFrame) -> float:
    """What puts `new` on the scale of `old`. Both are indexed by day, with a column a term.

    A ratio of sums over all terms, so that rounding in the small values counts for little.
    """
    old, new = old.align(new, join="inner")
    shared = ((old > 0) & (new > 0)).to_numpy()
    if shared.sum() < MIN_SHARED_VALUES:
        raise SourceError(
            "There are too few searches to put new days on the scale of earlier ones. "
            "Choose a wider region or more common terms."
        )
    return float(old.to_numpy()[shared].sum() / new.to_numpy()[shared].sum())


def append_rescaled(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """`old`, untouched, and then the later days of `new`: no value depends on a later peak."""
    if old.empty:
        return new
    later = new[new.index > old.index.max()]
    return old if later.empty else pd.concat([old, later * compute_scale_factor(old, new)])
