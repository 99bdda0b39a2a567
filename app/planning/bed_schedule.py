"""Resolves usual figures, temporary overrides, merges and splits into staffed beds by day."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from enum import StrEnum
from itertools import dropwhile
from typing import NamedTuple

from app.core.series_key import ALL_PATIENTS, SeriesKey
from app.planning.capacity import Schedule
from app.timeseries.site_lifecycle import Transfer

_ONE_DAY = timedelta(1)


class BedAction(StrEnum):
    USUAL = "usual"
    OVERRIDE = "override"
    REMOVE = "remove"


class Period(NamedTuple):
    first_day: date
    last_day: date
    beds: int | None
    """None leaves the figure blank, so that a hospital has the sum of its units."""


class Figure(NamedTuple):
    """A usual figure lasts until the next one, and was stated through `last_day`.

    An override lasts through `last_day`, and takes precedence over usual figures.
    """

    first_day: date
    last_day: date
    beds: int | None
    entry_id: int
    is_override: bool


def apply_action(
    figures: Sequence[Figure], entry_id: int, action: BedAction, periods: Sequence[Period]
) -> list[Figure]:
    """Return `figures` after the action. `periods` must be sorted and disjoint."""
    usual = sorted(figure for figure in figures if not figure.is_override)
    overrides = [figure for figure in figures if figure.is_override]
    if action == BedAction.OVERRIDE:
        overrides += [Figure(*period, entry_id, True) for period in periods]
    elif action == BedAction.REMOVE:
        day = periods[0].first_day
        if starting := [figure for figure in overrides if figure.first_day == day]:
            overrides.remove(max(starting, key=lambda figure: figure.entry_id))
        elif removed := next((figure for figure in usual if figure.first_day == day), None):
            index = usual.index(removed)
            usual[index:] = dropwhile(lambda figure: figure.beds == removed.beds, usual[index:])
    else:
        starts = [period.first_day for period in periods]
        usual = [
            figure
            for figure in usual
            if (index := bisect_right(starts, figure.first_day)) == 0
            or figure.first_day > periods[index - 1].last_day
        ] + [Figure(*period, entry_id, False) for period in periods]
        trimmed = (_trim_override(figure, periods) for figure in overrides)
        overrides = [figure for figure in trimmed if figure.first_day <= figure.last_day]
    return usual + overrides


def _trim_override(override: Figure, periods: Sequence[Period]) -> Figure:
    """End `override` where a lower usual figure starts inside it, so that it hides no later cut."""
    for day, _, beds in periods:
        is_lower = beds is not None and beds < (override.beds or 0)
        if is_lower and override.first_day <= day <= override.last_day:
            return override._replace(last_day=day - _ONE_DAY)
    return override


def resolve_schedules(
    figures: Mapping[SeriesKey, Sequence[Figure]],
    transfers: Sequence[Transfer],
    first_counts: Mapping[SeriesKey, date],
) -> dict[SeriesKey, Schedule]:
    """Return each series' beds. `transfers` are in order of day, and `first_counts` has the first
    counted day of each series that they involve.
    """
    involved_sites = {site for item in transfers for site in (item.source, item.target)}
    schedules = {}
    groups: dict[tuple[str, str], dict[str, _OwnBeds]] = defaultdict(dict)
    groups[ALL_PATIENTS, "census"] = {}
    for key, key_figures in figures.items():
        own_beds = _OwnBeds(key_figures)
        if key.site in involved_sites:
            groups[key.cohort, key.measure][key.site] = own_beds
        else:
            schedules[key] = _drop_repeats((day, own_beds.get_beds(day)) for day in own_beds.days)
    transfer_days = {day for item in transfers for day in (item.day, item.stop) if day < date.max}
    for group, own_by_site in groups.items():
        counted = {key.site: day for key, day in first_counts.items() if key[1:] == group}
        applicable = [
            item for item in transfers if item.is_merge or group == (ALL_PATIENTS, "census")
        ]
        days = sorted(transfer_days.union(*(own.days for own in own_by_site.values())))
        beds_by_day = {day: _resolve_day(day, own_by_site, applicable, counted) for day in days}
        for site in involved_sites:
            steps = ((day, beds.get(site)) for day, beds in beds_by_day.items())
            schedules[SeriesKey(site, *group)] = _drop_repeats(steps)
    return {key: schedule for key, schedule in schedules.items() if schedule}


class _OwnBeds:
    """The figures entered for one series, before any merge or split."""

    def __init__(self, figures: Collection[Figure]) -> None:
        self._usual = sorted(figure for figure in figures if not figure.is_override)
        self._starts = [figure.first_day for figure in self._usual]
        overrides = (figure for figure in figures if figure.is_override)
        self._overrides = sorted(overrides, key=lambda figure: -figure.entry_id)
        ends = {figure.last_day + _ONE_DAY for figure in self._overrides}
        self.days = sorted(ends | {figure.first_day for figure in figures})

    def get_figure(self, day: date) -> Figure | None:
        for figure in self._overrides:
            if figure.first_day <= day <= figure.last_day:
                return figure
        index = bisect_right(self._starts, day)
        return self._usual[index - 1] if index else None

    def get_beds(self, day: date) -> int | None:
        figure = self.get_figure(day)
        return figure.beds if figure else None


def _resolve_day(
    day: date,
    own_by_site: Mapping[str, _OwnBeds],
    transfers: Sequence[Transfer],
    first_counts: Mapping[str, date],
) -> dict[str, int | None]:
    figures = {site: own.get_figure(day) for site, own in own_by_site.items()}
    beds = {site: figure.beds if figure else None for site, figure in figures.items()}
    for transfer in transfers:
        if day < transfer.day:
            break
        source, target = transfer.source, transfer.target
        source_beds, target_beds = beds.get(source), beds.get(target)
        if not transfer.is_merge:
            moved = transfer.beds
            if (
                moved
                and source_beds is not None
                and not _is_entered_after(figures.get(source), transfer)
            ):
                moved = min(moved, source_beds)
                beds[source] = source_beds - moved
            if target_beds is None:
                beds[target] = moved
        elif _includes_source(figures.get(target), figures.get(source), transfer):
            if day >= transfer.stop and target_beds is not None:
                beds[target] = max(target_beds - (source_beds or 0), 0)
        elif day < transfer.stop:
            # A unit with patients and no figure has an unknown number of beds, not zero.
            is_unknown = (source_beds is None and target_beds is None) or any(
                beds.get(site) is None and first_counts.get(site, date.max) < transfer.day
                for site in (source, target)
            )
            beds[target] = None if is_unknown else (source_beds or 0) + (target_beds or 0)
    return beds


def _is_entered_after(figure: Figure | None, transfer: Transfer) -> bool:
    """Whether `figure` was entered after `transfer` for a day under it, so includes it."""
    return (
        figure is not None
        and figure.beds is not None
        and figure.entry_id > transfer.entry_id
        and transfer.day <= figure.first_day < transfer.stop
    )


def _includes_source(target: Figure | None, source: Figure | None, merge: Transfer) -> bool:
    """Whether the figure `target` already includes the merged unit's beds. It does not if one file
    states both.
    """
    if target is None or not _is_entered_after(target, merge):
        return False
    return not (
        source and source.entry_id == target.entry_id and source.last_day >= target.first_day
    )


def _drop_repeats(steps: Iterable[tuple[date, int | None]]) -> Schedule:
    schedule: list[tuple[date, int | None]] = []
    for day, beds in steps:
        if beds != (schedule[-1][1] if schedule else None):
            schedule.append((day, beds))
    return schedule
