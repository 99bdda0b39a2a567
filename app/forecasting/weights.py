"""Names and loads the trained weight files."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from app.core.errors import ModelFitError
from app.timeseries.series import Floats

SHIPPED_WEIGHTS = Path(__file__).parent / "models" / "pretrained" / "weights"
DAILY_FILE, WEEKLY_FILE = "daily.safetensors", "weekly.safetensors"
WINTER_FILE, HOSPITAL_FILE = "winter.safetensors", "hospital.safetensors"
COMBINATION_FILE, MANIFEST_FILE = "combination.safetensors", "manifest.json"


@cache
def load_networks(weights_directory: Path | None, file_name: str) -> list[dict[str, Floats]]:
    """Return the networks in a file, whose tensors each stack one layer of all of them.

    `weights_directory=None` selects the shipped weights.
    """
    path = (weights_directory or SHIPPED_WEIGHTS) / file_name
    if not path.is_file():
        raise ModelFitError(f"Its weights, {path.name}, are missing. Check WARDCAST_WEIGHTS.")
    stacked = {name: values.astype(np.float32) for name, values in load_file(path).items()}
    return [
        dict(zip(stacked, layers, strict=True)) for layers in zip(*stacked.values(), strict=True)
    ]


@cache
def compute_weights_digest(weights_directory: Path | None) -> str:
    paths = sorted((weights_directory or SHIPPED_WEIGHTS).glob("*.safetensors"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]
