"""A target and its covariates as one transformed table without gaps, and the inverse transform."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from app.core.errors import ModelFitError
from app.core.series_key import PEAK_CENSUS
from app.forecasting.forecast import NO_COVARIATES_REASON
from app.forecasting.model import Prediction, compute_normal_quantiles
from app.forecasting.models.bounds import clip_quantiles, require_counts
from app.signals.screening import Covariate, screen_covariates, select_correlated_covariates
from app.signals.transforms import Kind, Transform, select_linearizing_transform
from app.stats.var import Autoregression, compute_lag_criteria, compute_max_order
from app.timeseries.series import DAILY, Floats, Ordinals, Series, interpolate_gaps

MIN_STEPS = 12
MIN_SCREENED_STEPS = 21
MIN_WEEKDAY_DAYS = 28
MAX_SIGNALS = 5
SCREENED_SIGNALS = 2
MAX_ORDER = 10

WeekdayMethod = Literal["auto", "none", "dummies", "stl", "lags-1-7"]
Weekdays = Annotated[
    WeekdayMethod,
    Field(description="Weekly rhythm: a term for each day, STL first, or lags 1 and 7 alone."),
]
Signals = Annotated[
    tuple[str, ...] | None,
    Field(max_length=MAX_SIGNALS, description="With none chosen, the best two are found."),
]
Transforms = Annotated[
    Mapping[str, Kind] | None,
    Field(max_length=20, description="None, sqrt or log by measure, as in census=log."),
]
Lags = Annotated[
    int | None, Field(ge=1, le=28, description="How many steps back it looks; by AIC if not set.")
]
Window = Annotated[
    int, Field(ge=MIN_STEPS, le=1456, description="How many recent days or weeks to fit on.")
]


@dataclass(frozen=True, eq=False)
class MultivariateSystem:
    target: Series
    covariates: tuple[Covariate, ...]
    transforms: tuple[Transform, ...]
    levels: Floats
    """A column for each covariate, then the target."""
    weekdays: WeekdayMethod
    seasonal: Floats
    """What STL took out of the target; otherwise zeros."""

    @property
    def labels(self) -> list[str]:
        names = [*(covariate.name for covariate in self.covariates), self.target.key.measure]
        return [
            transform.format_label(name)
            for transform, name in zip(self.transforms, names, strict=True)
        ]

    @property
    def terms(self) -> Floats:
        return self._build_terms(self.target.ordinals)

    def compute_lag_table(self) -> dict[str, Floats]:
        terms = self.terms
        return compute_lag_criteria(
            self.levels, terms, compute_max_order(self.levels, terms, MAX_ORDER)
        )

    def choose_lags(self, order: int | None, criterion: str = "aic") -> tuple[int, ...]:
        if self.weekdays == "lags-1-7":
            return (1, 7)
        return tuple(range(1, 1 + (order or 1 + int(self.compute_lag_table()[criterion].argmin()))))

    def predict(
        self, model: Autoregression, steps: int, requested_names: Sequence[str] | None
    ) -> Prediction:
        mean, std = model.forecast_target(
            self.levels, self._build_terms(self.target.get_future_ordinals(steps))
        )
        mean += np.resize(self.seasonal[-7:], steps)
        quantiles = self.transforms[-1].invert_values(compute_normal_quantiles(mean, std))
        unstable = ["The fit is unstable as set, so its growth is capped."] * model.is_explosive
        late = [
            f"{covariate.name} is {covariate.delay_steps} "
            f"{'day' if self.target.step == DAILY else 'week'}"
            f"{'s' * (covariate.delay_steps > 1)} late, so it is used at that lag."
            for covariate in self.covariates
            if covariate.delay_steps
        ]
        inputs = tuple(covariate.name for covariate in self.covariates)
        unused = [
            f"{name} is left out: it is missing, out of date or too like another signal."
            for name in requested_names or ()
            if name not in inputs
        ]
        return Prediction(
            clip_quantiles(quantiles, self.target), inputs, (*late, *unused, *unstable)
        )

    def _build_terms(self, ordinals: Ordinals) -> Floats:
        constant = np.ones((len(ordinals), 1))
        if self.weekdays != "dummies":
            return constant
        # Centred, so that they add no drift. Sunday, ordinal 0, is the one left out.
        return np.hstack([constant, np.eye(7)[ordinals % 7, 1:] - 1 / 7])


def choose_system_covariates(
    target: Series, related: Sequence[Series], names: Sequence[str] | None
) -> list[Covariate]:
    """Return the up-to-date series in `names`, in order; if `names` is None, the best screened."""
    if names is not None:
        available = screen_covariates(
            target, [series for series in related if series.key.measure in names]
        )
        if names and not available:
            raise ModelFitError(
                f"No signal that is set ({', '.join(names)}) exists and is up to date."
            )
        return sorted(available, key=lambda covariate: names.index(covariate.name))
    # The peak nearly equals the census, and would displace a leading signal.
    others = [series for series in related if series.key.measure != PEAK_CENSUS]
    correlated = select_correlated_covariates(target, others)
    overlaps = [np.isfinite(covariate.values + target.values).sum() for covariate in correlated]
    # The fit starts where its shortest series does, so exclude those that would halve the history.
    min_overlap = max(MIN_SCREENED_STEPS, max(overlaps, default=0) / 2)
    return [
        covariate
        for covariate, days in zip(correlated, overlaps, strict=True)
        if days >= min_overlap
    ][:SCREENED_SIGNALS]


def fit_with_fallback[Fitted](
    fit: Callable[[Sequence[Covariate]], Fitted], covariates: Sequence[Covariate]
) -> Fitted:
    """Call `fit` with all `covariates`, dropping the last one after each failure."""
    if not covariates:
        raise ModelFitError(NO_COVARIATES_REASON)
    for count in range(len(covariates), 1, -1):
        with suppress(ModelFitError):
            return fit(covariates[:count])
    return fit(covariates[:1])


def build_system(
    target: Series,
    covariates: Sequence[Covariate],
    kinds: Mapping[str, Kind] | None = None,
    weekdays: WeekdayMethod = "auto",
) -> MultivariateSystem:
    start_index = max(
        (int(np.isfinite(covariate.values).argmax()) for covariate in covariates), default=0
    )
    target = target.tail(len(target.values) - start_index)
    days = len(target.values)
    require_counts(target, MIN_STEPS)

    def fit_configured_transform(name: str, values: Floats) -> Transform | None:
        kind = (kinds or {}).get(name)
        if kind in ("sqrt", "log") and values.min() < 0:
            raise ModelFitError(f"{name} has negative values, so it has no {kind}.")
        return Transform.from_values(kind, values) if kind else None

    counts = interpolate_gaps(target.values)
    # A count's noise grows about as its square root does.
    target_transform = fit_configured_transform(target.key.measure, counts) or Transform(
        "sqrt" if counts.min() >= 0 else "none"
    )
    transforms, columns = [], []
    for covariate in covariates:
        values = interpolate_gaps(covariate.values)[-days:]
        transform = fit_configured_transform(
            covariate.name, values
        ) or select_linearizing_transform(values, target_transform.apply(counts))
        transforms.append(transform)
        columns.append(transform.apply(values))
    levels = np.column_stack([*columns, target_transform.apply(counts)])

    if target.step != DAILY:
        weekdays = "none"
    elif weekdays == "auto":
        weekdays = "dummies" if days >= MIN_WEEKDAY_DAYS and _has_weekday_effect(levels) else "none"
    seasonal = _extract_weekly_component(levels) if weekdays == "stl" else np.zeros_like(levels)
    transforms.append(target_transform)
    return MultivariateSystem(
        target, (*covariates,), (*transforms,), levels - seasonal, weekdays, seasonal[:, -1]
    )


def _has_weekday_effect(levels: Floats) -> bool:
    """Whether any series' daily change differs by weekday: an F test at about the 1% level."""
    weeks = (len(levels) - 1) // 7
    changes = np.diff(levels, axis=0)[-7 * weeks :].reshape(weeks, 7, -1)
    between = weeks * changes.mean(axis=0).var(axis=0, ddof=1)
    return bool((between > 3 * changes.var(axis=0, ddof=1).mean(axis=0)).any())


def _extract_weekly_component(levels: Floats) -> Floats:
    from statsmodels.tsa.seasonal import STL

    if len(levels) < MIN_WEEKDAY_DAYS:
        raise ModelFitError(f"STL needs {MIN_WEEKDAY_DAYS} days of history.")
    return np.column_stack(
        [STL(column, period=7, seasonal=13).fit().seasonal for column in levels.T]
    )
