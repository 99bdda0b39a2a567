"""The location of the pretrained network's weights."""

import os
from pathlib import Path


def read_weights_directory() -> Path | None:
    """Return `WARDCAST_WEIGHTS`, or None for the shipped weights.

    It is not a field of `Settings`, because it also applies to the demo and to file commands.
    """
    directory = os.environ.get("WARDCAST_WEIGHTS")
    return Path(directory) if directory else None
