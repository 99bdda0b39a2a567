"""What a site can do about a shortage: each option with its limit, lead time and unit cost."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.core.errors import InputError
from app.core.series_key import SITE_SEPARATOR, get_lineage, get_parent_path
from app.planning.changes import TRANSFER_ACTIONS, ActionKind
from app.planning.risk import Risk

MAX_LIMIT, MAX_LEAD_DAYS, MAX_UNIT_COST = 10_000, 365, 1e9
SUGGESTED_LENDER_COUNT = 3
# The beds of these units are never suggested for other patients, or other beds for theirs.
_SPECIALIST_PATTERN = re.compile(
    r"\b([a-z]?icu|itu|ccu|hdu|scbu|ed|a&e)\b|intensive|critical|dependency|matern|obstet|labou?r|"
    r"natal|pa?ediat|child|psych|mental|emergency",
    re.IGNORECASE,
)


class Option(NamedTuple):
    site: str
    action: ActionKind
    limit: int
    """Units on one day. Options at a hospital share it among the hospital's units."""
    lead_days: int
    unit_cost: float | None
    """None for a suggestion, which no planner has recorded."""
    target: str | None = None
    stay_nights: float | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.site, self.action, self.target or ""

    @property
    def sites(self) -> tuple[str, ...]:
        return (self.site, self.target) if self.target else (self.site,)


def validate_option(option: Option) -> None:
    if option.action in TRANSFER_ACTIONS and not option.target:
        role = "lender" if option.action == "borrow_beds" else "receiver"
        raise InputError(f"{option.action} needs a target: the {role}.")
    if option.target and option.action not in TRANSFER_ACTIONS:
        raise InputError(f"{option.action} takes no target.")
    if option.target and (
        option.site in get_lineage(option.target) or option.target in get_lineage(option.site)
    ):
        raise InputError(f"The target {option.target} overlaps {option.site}.")


def list_compatible_units(unit: Risk, units: Sequence[Risk]) -> list[Risk]:
    """Return the general wards of the same hospital as `unit`, those with most spare beds first."""
    hospital = get_parent_path(unit.key.site)
    siblings = [other for other in units if hospital in get_lineage(other.key.site)[1:]]
    # A parent with grandchildren is a health system, whose children are different hospitals.
    if _is_specialist(unit) or any(get_parent_path(o.key.site) != hospital for o in siblings):
        return []
    wards = [
        other
        for other in siblings
        if other is not unit and not _is_specialist(other) and count_spare_beds(other) > 0
    ]
    return sorted(wards, key=count_spare_beds, reverse=True)


def suggest_options(short_units: Sequence[Risk], units: Sequence[Risk]) -> Iterator[Option]:
    """Yield options to borrow spare beds within the hospital, with no cost."""
    for unit in short_units:
        for lender in list_compatible_units(unit, units)[:SUGGESTED_LENDER_COUNT]:
            limit = count_spare_beds(lender)
            yield Option(unit.key.site, "borrow_beds", limit, 0, None, lender.key.site)


def count_spare_beds(unit: Risk) -> int:
    """Return the most beds that are expected to be free on one day."""
    return int((unit.full.level - unit.range.expected).max()) if unit.full and unit.days else 0


def _is_specialist(unit: Risk) -> bool:
    return bool(_SPECIALIST_PATTERN.search(unit.key.site.rpartition(SITE_SEPARATOR)[2]))
