from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from app.forecasting.hierarchy.path_metadata import PathMetadata
from app.forecasting.hierarchy.reconciliation import filter_active_forecasts, reconcile_forecasts
from app.forecasting.hierarchy.sample_paths import generate_sample_paths
from app.forecasting.model import compute_normal_quantiles
from app.timeseries.aggregation import add_aggregates
from app.timeseries.archive import Archive
from app.timeseries.series import History
from app.timeseries.site_lifecycle import SiteLifecycle
from tests.planning.builders import (
    TODAY,
    YESTERDAY,
    get_day,
    make_ar1_noise,
    make_key,
    make_ward,
    reconcile_wards,
)


def get_paths_by_key(forecasts):
    return {forecast.key: paths for forecast, paths in generate_sample_paths(forecasts.values())}


def get_interval_width(forecast):
    low, high = forecast.get_interval(80)
    return (high - low)[7]


def get_latest_values(unit):
    return unit.history.to_latest_series().values


def test_unrelated_series_keeps_quantiles_and_members_pass_through():
    unit = make_ward("North")
    member = replace(unit.forecast, model="flat")
    first, second = reconcile_forecasts([member, unit.forecast], Archive([unit.history]), TODAY)
    assert first is member
    assert np.array_equal(second.quantiles, unit.forecast.quantiles)


def test_paths_start_from_last_count_and_reproduce_quantiles():
    [(forecast, paths)] = generate_sample_paths(
        reconcile_wards([make_ward("North", 50, to=70, spread=5)]).values()
    )
    assert (paths.values[0] == forecast.last_value).all()
    assert paths.compute_quantiles() == pytest.approx(forecast.quantiles, abs=0.02)


@pytest.mark.parametrize(("keep", "low", "high"), [(0.0, -0.2, 0.2), (0.95, 0.8, 1.0)])
def test_days_are_as_correlated_as_the_history_and_the_interval_imply(keep, low, high):
    unit = make_ward("North", counts=100 + 8 * make_ar1_noise(1, autocorrelation=keep))
    stds = 8 * np.sqrt(1 - keep ** (2 * np.arange(1, len(unit.forecast.quantiles) + 1)))
    quantiles = compute_normal_quantiles(unit.forecast.median, stds)
    paths = get_paths_by_key(
        reconcile_wards([unit._replace(forecast=replace(unit.forecast, quantiles=quantiles))])
    )
    assert low < np.corrcoef(paths[make_key("North")].values[7:9])[0, 1] < high


def test_units_add_up_path_by_path_to_parents_without_counts():
    wards = [make_ward(f"S / {name}", 20 + n) for n, name in enumerate(["N / A", "N / B", "W / A"])]
    forecasts = reconcile_wards(wards)
    paths = {
        series_key.site: site_paths.values
        for series_key, site_paths in get_paths_by_key(forecasts).items()
    }
    assert paths["S / N"] == pytest.approx(paths["S / N / A"] + paths["S / N / B"])
    assert paths["S"] == pytest.approx(paths["S / N"] + paths["S / W / A"])
    assert forecasts[make_key("S")].last_value == sum(get_latest_values(unit)[-1] for unit in wards)
    assert get_paths_by_key(forecasts)[make_key("S")].compute_quantiles() == pytest.approx(
        forecasts[make_key("S")].quantiles
    )


def test_a_total_is_narrower_than_added_quantiles_unless_its_units_move_together():
    independent = reconcile_wards([make_ward(f"N / {n}", 50) for n in range(9)])
    shared = 50 + 4 * make_ar1_noise("wave")
    correlated = reconcile_wards(
        [make_ward(f"N / {n}", counts=shared + 0.3 * make_ar1_noise(n)) for n in range(9)]
    )
    unit_width = get_interval_width(independent[make_key("N / 0")])
    assert get_interval_width(independent[make_key("N")]) == pytest.approx(3 * unit_width, rel=0.3)
    assert get_interval_width(correlated[make_key("N")]) == pytest.approx(9 * unit_width, rel=0.05)


def test_a_total_uses_a_late_sites_forecast_and_names_it():
    wards = [make_ward("N / A", 30), make_ward("N / B", 60, late=3)]
    total = reconcile_wards(wards)[make_key("N")]
    assert (total.last_data_day, total.days[-1]) == (get_day(-4), get_day(14))
    assert total.median[:3] == pytest.approx(get_latest_values(wards[0])[-3:] + 60, abs=0.05)
    assert total.median[-1] == pytest.approx(90, abs=0.5)
    assert "N / B has no usable count after 12 Mar 2024" in total.notes[1]


def test_a_stopped_feed_is_not_a_fall_in_demand():
    small = reconcile_wards([make_ward("N / A", 100), make_ward("N / B", 10, late=40)])[
        make_key("N")
    ]
    assert small.last_data_day == YESTERDAY
    assert small.median[-1] == pytest.approx(110, abs=0.5)
    assert "Mark it closed" in small.notes[1]
    large = reconcile_wards(
        [make_ward("S / N / A", 100), make_ward("S / N / B", 90, late=40), make_ward("S / W")]
    )
    assert not {make_key("S / N"), make_key("S")} & large.keys()


def test_no_total_is_made_while_a_unit_has_no_forecast():
    wards = [make_ward("N / A"), make_ward("N / B")]
    issued = reconcile_forecasts(
        [wards[0].forecast], Archive(unit.history for unit in wards), TODAY
    )
    assert [forecast.key.site for forecast in issued] == ["N / A"]


