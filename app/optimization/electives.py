"""A unit's elective cases against each day's room for them, and moves that level its week."""

from collections import Counter
from collections.abc import Collection
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from app.optimization.problem import compute_needs
from app.planning.changes import Change
from app.planning.demand import get_sorted_quantile
from app.planning.flow import PatientFlow, select_stay
from app.planning.risk import Risk
from app.timeseries.series import DAILY

MAX_MOVED_CASES, MAX_DELAY_DAYS = 20, 7


class ElectiveDay(NamedTuple):
    day: date
    cases: int | None
    is_booked: bool
    """False where `cases` is the usual number for the weekday."""
    room: int | None
    """The cases that fit that night within the probability limit."""


class ElectiveCalendar(NamedTuple):
    site: str
    label: str
    pool: Risk
    """The unit's own risk, or that of its pool."""
    days: list[ElectiveDay]
    moves: list[Change]
    has_stay: bool
    """Whether a length of stay is known, which moves need."""

    def list_moves(self) -> list[tuple[date, date, int]]:
        """Return the old day, the new day and the number of cases of each move."""
        return [
            (day, day + timedelta(move.delay_days or 0), round(move.amount))
            for move in self.moves
            for day in move.list_days()
        ]

    def count_moved_out(self, day: date) -> int:
        return sum(count for source, _, count in self.list_moves() if source == day)

    def count_moved_in(self, day: date) -> int:
        return sum(count for _, destination, count in self.list_moves() if destination == day)


def build_calendar(
    unit: Risk,
    pool: Risk,
    flow: PatientFlow,
    booked_days: Collection[date],
    max_probability: float,
    first_move_day: date,
    daily_limit: int,
    stay_nights: float | None = None,
) -> ElectiveCalendar:
    site = unit.key.site
    spare = -get_sorted_quantile(np.sort(compute_needs(pool), axis=1), 1 - max_probability)
    days = []
    for day, spare_beds in zip(pool.days, spare.tolist(), strict=True):
        cases = flow.get_elective_cases(day)
        # The forecast is certain to contain only the usual cases, not a longer list.
        usual = cases if flow.electives is None else round(flow.electives[day.weekday()])
        room = None if cases is None else max(min(cases, usual or 0) + int(spare_beds), 0)
        days.append(ElectiveDay(day, cases, day in booked_days, room))
    stay = select_stay(flow, stay_nights, is_elective=True)
    moves = []
    if stay and not pool.warnings and (np.diff(pool.demand.days) == DAILY).all():
        operating_days = flow.list_operating_days(pool.days)
        moved = _find_leveling_moves(
            days, operating_days, -spare, stay.survival, first_move_day, daily_limit
        )
        moves = [
            Change(
                "move_electives", site, count, days[source].day, days[source].day, stay_nights
            )._replace(delay_days=destination - source)
            for (source, destination), count in sorted(moved.items())
        ]
    return ElectiveCalendar(site, unit.label, pool, days, moves, stay is not None)


def _find_leveling_moves(
    days: list[ElectiveDay],
    operating_days: Collection[date],
    needs: np.ndarray,
    survival: np.ndarray,
    first_move_day: date,
    daily_limit: int,
) -> Counter[tuple[int, int]]:
    """Move one case at a time, from and to the days that most flatten the peaks of `needs`."""
    day_count = len(days)
    lags = np.arange(day_count) - np.arange(day_count)[:, None]
    occupancy = np.r_[survival, np.zeros(day_count)][lags.clip(0)] * (lags >= 0)
    # Indexed by source day, destination day and night.
    effects = occupancy[None] - occupancy[:, None]
    cases = np.array([day.cases or 0 for day in days])
    movable = np.minimum(cases, daily_limit) * [day.day >= first_move_day for day in days]
    vacancies = np.array([(day.room or 0) - (day.cases or 0) for day in days])
    vacancies = np.minimum(vacancies, daily_limit) * [day.day in operating_days for day in days]
    level, moves = min(needs.mean(), 0), Counter[tuple[int, int]]()
    for _ in range(MAX_MOVED_CASES):
        moved_needs = needs + effects
        savings = ((needs - level).clip(0) ** 2).sum() - ((moved_needs - level).clip(0) ** 2).sum(2)
        is_allowed = (
            (lags > 0) & (lags <= MAX_DELAY_DAYS) & (movable > 0)[:, None] & (vacancies > 0)
        )
        # No night that gains a patient may end above the probability limit.
        is_allowed &= ~((effects > 0.01) & (moved_needs > 0)).any(axis=2)
        source, destination = divmod(int(np.argmax(savings * is_allowed)), day_count)
        if not is_allowed[source, destination] or savings[source, destination] < 2:
            break
        needs = moved_needs[source, destination]
        movable[source] -= 1
        vacancies[destination] -= 1
        moves[source, destination] += 1
    return moves
