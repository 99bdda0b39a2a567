import numpy as np


def make_leading_signal(lead=10, since=10, days=300):
    """A simulated census and a signal `lead` steps before it, which began to rise `since` ago."""
    rng = np.random.default_rng(1)
    random_walk = 100 + np.cumsum(np.convolve(rng.normal(0, 0.6, days + lead), np.ones(6), "same"))
    level = (random_walk - random_walk.min() + 60).copy()
    if since:
        level[-since - 25 :] = level[-since - 25] + 8 * np.r_[np.zeros(25), np.arange(since)]
    noise = rng.normal(0, 2, (2, days))
    return (level[:days] + noise[0]).round(), (3 * level[lead:] + noise[1]).round()
