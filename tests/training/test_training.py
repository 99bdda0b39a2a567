import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from app.core.errors import InputError, ModelFitError
from app.forecasting.engine import ModelSet, forecast_series
from app.forecasting.models.pretrained.model import Pretrained
from app.forecasting.weights import DAILY_FILE, HOSPITAL_FILE, MANIFEST_FILE, SHIPPED_WEIGHTS
from app.training.config import TrainingConfig
from app.training.datasets import (
    COMBINATION_DATASETS,
    DATASETS,
    HOSPITAL_DATASETS,
    read_training_sites,
)
from app.training.pipeline import TrainingRun
from tests.forecasting.builders import ORIGIN, make_epidemic_series, make_inputs, make_snapshot

ALL_DATASETS = (*DATASETS, *HOSPITAL_DATASETS, *COMBINATION_DATASETS)


def write_fake_dataset(data_directory, dataset):
    """Write a fake public data set that extends past its cutoff."""
    days = pd.date_range(pd.Timestamp(dataset.cutoff) - pd.Timedelta(days=181), periods=240)
    measures = {
        name
        for other in ALL_DATASETS
        if other.directory == dataset.directory
        for name in other.measures
    }
    rows = [
        pd.DataFrame(
            {
                "date": days,
                "site": "A",
                "measure": name,
                "value": make_epidemic_series(240, seed)[0],
            }
        )
        for seed, name in enumerate(sorted(measures))
    ]
    (data_directory / dataset.directory).mkdir(exist_ok=True)
    pd.concat(rows).to_csv(data_directory / dataset.directory / "observations.csv.gz", index=False)


@pytest.mark.parametrize(
    ("directory", "last_day"),
    [
        ("italy_regions", "2023-06-30"),
        ("england_daily", "2018-06-30"),
        ("england_winters", "2018-06-30"),
    ],
)
def test_values_from_the_cutoff_on_are_not_read(tmp_path, directory, last_day):
    dataset = next(dataset for dataset in ALL_DATASETS if dataset.directory == directory)
    write_fake_dataset(tmp_path, dataset)
    (site,) = read_training_sites(tmp_path, dataset)
    assert str(site.start + pd.Timedelta(days=site.length - 1)) == last_day


def test_training_needs_none_of_the_fold_left_out_and_gives_usable_weights(tmp_path):
    for dataset in ALL_DATASETS:
        if dataset.fold == "europe":
            write_fake_dataset(tmp_path, dataset)
    weights_directory = tmp_path / "weights"
    with pytest.raises(InputError, match="us_states_hhs"):
        TrainingRun(tmp_path, weights_directory, None)
    config = TrainingConfig(8, 4, 2, examples_per_site=20, networks=1, updates=40)
    run = TrainingRun(tmp_path, weights_directory, "america")
    run.train_all({DAILY_FILE: config, HOSPITAL_FILE: config}, sites_per_weight=0.3)

    census = make_epidemic_series()[0]
    shipped, retrained = (
        forecast_series(make_inputs(census), ORIGIN, ModelSet.from_names(weights_directory=path))
        for path in (None, weights_directory)
    )
    for before, after in zip(shipped.forecasts, retrained.forecasts, strict=True):
        is_trained = after.model in ("pretrained", "hospital", "ensemble")
        assert np.allclose(before.quantiles, after.quantiles) != is_trained
        assert after.quantiles[0, 0] < census[-1] < after.quantiles[0, -1]
    model = Pretrained().bind_weights(weights_directory)
    assert repr(model) != repr(Pretrained())
    with pytest.raises(ModelFitError, match="missing"):
        model.predict(make_snapshot(census, step=7), 2)
    assert "us_states" not in (weights_directory / MANIFEST_FILE).read_text()


def test_manifest_matches_the_shipped_weights():
    files = json.loads((SHIPPED_WEIGHTS / MANIFEST_FILE).read_text())["files"]
    assert {name: entry["sha256"] for name, entry in files.items()} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in SHIPPED_WEIGHTS.glob("*.safetensors")
    }


def test_the_shipped_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_WEIGHTS.iterdir()) < 5_000_000
