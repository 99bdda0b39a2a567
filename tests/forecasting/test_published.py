"""The papers' figures, through the product's own models."""

from itertools import takewhile

import pytest

from app.forecasting.models.registry import build_model
from benchmarks.experiments import turk, wang
from benchmarks.experiments.common import Peers, build_inputs, read_rows
from tests.support.shared_data import needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def turk_figures():
    figures = takewhile(
        lambda figure: "choice automatic" not in figure.name, turk.compute_figures(Peers())
    )
    return {figure.name: figure for figure in figures}


def test_turks_published_figures_reproduce_to_the_printed_digit(turk_figures):
    printed = [
        figure for figure in turk_figures.values() if isinstance(figure.published, int | float)
    ]
    assert len(printed) == 29
    for figure in printed:
        digits = 1 if "MAPE" in figure.name else figure.digits
        assert round(figure.measured, digits) == figure.published, figure.name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Trace statistic, rank at most 0", "42.16"),
        ("Trace statistic, rank at most 1", "20.89"),
        ("Trace statistic, rank at most 2", "1.19"),
        ("Its 5% limit, rank at most 0", "34.91"),
        ("Its 5% limit, rank at most 1", "19.96"),
        ("Its 5% limit, rank at most 2", "9.24"),
        ("No-trend test, p", "0.316"),
        ("14-day MAPE from 1 August, %", "6.44"),
        ("7-day MAPE over 88 origins, median, %", "10.48"),
        ("7-day MAPE over 88 origins, 95th percentile, %", "32.89"),
        ("Median of the last value carried forward, %", "10.04"),
    ],
)
def test_turks_figures_agree_with_statsmodels_to_more_digits(turk_figures, name, expected):
    assert f"{turk_figures[name].measured:.{len(expected.partition('.')[2])}f}" == expected


def test_turks_constant_and_changepoints_are_found(turk_figures):
    assert turk_figures["Constant, by the no-trend test"].measured == "inside"
    for name in (turk.TESTING, turk.BOT):
        figure = turk_figures[f"Changepoints, {name}"]
        assert figure.measured.endswith(figure.published)


def test_turks_rank_holds_at_only_three_origins_and_one_root_is_exactly_one():
    inputs = build_inputs(read_rows("atrium"), "census")
    model = build_model("vecm", turk.AS_PUBLISHED)
    assert [model.fit(inputs.build_snapshot(day)).johansen.rank for day in turk.ORIGINS].count(
        2
    ) == 3
    largest, second, *_ = model.fit(
        inputs.build_snapshot(turk.LAST_DAY)
    ).model.in_levels.compute_roots()
    assert largest == pytest.approx(1)
    assert second < 0.9


def test_wangs_lag_order_and_december_forecast_reproduce_without_the_weather():
    figures = takewhile(lambda figure: "Iowa" not in figure.name, wang.compute_figures(Peers()))
    reproduced = {figure.name: figure.measured for figure in figures}
    assert reproduced["Lag order by SC"] == reproduced["Lag order by HQ"] == 8
    assert round(reproduced["Cases on 1 December (179,049 observed)"]) == 175_819
