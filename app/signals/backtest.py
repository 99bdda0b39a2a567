"""Whether a signal improves forecasts: a backtest of one small regression with it and without.

Correlation cannot say, since any two series that trend together correlate.
"""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
from scipy.special import stdtr

from app.signals.screening import MAX_LAG
from app.signals.transforms import stabilize_variance
from app.stats.windows import build_future_windows, build_trailing_windows
from app.timeseries.series import DAILY, WEEKLY, Floats, History, Series, interpolate_gaps

Kind = Literal["helps", "promising", "no-gain", "harms", "untested"]

HORIZON = {DAILY: 14, WEEKLY: 4}
TRAINING_STEPS = 365
MIN_TRAINING_ROWS = 21
ORIGINS, MIN_ORIGINS = 48, 12
RIDGE_PENALTY = 30.0
MIN_GAIN, PROMISING_GAIN = 0.02, 0.05
SIGNIFICANCE = 0.025
MAX_CACHE_ENTRIES = 5000


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    reading: str
    forecasts: int = 0
    gain: float | None = None
    """The share of the mean absolute error that the signal removes; negative when it adds."""
    error_with: float | None = None
    error_without: float | None = None


# Keyed by a hash of the inputs, so that reloading a page repeats no backtest.
_verdict_cache: dict[bytes, Verdict] = {}


