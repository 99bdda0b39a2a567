"""Display formatting of dates, numbers and measure names."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, tzinfo

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR, get_lineage

_MEASURE_LABELS = {"icu": "ICU", "ed_visits": "ED visits"}
_COHORT_LABELS = {ALL_PATIENTS: "All patients", "covid": "COVID-19", "rsv": "RSV"}


def format_short_day(value: date) -> str:
    return f"{value:%a} {value.day} {value:%b}"


def format_day(value: date) -> str:
    return f"{format_short_day(value)} {value.year}"


def format_timestamp(value: datetime, zone: tzinfo) -> str:
    local = value.astimezone(zone)
    return f"{format_day(local)}, {local:%H:%M %Z}"


def format_relative_day(value: date, today: date) -> str:
    days = (today - value).days
    if abs(days) < 2:
        return ("today", "yesterday", "tomorrow")[days]
    if days < 0:
        return f"in {-days} days"
    if days < 90:
        return f"{days} days ago"
    return f"{days * 12 // 365} months ago" if days < 730 else f"{days // 365} years ago"


def format_number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None or value != value else f"{value:z,.{digits}f}"


def format_percent(fraction: float) -> str:
    """Format a probability, never as 0% or 100%, since a forecast is never certain."""
    return "<1%" if fraction < 0.01 else ">99%" if fraction > 0.99 else f"{fraction:.0%}"


def format_count(count: float, noun: str, plural_noun: str | None = None) -> str:
    return f"{format_number(count)} {noun if round(count) == 1 else plural_noun or noun + 's'}"


def format_list(items: Sequence[str], max_items: int = 3, separator: str = ", ") -> str:
    suffix = f" and {format_number(len(items) - max_items)} more" if len(items) > max_items else ""
    return separator.join(items[:max_items]) + suffix


def build_site_choices(paths: Collection[str]) -> list[tuple[str, str]]:
    """Each path with its label, which leaves out a health system that they all share."""
    roots = {get_lineage(path)[-1] for path in paths}
    common_prefix = roots.pop() + SITE_SEPARATOR if len(roots) == 1 else ""
    return [(path, path.removeprefix(common_prefix)) for path in paths]


def format_measure(name: str) -> str:
    return _MEASURE_LABELS.get(name) or _format_identifier(name)


def format_cohort(name: str) -> str:
    return _COHORT_LABELS.get(name) or _format_identifier(name)


def _format_identifier(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


# Jinja filters, by the name that templates use.
FILTERS = {
    "short_day": format_short_day,
    "day": format_day,
    "ago": format_relative_day,
    "number": format_number,
    "percent": format_percent,
    "plural": format_count,
    "listed": format_list,
    "site_choices": build_site_choices,
    "measure": format_measure,
    "cohort": format_cohort,
}
