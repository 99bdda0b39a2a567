"""Preset mappings for publishers' files, selected by name or detected from the headers."""

import re
from typing import Any

_GOOGLE_CATEGORIES = {
    "retail_and_recreation": "retail",
    "grocery_and_pharmacy": "grocery",
    "parks": "parks",
    "transit_stations": "transit",
    "workplaces": "workplaces",
    "residential": "residential",
}

PRESET_MAPPINGS: dict[str, dict[str, Any]] = {
    "google-mobility": {
        "columns": {
            f"{category}_percent_change_from_baseline": f"mobility_{name}"
            for category, name in _GOOGLE_CATEGORIES.items()
        },
        "other_columns": "ignore",
        # A nation's, its states' and their counties' rows are mixed in one file.
        "broadest": ["sub_region_2", "metro_area", "sub_region_1"],
    },
    "apple-mobility": {
        "columns": {"transportation_type": "measure"},
        "other_columns": "ignore",
        "names": {mode: f"mobility_{mode}_index" for mode in ("driving", "walking", "transit")},
    },
    "facebook-mobility": {
        "columns": {
            "ds": "date",
            "all_day_bing_tiles_visited_relative_change": "mobility_movement",
            "all_day_ratio_single_tile_users": "mobility_staying_put",
        },
        "other_columns": "ignore",
    },
}

_TRENDS_TERM = re.compile(r"(.{1,200}): \(.{1,200}\)")


def detect_preset(headers: list[str]) -> dict[str, Any]:
    for preset in PRESET_MAPPINGS.values():
        if set(preset["columns"]) <= set(headers):
            return preset
    return {}


def parse_trends_terms(headers: list[str], file_name: str) -> list[str]:
    """The search terms of a Google Trends export, in column order. Empty for any other file."""
    matches = [_TRENDS_TERM.fullmatch(header) for header in headers[1:]]
    if all(matches):
        return [match[1] for match in matches if match]
    # The newer layout has nothing but its name to tell it from a hospital's own file.
    return headers[1:] if headers[0] == "Time" and "time_series_" in file_name else []
