from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.stattools import durbin_watson

from app.core.errors import InputError
from app.forecasting.evaluation.error_regression import regress_errors
from app.forecasting.forecast import MEDIAN
from app.forecasting.inspection.models import inspect_model
from app.forecasting.models.search_average import SearchAverage
from app.stats.subset_regression import fit_subsets
from tests.forecasting.builders import ORIGIN, make_history, make_inputs

RNG = np.random.default_rng(0)
TERMS = RNG.gamma(4, 5, (123, 20))
COUNTS = (
    20
    + 3 * TERMS[:, 0]
    + TERMS[:, 1]
    + np.convolve(RNG.normal(0, 2, 123), 0.7 ** np.arange(20))[:123]
)


def test_every_subset_agrees_with_statsmodels():
    subsets = fit_subsets(TERMS[:, :4], COUNTS)
    assert len({tuple(row) for row in subsets.included}) == 15
    for index, row in enumerate(subsets.included):
        fit = sm.OLS(COUNTS, sm.add_constant(TERMS[:, :4][:, row])).fit()
        assert np.r_[subsets.drift[index], subsets.slopes[index, row]] == pytest.approx(fit.params)
        actual = (subsets.aic, subsets.bic, subsets.adjusted_r_squared, subsets.durbin_watson)
        expected = [fit.aic, fit.bic, fit.rsquared_adj, durbin_watson(fit.resid)]
        assert np.array(actual)[:, index] == pytest.approx(expected)


def test_cochrane_orcutt_agrees_with_a_plain_loop_and_carries_the_last_residual():
    terms, counts = TERMS[:120, :3], COUNTS[:120]
    subsets = fit_subsets(terms, counts, cochrane_orcutt=True)
    forecasts = subsets.compute_forecasts(terms[-1], counts[-1], TERMS[120:, :3])
    for index, row in enumerate(subsets.included):
        x, rho = sm.add_constant(TERMS[:, :3][:, row]), 0
        for _ in range(30):
            fit = sm.OLS(counts[1:] - rho * counts[:-1], x[1:120] - rho * x[:119]).fit()
            residuals = counts - x[:120] @ fit.params
            rho = residuals[1:] @ residuals[:-1] / (residuals[:-1] @ residuals[:-1])
        expected = x[120:] @ fit.params + residuals[-1] * rho ** np.arange(1, 4)
        assert forecasts[index] == pytest.approx(expected, rel=1e-5)
        assert subsets.durbin_watson[index] == pytest.approx(durbin_watson(fit.resid), rel=1e-5)


def test_weights_are_the_models_probabilities():
    subsets = fit_subsets(TERMS[:, :6], COUNTS)
    odds = np.exp(-(subsets.bic - subsets.bic.min()) / 2)
    assert subsets.compute_weights("all") == pytest.approx(odds / odds.sum())
    assert ((subsets.compute_weights("top") > 0) == (odds >= 0.05)).all()
    assert (
        subsets.compute_weights("aic")[subsets.aic.argmin()]
        == subsets.compute_weights("bic").max()
        == 1
    )


def make_late_snapshot(**terms):
    late = make_history(COUNTS[:120], "cases", step=7, end=ORIGIN - timedelta(21))
    return replace(
        make_inputs(COUNTS, measure="cases", step=7, **terms), target=late
    ).build_snapshot(ORIGIN)


@pytest.mark.parametrize("method", ["aic", "bic", "all", "top"])
@pytest.mark.parametrize("corrected", [False, True])
def test_late_count_is_nowcast_and_interval_widens_after_search_data_ends(method, corrected):
    snapshot = make_late_snapshot(**{f"search_{n}": TERMS[:, n] for n in range(4)})
    quantiles = SearchAverage(None, method, corrected, "none").predict(snapshot, 5).quantiles
    assert quantiles[:3, MEDIAN] == pytest.approx(COUNTS[120:], abs=8)
    widths = quantiles[:, -2] - quantiles[:, 1]
    assert widths[3] > 3 * widths[2]


def test_many_terms_are_screened_down_and_copies_dropped():
    terms = {f"search_{n}": TERMS[:, n] for n in range(20)} | {"search_copy": TERMS[:, 0]}
    inclusion, variants = inspect_model(SearchAverage(most_terms=6), make_late_snapshot(**terms))
    assert len(inclusion.rows) == 6
    assert {name for name, probability, _ in inclusion.rows if probability > 0.99} == {
        "search_0",
        "search_1",
    }
    assert len(variants.rows) == 8


def test_errors_across_sites_are_regressed_on_standardised_attributes():
    attributes, errors = (
        pd.DataFrame(TERMS[:30, :2], columns=["beds", "age"]),
        pd.Series(COUNTS[:30]),
    )
    regression = regress_errors(errors, attributes)
    expected = sm.OLS(
        errors, sm.add_constant((attributes - attributes.mean()) / attributes.std())
    ).fit()
    assert regression.effects[["effect", "error"]].to_numpy() == pytest.approx(
        np.c_[expected.params, expected.bse]
    )
    assert (regression.adjusted_r_squared, regression.p_value) == pytest.approx(
        (expected.rsquared_adj, expected.f_pvalue)
    )
    with pytest.raises(InputError, match="needs 5"):
        regress_errors(errors[:4], attributes)
    with pytest.raises(InputError, match="same for every site"):
        regress_errors(errors, attributes.assign(age=1))
