"""Keeps one patient's predicted probabilities out of every sum, and so out of any difference.

A series counts whole groups of patients with the same unit, ICU state and ventilation state. If
each small group has a past average in place of its own probabilities, any linear combination of
series depends only on averages and on sums over at least `MIN_GROUP_SIZE` patients.
"""

from collections.abc import Callable

import numpy as np

from app.patients.panel import OUTSIDE, Indices, Panel
from app.timeseries.series import Floats

MIN_GROUP_SIZE = 5
MAX_REFERENCE_ROWS = 200


def predict_anonymized(
    predict_rows: Callable[[Indices], Floats], panel: Panel, rows: Indices
) -> Floats:
    """Return `predict_rows(rows)`, with the small groups of `panel.last_day` replaced."""
    days, probabilities = panel.days, predict_rows(rows).copy()
    states = 4 * (days.unit != OUTSIDE) + 2 * days.icu + days.ventilated
    groups = 8 * days.unit.astype(int) + states
    patients = panel.episodes.patient[days.episode]
    is_today = days.day == panel.last_day
    is_former = ~np.isin(patients, patients[is_today])
    for group, size in zip(*np.unique(groups[is_today], return_counts=True), strict=True):
        if size >= MIN_GROUP_SIZE:
            continue
        # Former patients of this group, or else of its state, or else of any.
        candidates = (
            np.flatnonzero(is_former & is_similar)[-MAX_REFERENCE_ROWS:]
            for is_similar in (groups == group, states == group % 8, True)
        )
        reference_rows = next(
            (indices for indices in candidates if len(set(patients[indices])) >= MIN_GROUP_SIZE),
            None,
        )
        probabilities[(is_today & (groups == group))[rows]] = (
            0.5 if reference_rows is None else predict_rows(reference_rows).mean(axis=0)
        )
    return probabilities
