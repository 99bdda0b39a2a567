"""Invariants over random mixes of late, weekly, closed and pooled units, and units without beds."""

from contextlib import suppress
from random import Random

import pytest

from app.core.errors import InputError
from app.planning.capacity import Pool, Threshold
from app.planning.changes import Change
from app.planning.messages import build_headline
from app.planning.overview import build_overview
from app.planning.probability_changes import compute_previous_probabilities
from app.planning.risk import RiskStatus
from app.planning.risk_grid import build_grid_cells
from app.planning.scenario import CHANGE_KINDS, simulate_scenario
from app.planning.staffing import compute_nurse_requirement
from app.timeseries.site_lifecycle import SiteLifecycle
from tests.planning.builders import LONG_AGO, TODAY, get_day, make_assessment, make_ward

SITES = ["S", "S / N", "S / N / A", "S / N / B", "S / W / A", "T"]
MEASURES = {"census": 0.8, "icu": 0.3, "peak_census": 0.2, "boarders": 0.1}


def make_random_system(rng):
    def choose_rarely(*rare_values, default):
        return rng.choice(rare_values) if rng.random() < 0.12 else default

    wards = [
        make_ward(
            site,
            choose_rarely(0, 200, default=20),
            late=choose_rarely(-1, 2, 13, 40, default=0),
            step=choose_rarely(7, default=1),
            measure=measure,
        )
        for site in rng.sample(SITES, rng.randint(1, 4))
        for measure, probability in MEASURES.items()
        if rng.random() < probability
    ]
    beds = {
        ward.history.key: [
            (choose_rarely(get_day(3), default=LONG_AGO), choose_rarely(0, 21, default=500))
        ]
        for ward in wards
        if ward.history.key.measure in ("census", "icu") and choose_rarely(False, default=True)
    }
    timeline = SiteLifecycle(
        closed={
            site: change_day
            for site in SITES[2:]
            if (change_day := choose_rarely(get_day(-9), TODAY, get_day(4), default=None))
        },
        breaks={
            site: (change_day,)
            for site in SITES
            if (change_day := choose_rarely(get_day(-9), TODAY, get_day(4), default=None))
        },
    )
    return wards, make_assessment(
        wards,
        beds,
        timeline=timeline,
        pools=[Pool("Pool", tuple(rng.sample(SITES[2:], 2)))],
        thresholds={("S", "census"): [Threshold("Amber", 85)]},
        patients_per_nurse={rng.choice(SITES): 5},
    )


@pytest.mark.parametrize("seed", range(400))
def test_an_all_clear_needs_fresh_counts_and_beds_everywhere(seed):
    rng = Random(seed)
    wards, assessment = make_random_system(rng)
    previous = compute_previous_probabilities(assessment, assessment.demands)
    overview = build_overview(assessment, None, previous)
    if overview.headline.status == RiskStatus.UNLIKELY:
        for ward in wards:
            site, _, measure = ward.forecast.key
            if measure == "census" and not assessment.plan.timeline.is_closed(site, TODAY):
                assert ward.forecast.last_data_day >= get_day(-1) and ward.forecast.step == 1
        assert all((risk.probability or 0) < 0.1 for risk in overview.rows)
    for risk in (*assessment.risks.values(), *assessment.pools):
        assert build_headline(risk, TODAY).status == risk.status
        assert len(build_grid_cells(risk, overview.days)) == len(overview.days)
        if risk.full and risk.days:
            assert (
                risk.full.daily_probability.max()
                <= risk.probability
                <= risk.shortfall.probability[-1]
            )
            assert (risk.extra_beds > 0) == (risk.shortfall.probability[-1] > 0.1)
    for site in {key.site for key in assessment.risks}:
        build_overview(assessment, [site])
        with suppress(InputError):
            change = Change(rng.choice(CHANGE_KINDS), site, 10, stay_nights=3)
            compute_nurse_requirement(
                simulate_scenario(assessment, site, "census", [change], {}).changed, site, "census"
            )
