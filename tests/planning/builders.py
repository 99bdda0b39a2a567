"""Wards with known forecasts, reconciled as the refit does it."""

from datetime import datetime, timedelta
from typing import NamedTuple
from zlib import crc32

import numpy as np

from app.core.series_key import SeriesKey
from app.forecasting.forecast import Forecast
from app.forecasting.hierarchy.reconciliation import filter_active_forecasts, reconcile_forecasts
from app.forecasting.model import compute_normal_quantiles
from app.planning.assessment import assess_capacity
from app.planning.capacity import Plan
from app.planning.data_warnings import FeedState
from app.planning.demand import compute_demands
from app.planning.overview import build_overview
from app.planning.probability_changes import compute_previous_probabilities
from app.timeseries.archive import Archive
from app.timeseries.series import History
from tests.forecasting.builders import ORIGIN as TODAY
from tests.forecasting.builders import make_history

YESTERDAY = TODAY - timedelta(1)
NOON = datetime.fromisoformat(f"{TODAY}T12:00Z")
LONG_AGO = TODAY - timedelta(900)


class Ward(NamedTuple):
    history: History
    forecast: Forecast


def make_key(site, measure="census", cohort="all"):
    return SeriesKey(site, cohort, measure)


def get_day(offset):
    return TODAY + timedelta(offset)


def make_ar1_noise(seed, days=200, autocorrelation=0.85):
    """Return unit-variance AR(1) noise that ends at zero."""
    rng = np.random.default_rng(crc32(str(seed).encode()))
    values = np.zeros(days)
    for index in range(1, days):
        values[index] = (
            autocorrelation * values[index - 1] + np.sqrt(1 - autocorrelation**2) * rng.normal()
        )
    return values[::-1]


def make_ward(
    site, level=20, *, to=None, spread=2.0, late=0, counts=None, step=1, origin=TODAY, **key_fields
):
    """Counts around `level`, and a forecast that runs straight from the last one to `to`."""
    series = make_key(site, **key_fields)
    if counts is None:
        counts = np.rint(level + 2 * make_ar1_noise(series)).clip(0)
    last_day = origin - timedelta(1 + late)
    ward_history = make_history(
        counts, series.measure, end=last_day, step=step, site=site, cohort=series.cohort
    )
    if late >= 14 * step:
        origin = last_day
    steps = ((origin - last_day).days + 14) // step
    median = np.linspace(counts[-1], counts[-1] if to is None else to, steps + 1)[1:]
    quantiles = compute_normal_quantiles(median, np.full(steps, float(spread))).clip(0)
    forecast_fields = (series, "ensemble", origin, last_day, float(counts[-1]), step)
    return Ward(ward_history, Forecast(*forecast_fields, quantiles))


def reconcile_wards(wards, timeline=Plan.timeline, today=TODAY):
    archive = Archive(ward.history for ward in wards)
    issued = reconcile_forecasts([ward.forecast for ward in wards], archive, today, timeline)
    return {forecast.key: forecast for forecast in issued}


def make_plan(beds, **plan_fields):
    """`beds` maps a site or a key to a number or a schedule."""
    schedules = {
        make_key(site) if isinstance(site, str) else site: (
            [(LONG_AGO, entry)] if isinstance(entry, int) else entry
        )
        for site, entry in beds.items()
    }
    return Plan(schedules, **plan_fields)


def make_assessment(wards, beds, today=TODAY, cohort="all", **plan_fields):
    plan = make_plan(beds, **plan_fields).apply_to_series({ward.history.key for ward in wards})
    forecasts = filter_active_forecasts(
        reconcile_wards(wards, plan.timeline).values(), plan.timeline
    )
    feeds = {
        ward.history.key: FeedState(
            ward.history.to_latest_series(),
            today,
            last_break=plan.timeline.get_last_break(ward.history.key.site, today),
        )
        for ward in wards
    }
    return assess_capacity(compute_demands(forecasts, feeds, today), plan, cohort, today)


def find_probability_changes(assessment, previous_demands):
    previous = compute_previous_probabilities(assessment, previous_demands)
    return build_overview(assessment, None, previous).probability_changes
