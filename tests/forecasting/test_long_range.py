"""The long-range model, on simulated series whose true shape is known."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson
from typer.testing import CliRunner

from app.cli import build_cli
from app.core.errors import ModelFitError
from app.forecasting.forecast import LEVELS, MEDIAN
from app.forecasting.long_range.model import Location, fit_long_range, fit_sibling
from app.forecasting.long_range.paths import continue_outlook, draw_paths, estimate_correlation
from app.settings.hemisphere import find_hemisphere
from tests.support.long_range import LAST_DAY, make_series, simulate_seasonal_counts

NORTH = Location("GB-ENG", "north")


def get_month_median(fit, month):
    months = np.array([date.fromordinal(day).month for day in fit.days])
    return fit.quantiles[months == month, MEDIAN].mean()


def compute_winter_ratio(fit):
    return get_month_median(fit, 2) / get_month_median(fit, 7)


def test_own_annual_cycle_is_learned():
    fit = fit_long_range(make_series(simulate_seasonal_counts(100, 0.15)), 366, Location())
    assert compute_winter_ratio(fit) == pytest.approx(113 / 85, abs=0.06)
    assert not fit.notes


def test_poisson_counts_give_poisson_quantiles():
    fit = fit_long_range(make_series(simulate_seasonal_counts(30, 0)), 366, Location())
    assert fit.quantiles[:, LEVELS.index(0.95)].mean() == pytest.approx(
        poisson.ppf(0.95, 30), abs=1
    )


@pytest.mark.parametrize(
    ("hemisphere", "low", "high"), [("north", 1.02, 1.1), ("south", 0.9, 0.98), (None, 0.99, 1.01)]
)
def test_short_history_borrows_winter_of_its_hemisphere(hemisphere, low, high):
    fit = fit_long_range(
        make_series(simulate_seasonal_counts(500, 0, 60)), 366, Location(None, hemisphere)
    )
    assert low < compute_winter_ratio(fit) < high
    assert ("borrowed from other hospitals" in fit.notes[0]) == bool(hemisphere)


def test_short_history_borrows_from_siblings():
    siblings = [
        fit_sibling(make_series(simulate_seasonal_counts(100, 0.2, seed=seed)), NORTH).shape
        for seed in range(4)
    ]
    fit = fit_long_range(
        make_series(simulate_seasonal_counts(100, 0.2, 60)), 366, NORTH, siblings=siblings
    )
    assert compute_winter_ratio(fit) > 1.2 and "neighbouring sites" in fit.notes[0]


@pytest.mark.parametrize(
    ("country", "timezone", "expected"),
    [
        ("AU-NSW", "UTC", "south"),
        (None, "Africa/Johannesburg", "south"),
        ("US", "UTC", "north"),
        ("SG", "UTC", None),
        (None, "UTC", None),
    ],
)
def test_hemisphere_comes_from_country_or_timezone(country, timezone, expected):
    assert find_hemisphere(country, timezone) == expected


@pytest.mark.parametrize("disruption", ["pandemic", "closure", "break"])
def test_disruption_does_not_become_seasonal(disruption):
    last_day = date(2022, 12, 31) if disruption == "pandemic" else LAST_DAY
    counts, breaks = simulate_seasonal_counts(200, 0, last_day=last_day), ()
    days = pd.date_range(end=last_day, periods=len(counts))
    if disruption == "pandemic":
        counts[(days.month == 2) & (days.year > 2020)] *= 1.4
    elif disruption == "closure":
        counts[(days.month == 2) & (days.year == 2026)] = 0
    else:
        counts[days < "2026-03-01"] *= 1.3
        breaks = (date(2026, 3, 1),)
    fit = fit_long_range(make_series(counts, last_day=last_day), 366, Location(), breaks)
    assert get_month_median(fit, 2) == pytest.approx(200, rel=0.06)


@pytest.mark.parametrize("seed", range(12))
def test_quantiles_are_valid_for_irregular_series(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson([0, 0.2, 3, 900][seed % 4], rng.integers(60, 500)).astype(float)
    counts[1:-1][rng.random(len(counts) - 2) < 0.3] = np.nan
    if seed > 7:
        counts[-rng.integers(1, 40) :] = 0
    fit = fit_long_range(make_series(counts), 366, NORTH)
    paths = draw_paths(fit, fit.days, fit.quantiles, "unit", 0.2)
    assert (np.diff(fit.quantiles) >= 0).all() and paths.min() >= 0
    assert paths.max() < 10 * np.nanmax(counts) + 10


def test_partial_last_count_does_not_lower_forecast():
    counts = simulate_seasonal_counts(500, 0, 90)
    whole, partial = (
        fit_long_range(make_series(np.append(counts, last)), 366, NORTH) for last in (500, 20)
    )
    assert partial.quantiles.mean() == pytest.approx(whole.quantiles.mean(), rel=0.01)


def test_too_few_counts_are_rejected():
    with pytest.raises(ModelFitError, match="28 days"):
        fit_long_range(make_series([5] * 27), 366, NORTH)


def test_paths_keep_quantiles_and_measured_correlation():
    common = simulate_seasonal_counts(50, 0)
    fits = [
        fit_long_range(make_series(common + simulate_seasonal_counts(50, 0, seed=seed)), 366, NORTH)
        for seed in (1, 2)
    ]
    correlation = estimate_correlation(fits)
    first, second = (
        draw_paths(fit, fit.days, fit.quantiles, str(index), correlation)
        for index, fit in enumerate(fits)
    )
    assert np.corrcoef(first[200], second[200])[0, 1] == pytest.approx(0.5, abs=0.15)
    assert np.quantile(first, 0.9, axis=1) == pytest.approx(
        fits[0].quantiles[:, LEVELS.index(0.9)], rel=0.01
    )


def test_outlook_is_continued_without_step():
    days, quantiles = np.arange(100), np.full((100, len(LEVELS)), 50.0)
    joined = continue_outlook(days, quantiles, days[:35], quantiles[:35] + 20)[:, MEDIAN]
    assert (joined[:35] == 70).all() and abs(np.diff(joined)).max() < 3
    assert joined[-1] == pytest.approx(50, abs=0.1)


def test_forecast_command_extends_outlook_and_ignores_later_rows(tmp_path):
    counts = simulate_seasonal_counts(80, 0.1, 200)
    rows = pd.DataFrame(
        {"date": pd.date_range(end=LAST_DAY, periods=200), "site": "North", "census": counts}
    )

    def run_forecast(table, horizon):
        table.to_csv(tmp_path / "counts.csv", index=False)
        arguments = [
            "forecast",
            str(tmp_path / "counts.csv"),
            "--measure",
            "census",
            "--horizon",
            str(horizon),
        ]
        arguments += [
            "--as-of",
            str(LAST_DAY - timedelta(20)),
            "--output",
            str(tmp_path / "output.csv"),
        ]
        result = CliRunner().invoke(build_cli(), arguments)
        assert result.exit_code == 0, result.output
        return pd.read_csv(tmp_path / "output.csv")

    year = run_forecast(rows, 366)
    assert year.horizon.max() == 366
    assert year[year.horizon <= 35].equals(run_forecast(rows, 35))
    assert year.equals(run_forecast(rows[:-20], 366))