def test_a_closed_unit_leaves_the_total_once_the_others_have_reported():
    wards = [make_ward("N / A", 30), make_ward("N / B", 10)]
    for closed, expected in [(TODAY, 40), (YESTERDAY, 30)]:
        lifecycle = SiteLifecycle(closed={"N / B": closed})
        forecasts = reconcile_wards(wards, lifecycle)
        assert forecasts[make_key("N")].median[-1] == pytest.approx(expected, abs=0.5)
        *_, (_, paths) = generate_sample_paths(
            filter_active_forecasts(forecasts.values(), lifecycle)
        )
        assert paths.compute_quantiles() == pytest.approx(forecasts[make_key("N")].quantiles)


def test_a_hospitals_own_counts_are_matched_when_its_units_nearly_make_them_up():
    units = [make_ward("N / A", 50, to=60), make_ward("N / B", 50)]
    hospital = make_ward(
        "N", counts=get_latest_values(units[0]) + get_latest_values(units[1]) + 3, to=500
    )
    total = reconcile_wards([*units, hospital])[make_key("N")]
    assert (total.last_value, round(total.median[-1])) == (103, 113)


def test_a_hospital_with_unlisted_units_keeps_its_own_forecast_above_those_listed():
    forecasts = reconcile_wards([make_ward("N / A", 50, to=120), make_ward("N", 100)])
    paths = get_paths_by_key(forecasts)
    assert forecasts[make_key("N")].median[0] == pytest.approx(100, abs=0.05)
    assert (paths[make_key("N")].values >= paths[make_key("N / A")].values).all()


def test_ventilated_stays_within_icu_within_census_and_cohorts_within_all():
    forecasts = reconcile_wards(
        [
            make_ward("N", 40, to=20),
            make_ward("N", 25, to=30, measure="icu"),
            make_ward("N", 10, to=45, measure="ventilated"),
            make_ward("N", 20, to=50, cohort="flu"),
        ]
    )
    paths = get_paths_by_key(forecasts)
    pairs = [("ventilated", "all", "icu"), ("icu", "all", "census"), ("census", "flu", "census")]
    for measure, cohort, outer in pairs:
        inner = make_key("N", measure, cohort)
        assert (paths[inner].values <= paths[make_key("N", outer)].values).all()
        assert (
            forecasts[inner].quantiles <= forecasts[make_key("N", outer)].quantiles + 0.02
        ).all()
        assert paths[inner].compute_quantiles() == pytest.approx(forecasts[inner].quantiles)


def test_measures_without_nested_history_are_unchanged():
    ventilated = make_ward("N", 12, to=30, measure="ventilated")
    forecasts = reconcile_wards([make_ward("N", 10, measure="icu"), ventilated])
    assert np.array_equal(
        forecasts[ventilated.forecast.key].quantiles, ventilated.forecast.quantiles
    )


def test_an_icus_census_and_icu_count_are_one_forecast():
    census = make_ward("ICU", 15, to=20)
    forecasts = reconcile_wards(
        [census, make_ward("ICU", counts=get_latest_values(census), to=12, measure="icu")]
    )
    assert forecasts[make_key("ICU", "icu")].median[-1] == pytest.approx(20, abs=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_reconciling_stored_forecasts_again_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    wards = [
        make_ward(
            site,
            counts=counts,
            to=rng.integers(40),
            late=int(rng.choice([0, 0, 2])),
            measure=measure,
        )
        for site in ["S / N / A", "S / N / B", "S / W", "S / N"][: rng.integers(2, 5)]
        for measure, level in [("census", 30), ("icu", 3), ("admissions", 0)]
        if len(counts := rng.poisson(level, rng.choice([1, 14, 200])).astype(float))
    ]
    first = reconcile_wards(wards)
    stored = [
        replace(forecast, path_metadata=PathMetadata.from_json(forecast.path_metadata.to_json()))
        for forecast in first.values()
    ]
    second = reconcile_forecasts(stored, Archive(unit.history for unit in wards), TODAY)
    assert {forecast.key for forecast in second} == first.keys()
    for forecast in second:
        assert forecast.quantiles == pytest.approx(first[forecast.key].quantiles, abs=1e-3)


def test_nothing_after_the_origin_is_used():
    wards = [make_ward("N / A"), make_ward("N / B")]
    later = []
    for unit in wards:
        past, tomorrow = unit.history, TODAY.toordinal() + 1
        days, known_on = (
            np.r_[past.days, past.days[-1], tomorrow],
            np.r_[past.known_on, tomorrow, tomorrow],
        )
        later.append(
            unit._replace(history=History(past.key, days, known_on, np.r_[past.values, 9, 9]))
        )
    assert (
        reconcile_wards(later)[make_key("N")].path_metadata
        == reconcile_wards(wards)[make_key("N")].path_metadata
    )


def test_a_totals_history_has_a_gap_where_a_unit_is_missing_and_follows_revisions():
    first = make_ward("N / A", counts=np.array([1, 2, 3, 4, 5.0])).history
    second = make_ward("N / B", counts=np.array([10, np.nan, 30, 40.0])).history
    revised = History(
        first.key,
        np.r_[first.days, first.days[-1]],
        np.r_[first.known_on, TODAY.toordinal()],
        np.r_[first.values, 7],
    )
    total = add_aggregates(Archive([revised, second])).histories[make_key("N")]
    np.testing.assert_equal(
        total.filter_until(YESTERDAY).to_latest_series().values, [1, 12, np.nan, 34, 45]
    )
    assert total.to_latest_series().values[-1] == 47
    closed = SiteLifecycle(closed={"N / B": YESTERDAY - timedelta(2)})
    total = add_aggregates(Archive([first, second]), closed).histories[make_key("N")]
    assert total.to_latest_series().values.tolist() == [1, 12, 3, 4, 5]
