"""The spans over which patients are followed, as Lorenzen et al. censor them."""

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS
from app.patients.census_clock import NEVER
from app.patients.records import DEATH, TEST

FOLLOW_UP_DAYS = 30
# A positive test this soon after another is the same infection.
REINFECTION_DAYS = 90


def build_episode_spans(spells: pd.DataFrame, events: pd.DataFrame, cohort: str) -> pd.DataFrame:
    """A row for each visit and each infection, with the `episode` that it is part of.

    Episodes are numbered in order of entry, and a patient is followed on the days from an
    episode's first `entered` up to, but not on, its last `left`. `events` have a census `day`.
    """
    visits = spells.groupby("visit", as_index=False).agg(
        patient=("patient", "first"),
        entered=("first_day", "min"),
        left=("end_day", "max"),
        start=("start", "min"),
    )
    deaths = events[events["kind"] == DEATH].groupby("patient")["day"].min()
    spans = visits.assign(tested=NEVER, group=visits["visit"])
    if cohort != ALL_PATIENTS:
        tests = events[(events["kind"] == TEST) & (events["name"] == cohort) & (events["day"] > 0)]
        spans = _add_infections(visits, tests, deaths)

    spans = spans.sort_values(["group", "entered", "start"], ignore_index=True)
    previous_end = spans.groupby("group")["left"].cummax().groupby(spans["group"]).shift()
    starts_episode = ~(spans["entered"] <= previous_end)
    order = spans[starts_episode].sort_values(["entered", "start", "patient"]).index
    episode_numbers = pd.Series(np.arange(len(order)), order).reindex(spans.index).ffill()
    died = deaths.reindex(spans["patient"], fill_value=NEVER).to_numpy()
    return spans.assign(episode=episode_numbers.astype(int), died=died)


def _add_infections(visits: pd.DataFrame, tests: pd.DataFrame, deaths: pd.Series) -> pd.DataFrame:
    """Follow-up ends at death, a negative test or 30 days out of hospital, but never in a bed."""
    positive = tests[tests["value"] > 0].sort_values("moment")
    positive = positive[~(positive.groupby("patient")["day"].diff() <= REINFECTION_DAYS)]
    days = positive["day"]
    infections = positive[["patient"]].assign(
        visit=-1, entered=days, left=days, tested=days, start=positive["moment"]
    )
    spans = pd.concat([visits.assign(tested=NEVER), infections], ignore_index=True)

    infected = _find_nearest_test_day(spans, "left", positive, "backward")
    negative = tests[tests["value"] == 0]
    cleared = _find_nearest_test_day(
        spans.assign(infected=infected), "infected", negative, "forward"
    )
    died = deaths.reindex(spans["patient"], fill_value=NEVER).to_numpy()
    censored = np.minimum.reduce([spans["left"] + FOLLOW_UP_DAYS, cleared, died])
    current = (infected < NEVER) & (infected >= spans["entered"] - REINFECTION_DAYS)
    left = np.where(current, np.maximum(censored, spans["left"]), spans["left"])
    return spans.assign(left=left, group=pd.factorize(spans["patient"])[0])


def _find_nearest_test_day(
    spans: pd.DataFrame, on: str, tests: pd.DataFrame, direction: str
) -> np.ndarray:
    """Return the day of each patient's nearest test in `direction` from column `on`, or `NEVER`.
    Only "backward" matches the same day.
    """
    matches = pd.merge_asof(
        spans[["patient", on]].sort_values(on).reset_index(),
        tests[["patient", "day"]].sort_values("day"),
        left_on=on,
        right_on="day",
        by="patient",
        direction=direction,
        allow_exact_matches=direction == "backward",
    )
    return matches.sort_values("index")["day"].fillna(NEVER).to_numpy(np.int64)
