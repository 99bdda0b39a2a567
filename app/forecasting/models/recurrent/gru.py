"""A gated recurrent unit network, as in García-Cremades et al. (2021)."""

from dataclasses import dataclass

from app.forecasting.models.recurrent.base import Recurrent


@dataclass(frozen=True)
class Gru(Recurrent):
    """A small gated recurrent unit network, trained on the count's own past."""

    cell = "GRU"
