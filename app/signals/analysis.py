"""The signal lab's analysis of one series, shared by its page, the API and the report."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from app.core.errors import InputError
from app.signals import hypothesis_tests
from app.signals.backtest import Backtest, Verdict
from app.signals.changepoints import Trend, detect_trends
from app.signals.hypothesis_tests import Cointegration, Components, Granger, UnitRoot
from app.signals.screening import build_lag_matrix, compute_correlations, screen_covariates
from app.signals.transforms import stabilize_variance
from app.timeseries.series import Floats, Series, interpolate_gaps
from app.timeseries.snapshot import Snapshot

DEFAULT_WINDOW, MIN_WINDOW, MAX_WINDOW = 365, 28, 1456
MAX_BACKTESTED_SIGNALS = 24
MAX_COMPARED_SIGNALS = 8

_INACTIVE_VERDICT = Verdict("untested", "It has stopped arriving, never changes, or is too new.")
_SKIPPED_VERDICT = Verdict("untested", "Other signals correlate more. Open this one to test it.")
_VERDICT_ORDER = ("helps", "promising", "no-gain", "harms", "untested")


@dataclass(frozen=True)
class Finding:
    signal: str
    last_day: date
    lag: int | None
    """Where Spearman's correlation is strongest, in steps of the target."""
    spearman: float | None
    verdict: Verdict


@dataclass(frozen=True)
class Matrix:
    """Spearman correlations at lag 0, the target first."""

    names: list[str]
    correlations: list[list[float | None]]


@dataclass(frozen=True)
class Survey:
    """All of a series' signals side by side, the most useful first."""

    first_day: date
    last_day: date
    step_days: int
    unit_root: UnitRoot | None
    trends: list[Trend]
    findings: list[Finding]
    matrix: Matrix
    components: Components | None


@dataclass(frozen=True)
class Profile:
    """One signal in depth. A test is null when there is too little to run it on."""

    finding: Finding
    spearman_by_lag: list[float | None]
    pearson_by_lag: list[float | None]
    unit_root: UnitRoot | None
    granger: list[Granger]
    granger_reading: str | None
    cointegration: Cointegration | None
    trends: list[Trend]


class SignalAnalysis:
    """Plots and tests cover the last `window` steps; backtests use all available history."""

    def __init__(self, snapshot: Snapshot, window: int = DEFAULT_WINDOW) -> None:
        self.target = snapshot.target.tail(window)
        self.signals = {series.key.measure: series for series in snapshot.related}
        self._histories = {history.key.measure: history for history in snapshot.inputs.related}
        self._screened = {
            covariate.name: covariate
            for covariate in screen_covariates(self.target, snapshot.related)
        }
        self._backtest = Backtest(snapshot.inputs.target, snapshot.target)

    def build_survey(self) -> Survey:
        target, backtested_names = self.target, list(self._screened)[:MAX_BACKTESTED_SIGNALS]
        findings = [self._build_finding(name, name in backtested_names) for name in self.signals]
        findings.sort(
            key=lambda finding: (
                _VERDICT_ORDER.index(finding.verdict.kind),
                -(finding.verdict.gain or 0),
                -abs(finding.spearman or 0),
            )
        )
        compared = [finding.signal for finding in findings if finding.lag is not None][
            :MAX_COMPARED_SIGNALS
        ]
        names = [target.key.measure, *compared]
        rows = np.array([target.values, *map(self.align_signal, compared)])
        complete = rows[:, np.isfinite(rows).all(axis=0)]
        has_variance = (
            len(compared) and len(complete.T) >= MIN_WINDOW and np.ptp(complete, axis=1).all()
        )
        return Survey(
            first_day=target.start,
            last_day=target.last_day,
            step_days=target.step,
            unit_root=_try_unit_root_test(target),
            trends=detect_trends(target),
            findings=findings,
            matrix=Matrix(
                names, [_to_nullable_list(compute_correlations(rows, row)) for row in rows]
            ),
            components=hypothesis_tests.compute_principal_components(names, complete.T)
            if has_variance
            else None,
        )

    def build_profile(self, name: str) -> Profile:
        if name not in self.signals:
            raise InputError(f"This series has no signal named {name!r}.")
        target, signal_window = self.target, self.get_signal_window(name)
        rows = build_lag_matrix(self.signals[name], target)
        overlap_indices = np.flatnonzero(np.isfinite(rows[0] + target.values))
        span = (
            slice(overlap_indices[0], overlap_indices[-1] + 1) if len(overlap_indices) else slice(0)
        )
        pair = (
            stabilize_variance(interpolate_gaps(rows[0, span])),
            stabilize_variance(interpolate_gaps(target.values[span])),
        )
        testable = hypothesis_tests.is_testable(*pair)
        granger = hypothesis_tests.run_granger_tests(*pair, target.step) if testable else []
        return Profile(
            finding=self._build_finding(name, backtest=True),
            spearman_by_lag=_to_nullable_list(compute_correlations(rows, target.values)),
            pearson_by_lag=_to_nullable_list(compute_correlations(rows, target.values, "pearson")),
            unit_root=_try_unit_root_test(signal_window),
            granger=granger,
            granger_reading=hypothesis_tests.interpret_granger_tests(granger) if granger else None,
            cointegration=hypothesis_tests.run_engle_granger_test(*pair) if testable else None,
            trends=detect_trends(signal_window),
        )

    def align_signal(self, name: str, lag: int = 0) -> Floats:
        """The signal `lag` steps before each of the target's days."""
        return build_lag_matrix(self.signals[name], self.target)[lag]

    def get_signal_window(self, name: str) -> Series:
        """The signal at its own step, since the target's window began."""
        signal = self.signals[name]
        steps = (signal.last_day - self.target.start).days // signal.step + 1
        return signal.tail(min(max(steps, 1), MAX_WINDOW))

    def _build_finding(self, name: str, backtest: bool) -> Finding:
        last_day, screened = self.signals[name].last_day, self._screened.get(name)
        if screened is None:
            return Finding(name, last_day, None, None, _INACTIVE_VERDICT)
        verdict = (
            self._backtest.evaluate_signal(self._histories[name]) if backtest else _SKIPPED_VERDICT
        )
        return Finding(name, last_day, screened.lag, screened.correlation, verdict)


def _try_unit_root_test(series: Series) -> UnitRoot | None:
    values = interpolate_gaps(series.values)
    return (
        hypothesis_tests.run_unit_root_test(values)
        if hypothesis_tests.is_testable(values)
        else None
    )


def _to_nullable_list(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
