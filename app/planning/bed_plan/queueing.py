"""Erlang's loss formula, for pools that turn patients away when they are full."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp

_MAX_LOAD_RATIO = 2


def compute_blocking_probability(beds: int, offered_load: float) -> float:
    """Erlang B: the fraction of time that all `beds` are occupied."""
    counts = np.arange(beds + 1)
    log_terms = counts * np.log(offered_load) - gammaln(counts + 1)
    return float(np.exp(log_terms[-1] - logsumexp(log_terms)))


def estimate_offered_load(beds: int, mean_census: float) -> float | None:
    """Return the mean census with unlimited beds, or None if it is too high to estimate."""

    def compute_excess(load: float) -> float:
        return load * (1 - compute_blocking_probability(beds, load)) - mean_census

    if mean_census <= 0 or compute_excess(_MAX_LOAD_RATIO * beds) <= 0:
        return None
    return float(brentq(compute_excess, mean_census, _MAX_LOAD_RATIO * beds))


def compute_erlang_beds(offered_load: float, full_fraction: float) -> int:
    """Return the fewest beds whose blocking probability is at most `full_fraction`."""
    beds, blocking = 0, 1.0
    while blocking > full_fraction:
        beds += 1
        blocking = offered_load * blocking / (beds + offered_load * blocking)
    return beds
