"""Square-root and log transforms, which stabilise variance and linearise relations."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from app.signals.screening import compute_correlations
from app.timeseries.series import Floats

Kind = Literal["none", "sqrt", "log"]


@dataclass(frozen=True)
class Transform:
    kind: Kind
    shift: float = 0.0
    """Added before a logarithm, when the series has zeros."""

    @classmethod
    def from_values(cls, kind: Kind, values: Floats) -> Transform:
        if kind != "log" or values.min() > 0:
            return cls(kind)
        return cls(kind, float(values[values > 0].min(initial=1.0)))

    def apply(self, values: Floats) -> Floats:
        if self.kind == "log":
            return np.log(values + self.shift)
        return np.sqrt(values) if self.kind == "sqrt" else values

    def invert_values(self, values: Floats) -> Floats:
        if self.kind == "log":
            return np.exp(values.clip(max=50)) - self.shift
        return values.clip(0) ** 2 if self.kind == "sqrt" else values

    def format_label(self, name: str) -> str:
        return name if self.kind == "none" else f"{self.kind}({name})"


def stabilize_variance(values: Floats) -> Floats:
    """Return the square root of `values`, or `values` unchanged if any is negative."""
    return values if (values < 0).any() else np.sqrt(values)


def select_linearizing_transform(values: Floats, target: Floats) -> Transform:
    """The transform of a signal that is most nearly a straight line against the target."""
    if values.min() < 0:
        return Transform("none")
    candidates = [Transform.from_values(kind, values) for kind in get_args(Kind)]
    rows = np.array([candidate.apply(values) for candidate in candidates])
    return candidates[
        int(np.nan_to_num(np.abs(compute_correlations(rows, target, "pearson"))).argmax())
    ]
