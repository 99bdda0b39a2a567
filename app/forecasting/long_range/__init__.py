"""Daily forecasts to a year ahead."""
