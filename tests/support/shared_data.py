"""The public data that lies beside the checkout and is no part of it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="reads public data from ../shared, which is absent"
)
