"""Which hemisphere's winter a site has, from the coordinates in the time zone database."""

from functools import cache
from importlib.resources import files
from statistics import median
from typing import Literal

_TROPIC_LATITUDE = 23


def find_hemisphere(country: str | None, timezone: str) -> Literal["north", "south"] | None:
    """Return None in the tropics, or if neither `country` nor `timezone` gives a location."""
    country_code = (country or "").partition("-")[0]
    zones = [zone for zone in _load_zones() if zone[0] == country_code]
    latitudes = [latitude for _, name, latitude in zones or _load_zones() if name == timezone]
    latitude = median(latitudes or [zone[2] for zone in zones] or [0])
    if abs(latitude) < _TROPIC_LATITUDE:
        return None
    return "north" if latitude > 0 else "south"


@cache
def _load_zones() -> list[tuple[str, str, int]]:
    """Each zone's country code, name and latitude in whole degrees."""
    lines = files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return [(code, name, int(coordinates[:3])) for code, coordinates, name, *_ in rows]
