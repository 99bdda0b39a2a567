"""Which kinds of site are forecast worse: Arehart et al.'s regression of RMSE across states."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.errors import InputError
from app.stats.ols import OlsRegression


class ErrorRegression(NamedTuple):
    effects: pd.DataFrame
    """By attribute: the change in RMSE for one standard deviation more, its error, t and p."""
    site_count: int
    adjusted_r_squared: float
    p_value: float


def regress_errors(errors: pd.Series, attributes: pd.DataFrame) -> ErrorRegression:
    """Both are indexed by site. A site without an error, or short of an attribute, is left out."""
    complete_rows = attributes.reindex(errors.dropna().index).dropna()
    if len(complete_rows) < attributes.shape[1] + 3:
        raise InputError(
            f"{len(complete_rows)} scored sites have every attribute, and the regression needs "
            f"{attributes.shape[1] + 3}. Check that the sites' names match."
        )
    standardized = ((complete_rows - complete_rows.mean()) / complete_rows.std()).fillna(0)
    design, outcome = (
        np.column_stack([np.ones(len(complete_rows)), standardized]),
        errors[complete_rows.index].to_numpy(),
    )
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise InputError("One attribute is the same for every site, or follows from the others.")
    fit, mean_only = OlsRegression(design, outcome), OlsRegression(design[:, :1], outcome)
    effects = pd.DataFrame(
        {
            "effect": fit.estimates,
            "error": fit.standard_errors,
            "t": fit.t_values,
            "p": fit.p_values,
        },
        index=["constant", *complete_rows.columns],
    )
    unexplained = (fit.squared_error / fit.degrees_of_freedom) / (
        mean_only.squared_error / mean_only.degrees_of_freedom
    )
    return ErrorRegression(
        effects, len(complete_rows), 1 - unexplained, fit.run_f_test(mean_only)[1]
    )
