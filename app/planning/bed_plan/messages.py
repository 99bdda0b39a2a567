"""The bed plan's headline, warnings and assumptions, in planners' words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from app.core import formatting
from app.core.series_key import BOARDERS, PEAK_CENSUS
from app.forecasting.long_range.seasonal_shape import Hemisphere
from app.planning.bed_plan.plan import BedPlan
from app.planning.bed_plan.units import UnitDemand
from app.planning.capacity import Plan
from app.timeseries.frequency import is_historical
from app.timeseries.series import DAILY

_WINTER_SENTENCES = {
    "north": "Winter is November to March.",
    "south": "Winter is May to September.",
    None: "No winter is assumed, since the site is in the tropics or has no country set, "
    "so mild and bad describe the whole year.",
}


def build_headline(bed_plan: BedPlan) -> str:
    total = bed_plan.total
    month, beds = bed_plan.months[total.peak_index], total.beds_needed[total.peak_index]
    headline = (
        f"{total.name} needs {formatting.format_count(beds, 'bed')} at its peak, in {month:%B %Y}."
    )
    shortfalls = [np.fmax(pool.beds_needed - pool.staffed_beds, 0) for pool in bed_plan.pools]
    short_count = sum(bool(by_month.any()) for by_month in shortfalls)
    if not short_count:
        return headline
    worst_index = int(np.argmax([by_month.max() for by_month in shortfalls]))
    worst = shortfalls[worst_index]
    subject = bed_plan.pools[worst_index].name if len(shortfalls) > 1 else "It"
    others = f" In all, {short_count} of {len(shortfalls)} pools are short at some time."
    return (
        f"{headline} {subject} is short in {np.count_nonzero(worst)} of {len(worst)} months, by up "
        f"to {formatting.format_count(worst.max(), 'bed')} in "
        f"{bed_plan.months[worst.argmax()]:%B %Y}.{others if short_count > 1 else ''}"
    )


def list_warnings(
    bed_plan: BedPlan, units: Sequence[UnitDemand], excluded: Mapping[str, str], plan: Plan
) -> list[str]:
    """Return the reasons for which the plan may be too low or incomplete."""
    today = date.fromordinal(bed_plan.days[0])
    labels = defaultdict(list)
    for site, reason in excluded.items():
        labels[f"left out of every figure. {reason}"].append(plan.format_site_label(site))
    for unit in units:
        if is_historical(unit.census.last_day, DAILY, today):
            last_day = formatting.format_day(unit.census.last_day)
            message = f"the counts ended on {last_day}, so any change since is missed."
            labels[message].append(plan.format_site_label(unit.key.site))
    with_boarders = {unit.key.site for unit in units if BOARDERS in unit.includes}
    for pool in bed_plan.pools:
        if np.isnan(pool.staffed_beds).any():
            labels["no staffed beds are entered, so no shortfall is shown."].append(pool.name)
        if (
            pool.look_back
            and pool.look_back.is_constrained
            and not with_boarders.issuperset(pool.sites)
        ):
            message = (
                "often full last year. The counts miss patients who had no bed, so demand and beds "
                "needed are understated. Upload counts of boarders to include them."
            )
            labels[message].append(pool.name)
    return _format_groups(labels)


def list_assumptions(
    bed_plan: BedPlan, units: Sequence[UnitDemand], plan: Plan, hemisphere: Hemisphere
) -> list[str]:
    labels = defaultdict(list)
    for unit in units:
        counted = (
            "the day's peak"
            if PEAK_CENSUS in unit.includes
            else "the daily census, which misses the daytime peak"
        )
        boarders = ", plus boarders" if BOARDERS in unit.includes else ""
        for note in (f"demand is {counted}{boarders}.", *unit.notes):
            labels[note[0].lower() + note[1:]].append(plan.format_site_label(unit.key.site))
    costs, last_day = bed_plan.costs, max(unit.census.last_day for unit in units)
    return [
        f"The target for each pool and month is: {bed_plan.target.format_label()}. A night is full "
        "when patients reach the beds. Pools do not lend each other beds.",
        f"Counts run to {formatting.format_day(last_day)}. Weekdays, holidays, seasons and any "
        "sustained trend are assumed to continue.",
        "Beds needed allow for every kind of winter. Mild and bad are the quietest and busiest "
        f"fifth of possible winters. {_WINTER_SENTENCES[hemisphere]}",
        f"A bed costs {formatting.format_number(costs.core)} a day as a core bed and "
        f"{formatting.format_number(costs.escalation)} as an escalation bed. Core beds are staffed "
        "all year, and their number is the cheapest."
        if costs
        else "Core beds are staffed all year, and are those needed for at least half of it.",
        *_format_groups(
            {
                note: ["All units"] if len(names) == len(units) > 1 else names
                for note, names in labels.items()
            }
        ),
    ]


def _format_groups(labels_by_message: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        f"{formatting.format_list(labels)}: {message}"
        for message, labels in labels_by_message.items()
    ]
