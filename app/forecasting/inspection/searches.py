"""Which search terms the averaged regressions rely on, and how well each variant fits."""

from typing import get_args

import numpy as np

from app.core import formatting
from app.forecasting.inspection.section import Cell, Section, zip_columns
from app.forecasting.models.search_average import SearchAverage
from app.stats.subset_regression import Method, fit_subsets
from app.timeseries.snapshot import Snapshot

METHOD_NAMES = {
    "aic": "Best by AIC",
    "bic": "Best by BIC",
    "all": "Average of all",
    "top": "Average of the top",
}


def build_search_sections(model: SearchAverage, snapshot: Snapshot) -> list[Section]:
    design = model.build_design(snapshot, 0)
    fits = {
        cochrane_orcutt: fit_subsets(design.terms, design.outcome, cochrane_orcutt)
        for cochrane_orcutt in (False, True)
    }
    variants: list[list[Cell]] = []
    for corrected, subsets in fits.items():
        for method in get_args(Method):
            weights = subsets.compute_weights(method)
            statistics = (subsets.adjusted_r_squared, subsets.durbin_watson, subsets.rho)
            name = METHOD_NAMES[method] + ", Cochrane-Orcutt" * corrected
            variants.append(
                [name, int((weights > 0).sum()), *(np.array(statistics) @ weights).tolist()]
            )

    selected_fit = fits[model.cochrane_orcutt]
    inclusion = selected_fit.compute_weights("all") @ selected_fit.included
    likely = [
        name for name, probability in zip(design.names, inclusion, strict=True) if probability > 0.5
    ]
    terms = zip_columns(
        design.names, inclusion, selected_fit.compute_weights(model.method) @ selected_fit.slopes
    )
    uncorrected_durbin_watson = (
        fits[False].compute_weights(model.method) @ fits[False].durbin_watson
    )
    return [
        Section(
            "Search terms",
            f"Over {formatting.format_count(len(selected_fit.rho), 'regression')}, "
            f"the terms more likely in than "
            f"out are: {', '.join(likely) or 'none'}.",
            ["Term, scaled to a peak of 1", "Inclusion probability", "Coefficient"],
            [terms[index] for index in np.argsort(-inclusion)],
        ),
        Section(
            "Variants",
            "Uncorrected errors persist (Durbin-Watson under 1.5), so Cochrane-Orcutt is needed."
            if uncorrected_durbin_watson < 1.5
            else "Uncorrected errors hardly persist, so Cochrane-Orcutt changes little.",
            ["Method", "Models", "Adjusted R²", "Durbin-Watson", "Rho"],
            variants,
        ),
    ]
