"""A long short-term memory network, as in García-Cremades et al. (2021)."""

from dataclasses import dataclass

from app.forecasting.models.recurrent.base import Recurrent


@dataclass(frozen=True)
class Lstm(Recurrent):
    """A small long short-term memory network, trained on the count's own past."""

    cell = "LSTM"
