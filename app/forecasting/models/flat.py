"""The baseline: no change from the last count."""

from dataclasses import dataclass

import numpy as np

from app.forecasting.model import Prediction, compute_normal_quantiles
from app.timeseries.snapshot import Snapshot

RECENT_STEPS = 56


@dataclass(frozen=True)
class Flat:
    """The last value, spread by the size of recent changes over each distance ahead."""

    def predict(self, snapshot: Snapshot, steps: int) -> Prediction:
        values = snapshot.target.values
        # Counting noise keeps a constant or brand-new series from claiming certainty.
        variance = np.full(steps, 0.25 * max(values[-1], 1.0))
        for horizon in range(1, steps + 1):
            changes = (values[horizon:] - values[:-horizon])[-RECENT_STEPS:]
            changes = changes[np.isfinite(changes)]
            if len(changes) >= 5:
                variance[horizon - 1] = max(np.mean(changes**2), 0.25)
            elif horizon > 1:
                variance[horizon - 1] = variance[horizon - 2] * horizon / (horizon - 1)
        return Prediction(
            compute_normal_quantiles(np.full(steps, snapshot.last_count), np.sqrt(variance))
        )
