"""Forecasts by the hour, up to 48 hours ahead."""