class Backtest:
    """A rolling-origin backtest of one target, using only the data known at each origin."""

    def __init__(self, history: History, latest: Series) -> None:
        self._history, self._latest = history, latest
        self._horizon = HORIZON[latest.step]
        self._target_inputs_by_origin: dict[int, tuple[Series, Floats, Floats] | None] = {}

    def evaluate_signal(self, signal: History) -> Verdict:
        key = b"".join(
            hashlib.sha256(np.array(columns, float).data).digest()
            for columns in (
                (self._latest.ordinals, self._latest.values),
                *(
                    (history.days, history.known_on, history.values)
                    for history in (self._history, signal)
                ),
            )
        )
        if len(_verdict_cache) >= MAX_CACHE_ENTRIES:
            _verdict_cache.clear()
        return _verdict_cache.get(key) or _verdict_cache.setdefault(
            key, self._compute_verdict(signal)
        )

    def _compute_verdict(self, signal: History) -> Verdict:
        origins, stride = self._select_origins(signal)
        origin_errors = [
            errors
            for origin in origins
            if (errors := self._compute_errors(signal, origin)) is not None
        ]
        if len(origin_errors) < MIN_ORIGINS:
            return Verdict("untested", "It has too little history beside this count to be tested.")
        (errors_without, errors_with), (root_without, root_with) = np.array(
            origin_errors
        ).transpose(1, 2, 0)
        gain = (
            float(1 - errors_with.mean() / errors_without.mean())
            if errors_without.mean() > 1e-9
            else 0.0
        )
        # Tested on square roots, so that one surge does not dominate the other origins.
        p_value = _compute_gain_p_value(root_without - root_with, (self._horizon - 1) // stride)
        change = (
            f"{abs(gain):.0%} {'smaller' if gain > 0 else 'larger'} "
            f"over {len(origin_errors)} forecasts"
        )
        kind: Kind = "no-gain"
        interpretation = f"Errors were {change}, which could be chance."
        if abs(gain) < MIN_GAIN:
            interpretation = f"It made no real difference over {len(origin_errors)} forecasts."
        elif (p_value if gain > 0 else 1 - p_value) < SIGNIFICANCE:
            kind, interpretation = (
                "helps" if gain > 0 else "harms",
                f"With it, errors were {change}.",
            )
        elif gain >= PROMISING_GAIN:
            kind = "promising"
        return Verdict(
            kind,
            interpretation,
            len(origin_errors),
            gain,
            float(errors_with.mean()),
            float(errors_without.mean()),
        )

    def _select_origins(self, signal: History) -> tuple[list[int], int]:
        """Spread origins over the shared history, on a fixed calendar so results are stable."""
        if not len(signal.days):
            return [], 1
        target, step = self._latest, self._latest.step
        first = signal.days[0] + step * (MIN_TRAINING_ROWS + self._horizon)
        days = target.ordinals[MIN_TRAINING_ROWS + self._horizon : -self._horizon]
        days = days[(days >= first) & (days <= signal.days[-1])]
        # No daily stride is 7, which would try one weekday only.
        strides = (2, 3, 5, 9) if step == DAILY else (1, 2, 4)
        stride = max(
            candidate
            for candidate in strides
            if candidate * ORIGINS <= len(days) or candidate == strides[0]
        )
        return days[days // step % stride == 0][-2 * ORIGINS :].tolist(), stride

    def _compute_errors(self, signal: History, origin: int) -> Floats | None:
        """Mean absolute errors without the signal and with it: as counts, then as square roots."""
        if origin not in self._target_inputs_by_origin:
            self._target_inputs_by_origin[origin] = self._build_target_inputs(
                date.fromordinal(origin)
            )
        target_inputs, known_signal = (
            self._target_inputs_by_origin[origin],
            signal.filter_until(date.fromordinal(origin)).to_latest_series(),
        )
        if target_inputs is None or known_signal is None:
            return None
        target, roots, target_features = target_inputs
        reporting_lag = target.last_day - known_signal.last_day
        values = known_signal.align_to(replace(target, start=target.start - reporting_lag))
        first = int(np.isfinite(values).argmax())
        actual = self._latest.get_values_at(target.get_future_ordinals(self._horizon)).clip(0)
        rows = slice(first, -self._horizon)
        if (
            reporting_lag.days > MAX_LAG[target.step] * target.step
            or np.isfinite(values[rows]).sum() < MIN_TRAINING_ROWS
            or np.isnan(actual).all()
        ):
            return None
        all_features = np.hstack(
            [target_features, _build_signal_features(interpolate_gaps(values), roots, target.step)]
        )
        changes = (build_future_windows(roots, self._horizon) - roots[:, None])[rows]
        forecasts = np.array(
            [
                roots[-1] + _predict_ridge(x[rows], changes, x[-1], target_features.shape[1])
                for x in (target_features, all_features)
            ]
        ).clip(0)
        return np.nanmean(np.abs([forecasts**2 - actual, forecasts - np.sqrt(actual)]), axis=2)

    def _build_target_inputs(self, origin: date) -> tuple[Series, Floats, Floats] | None:
        known_target = self._history.filter_until(origin).to_latest_series()
        if known_target is None or known_target.step != self._latest.step:
            return None
        target = known_target.tail(TRAINING_STEPS)
        roots = np.sqrt(interpolate_gaps(target.values).clip(0))
        features = [_compute_momentum(roots, target.step)]
        if target.step == DAILY:
            features.append(np.eye(7)[target.ordinals % 7])
        return target, roots, np.hstack(features)


def _compute_momentum(values: Floats, step: int) -> Floats:
    """Return the differences between trailing means over spans of up to two months."""
    spans = (1, 3, 7, 14, 28, 56) if step == DAILY else (1, 2, 3, 5, 8)
    means = (
        build_trailing_windows(values, spans[-1])[:, ::-1].cumsum(axis=1)[:, np.array(spans) - 1]
        / spans
    )
    return -np.diff(means, axis=1)


def _build_signal_features(values: Floats, roots: Floats, step: int) -> Floats:
    """Return the signal's momentum and its residual from a regression on the target's level."""
    values = stabilize_variance(values)
    x, y = (
        build_trailing_windows(column - column.mean(), WEEKLY // step).mean(1)
        for column in (roots, values)
    )
    return np.column_stack([_compute_momentum(values, step), y - x * (x @ y) / (x @ x + 1e-9)])


def _predict_ridge(
    features: Floats, changes: Floats, latest_features: Floats, target_feature_count: int
) -> Floats:
    """Columns from `target_feature_count` on are shrunk by half, or their noise would hide any
    gain.
    """
    scale = np.sqrt(np.mean(features**2, axis=0))
    scale = np.where(scale > 1e-6, scale, np.inf)
    x = features / scale
    penalties = np.where(
        np.arange(len(scale)) < target_feature_count, RIDGE_PENALTY, max(RIDGE_PENALTY, len(x))
    )
    return latest_features / scale @ np.linalg.solve(x.T @ x + np.diag(penalties), x.T @ changes)


def _compute_gain_p_value(gains: Floats, overlap: int) -> float:
    """Diebold and Mariano's one-sided p-value, where each origin overlaps `overlap` more."""
    count = len(gains)
    covariances = (
        np.correlate(gains - gains.mean(), gains - gains.mean(), "full")[count - 1 :] / count
    )
    variance = covariances[0] + 2 * max(covariances[1 : overlap + 1].sum(), 0)
    degrees_of_freedom = max(count / (overlap + 1) - 1, 1)
    return float(stdtr(degrees_of_freedom, -gains.mean() / np.sqrt(variance / count + 1e-18)))
