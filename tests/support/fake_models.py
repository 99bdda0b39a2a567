"""Fast and faulty fake models, importable by a sandbox process."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from app.forecasting.engine import ModelSet
from app.forecasting.models.flat import Flat


@dataclass(frozen=True)
class HangingModel:
    def predict(self, snapshot, steps):
        time.sleep(600)


@dataclass(frozen=True)
class BlockingModel:
    """Writes a PID file beside `path`, blocks while `path` exists, then predicts like Flat."""

    path: Path

    def predict(self, snapshot, steps):
        (self.path.parent / f"{os.getpid()}.pid").touch()
        while self.path.exists():
            time.sleep(0.02)
        return Flat().predict(snapshot, steps)


def patch_ensemble_members(monkeypatch, **members):
    """Patch the ensemble of every refit to consist of `flat` and `members`."""
    original_factory = ModelSet.from_names

    def build_model_set(names=("ensemble",), settings=None, weights_directory=None):
        return (
            ModelSet({"flat": Flat(), **members})
            if "ensemble" in names
            else original_factory(names)
        )

    monkeypatch.setattr(ModelSet, original_factory.__name__, build_model_set)
