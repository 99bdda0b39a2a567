from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from app.core.series_key import SeriesKey
from app.forecasting.models.patient_forest.model import PatientForest
from app.patients.counts import count_stays
from app.patients.panel_builder import PanelCache
from app.patients.records import Records
from app.timeseries.archive import Archive
from tests.patients.builders import make_random_stays, make_stays

ORIGIN = date(2024, 3, 20)


def predict_with_patient(age, site, model):
    """Forecast `site` when the only patient of North / Annex is `age` years old."""
    stays = make_random_stays(days=90, daily_admissions=8)
    # Age reveals the length of stay, so the forest depends on it.
    stays["age"] = (20 + 5 * (stays["end"] - stays["start"]).dt.days).clip(upper=95)
    patient = make_stays((9999, "Annex", "2024-03-20 09:00", "2024-03-29 09:00"), age=age)
    records = Records(stays=pd.concat([stays, patient], ignore_index=True))
    key = SeriesKey(site, "all", "census")
    inputs = Archive.from_rows(count_stays(records).rows).build_inputs(key)
    inputs = replace(inputs, patients=PanelCache(records).get_patients(key))
    return model.predict(inputs.build_snapshot(ORIGIN), 7)


@pytest.mark.parametrize(("site", "arrivals"), [("North / Annex", False), ("North", True)])
def test_no_figure_depends_on_the_only_patient_of_a_unit(site, arrivals):
    model = PatientForest(arrivals=arrivals, trees=10)
    young, old = (predict_with_patient(age, site, model) for age in (20, 95))
    np.testing.assert_allclose(young.quantiles, old.quantiles, atol=1e-6)
    assert young.parts == old.parts
    assert young.quantiles.max() > 0
