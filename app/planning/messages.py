"""Plain-language risk messages shared by pages, briefings and alerts."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from app.core import formatting
from app.core.series_key import BOARDERS, PEAK_CENSUS
from app.planning.data_warnings import DataQualityWarning, WarningKind
from app.planning.risk import POSSIBLE, Risk, RiskStatus
from app.planning.risk_grid import find_worst_cell

CAPACITY_NOUNS = {"census": "staffed beds", "icu": "ICU beds", "ventilated": "ventilators"}

_WARNING_TEXTS = {
    WarningKind.STOPPED: (
        "Counts have stopped",
        "Send them again, or zeros if there are none. If a unit has closed, mark it closed.",
    ),
    WarningKind.LATE: (
        "Counts are late",
        "The forecast covers the missing days, with less certainty.",
    ),
    WarningKind.PARTIAL: (
        "The newest count may be partial",
        "It is held back until the next count confirms it.",
    ),
    WarningKind.FALLEN: (
        "Counts fell suddenly",
        "The feed may have lost patients. If the unit really changed, mark a break.",
    ),
    WarningKind.FROZEN: ("A feed may be frozen", "The true count may be higher."),
    WarningKind.RUNNING_TOTAL: (
        "These may be running totals",
        "Each value should be that day's count, not the total to date.",
    ),
    WarningKind.NOT_REFITTED: (
        "The forecast is behind the counts",
        "The next refit will use them.",
    ),
    WarningKind.NO_COUNTS: (
        "Counts are missing",
        "Check that the name matches the one in the counts.",
    ),
    WarningKind.CLOSED: ("A closed unit still has patients", "They are left out of the totals."),
    WarningKind.CHANGED: ("A unit is changing", "Its outlook ends there until new counts arrive."),
    WarningKind.WEEKLY: ("Counts are weekly", "The busiest day of a week may be much higher."),
    WarningKind.COHORT_ONLY: ("Only some patients are counted", "Others may be using those beds."),
}


class Headline(NamedTuple):
    status: RiskStatus
    message: str
    detail: str
    subject: Risk | None = None
    """The unit, pool or total that the message describes."""


class WarningGroup(NamedTuple):
    kind: WarningKind
    title: str
    advice: str
    warnings: list[DataQualityWarning]
    """One for each site."""


def build_headline(risk: Risk, today: date) -> Headline:
    """Describe `risk`, or its worst pool if that has a warning status at least as severe."""
    noun, name = CAPACITY_NOUNS[risk.key.measure], risk.label
    worst = risk.worst_pool
    if worst and is_warning(worst.own_status) and worst.own_status.rank <= risk.own_status.rank:
        return build_headline(worst, today)
    if risk.historical or not risk.days:
        reason = risk.warnings[0].message if risk.warnings else ""
        return Headline(RiskStatus.UNKNOWN, f"{name} has no forecast for today.", reason)
    if risk.probability is None:
        prompt = f"Enter the {noun} of {name} to see whether it will run out."
        return Headline(RiskStatus.UNKNOWN, prompt, "")
    through = f"through {formatting.format_short_day(risk.days[-1])}"
    probability_text = f"The chance is {formatting.format_percent(risk.probability)} {through}."
    if not is_warning(risk.status):
        if risk.status == RiskStatus.UNLIKELY:
            return Headline(
                risk.status, f"{name} is unlikely to run out of {noun}.", probability_text, risk
            )
        warning_text = f"No shortage is forecast for {name}, but its counts cannot be relied on."
        return Headline(
            risk.status, warning_text, " ".join(warning.message for warning in risk.warnings[:1])
        )
    resource_noun = get_resource_noun(risk)
    extra_beds_text = (
        f"Adding {formatting.format_count(risk.extra_beds or 0, resource_noun)} "
        f"would cut the chance to {formatting.format_percent(POSSIBLE)}."
    )
    if day := risk.first_likely_day:
        day_text = "today" if day == today else f"by {formatting.format_short_day(day)}"
        message = f"{name} is likely to run out of {noun} {day_text}"
    else:
        message = f"{name} may run out of {noun}"
    message += f"; {_describe_worst_day(risk, today)}."
    details = (
        probability_text,
        _describe_bed_reduction(risk),
        extra_beds_text if risk.extra_beds else "",
    )
    return Headline(risk.status, message, " ".join(filter(None, details)), risk)


def _describe_worst_day(risk: Risk, today: date) -> str:
    """Describe the grid cell with the fewest beds free."""
    cell = find_worst_cell(risk)
    assert cell and cell.beds_free is not None, "a warning status requires beds and a forecast"
    count = formatting.format_count(abs(cell.beds_free), get_resource_noun(risk))
    day_text = "today" if cell.day == today else f"on {formatting.format_short_day(cell.day)}"
    if cell.beds_free < 0:
        return f"expect to be {count} short {day_text}"
    return (
        f"expect only {count} free {day_text}" if cell.beds_free else f"expect none free {day_text}"
    )


def _describe_bed_reduction(risk: Risk) -> str:
    """Describe the planned bed reduction that contributes most to a warning, if any does."""
    cell = find_worst_cell(risk)
    if not (risk.full and cell):
        return ""
    levels, probabilities = risk.full.level.tolist(), risk.full.daily_probability
    shortage_indices = [risk.days.index(day) for day in (risk.first_likely_day, cell.day) if day]
    # A reduction counts only if it is still in force on a day of shortage.
    reductions = [
        (probabilities[index] - probabilities[index - 1], before - after, index)
        for index, (before, after) in enumerate(pairwise(levels), start=1)
        if after < before
        and any(end >= index and max(levels[index : end + 1]) < before for end in shortage_indices)
    ]
    if not reductions:
        return ""
    *_, index = max(reductions)
    return (
        f"Its {CAPACITY_NOUNS[risk.key.measure]} fall from {levels[index - 1]:,.0f} "
        f"to {levels[index]:,.0f} on {formatting.format_short_day(risk.days[index])}."
    )


def get_resource_noun(risk: Risk) -> str:
    return "ventilator" if risk.key.measure == "ventilated" else "bed"


def is_warning(status: RiskStatus) -> bool:
    return status in (RiskStatus.LIKELY, RiskStatus.POSSIBLE)


def describe_counted_measures(risks: Sequence[Risk]) -> str:
    beds = [risk for risk in risks if risk.key.measure == "census"]
    peaks, boarders = (
        sum(measure in risk.includes for risk in beds) for measure in (PEAK_CENSUS, BOARDERS)
    )
    if not peaks:
        counted = "This counts beds occupied at census time; the daytime peak is often higher."
    elif peaks < len(beds):
        counted = (
            "This counts each day's peak where it is reported, and otherwise beds occupied at "
            "census time."
        )
    else:
        counted = "This counts beds occupied at each day's peak."
    if peaks and len(beds) < len(risks):
        counted += " ICU beds and ventilators are counted at census time."
    boarders_text = " Admitted patients waiting for a bed are added where they are reported."
    return counted + boarders_text if boarders else counted


def group_warnings(warnings: Sequence[DataQualityWarning]) -> list[WarningGroup]:
    by_kind: dict[WarningKind, dict[str, DataQualityWarning]] = {kind: {} for kind in WarningKind}
    for warning in sorted(set(warnings), key=lambda warning: (warning.site, len(warning.message))):
        by_kind[warning.kind].setdefault(warning.site, warning)
    return [
        WarningGroup(kind, *_WARNING_TEXTS[kind], list(by_site.values()))
        for kind, by_site in by_kind.items()
        if by_site
    ]
