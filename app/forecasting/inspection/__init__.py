"""Coefficients and diagnostics of the regression models, which refit in milliseconds."""
