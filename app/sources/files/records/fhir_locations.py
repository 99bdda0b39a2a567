"""The units that an Encounter's Locations belong to, and which of them held the patient when."""

import re
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from app.sources.files.records.fhir_values import Resource, iter_codes, parse_reference_id
from app.sources.files.sites import validate_name
from app.sources.files.synonyms import normalize_text, to_slug

_ROOM_OR_BED = re.compile(r"[,/ -]*\b(room|bed|bay)\b\.? ?\w*\d.*", re.IGNORECASE)
_MAX_DEPTH = 10
_NO_END = datetime.max  # noqa: DTZ901 - stay times are naive
# The bed is held over a gap between locations that is shorter than this.
_MAX_GAP = timedelta(days=1)
# HL7's codes for a location's physical type, and for its role as an intensive care unit.
_INSIDE_A_UNIT, _WARD, _HOSPITAL, _BUILDING = {"bd", "ro"}, "wa", "si", "bu"
_INTENSIVE_CARE = {"ICU", "PEDICU", "PEDNICU", "CCU"}
# For a server that sends only its own codes.
_KINDS_BY_DISPLAY = {"bed": "bd", "room": "ro", "ward": _WARD, "nurse_unit": _WARD} | {
    "site": _HOSPITAL,
    "facility": _HOSPITAL,
    "building": _BUILDING,
}


class FhirLocation(NamedTuple):
    """A Location, or as much as a reference to one tells."""

    id: str
    name: str
    kind: str = ""
    icu: bool = False
    parent: FhirLocation | None = None

    @classmethod
    def from_resource(cls, location: Resource) -> FhirLocation:
        return cls(
            str(location["id"]),
            validate_name(normalize_text(location.get("name", ""))),
            parse_physical_type(location),
            bool(_INTENSIVE_CARE.intersection(iter_codes(*location.get("type", [])))),
            cls.from_reference(location["partOf"]) if "partOf" in location else None,
        )

    @classmethod
    def from_reference(cls, reference: Resource) -> FhirLocation:
        return cls(
            parse_reference_id(reference),
            validate_name(normalize_text(reference.get("display", ""))),
        )

    def get_lineage(self, locations_by_id: dict[str, FhirLocation]) -> list[FhirLocation]:
        """Return this location followed by its ancestors."""
        location = locations_by_id.get(self.id, self)
        chain = [location._replace(kind=location.kind or self.kind)]
        while (parent := chain[-1].parent) and len(chain) < _MAX_DEPTH:
            chain.append(locations_by_id.get(parent.id, parent))
        return chain


class LocationEntry(NamedTuple):
    """An item of `Encounter.location`."""

    location: FhirLocation
    status: str
    start: datetime | None
    end: datetime | None


class Placement(NamedTuple):
    hospital: str
    unit: str
    icu: bool = False


def parse_physical_type(resource: Resource) -> str:
    """Return HL7's code for `physicalType`, wherever it stands among a vendor's own codes."""
    concept = resource.get("physicalType") or {}
    codings = concept.get("coding", [])
    codes = [
        *iter_codes(concept, system="location-physical-type"),
        *(code for code in iter_codes(concept) if code in _KINDS_BY_DISPLAY.values()),
    ]
    displays = [concept.get("text", ""), *(coding.get("display", "") for coding in codings)]
    codes += [_KINDS_BY_DISPLAY.get(re.sub("_?s$", "", to_slug(text)), "") for text in displays]
    return next(filter(None, codes), "")


def resolve_placement(chain: list[FhirLocation], provider: str) -> Placement:
    hospital = next((location.name for location in chain if location.kind == _HOSPITAL), provider)
    wards = [location for location in chain if location.kind == _WARD]
    wards += [location for location in chain if location.kind not in _INSIDE_A_UNIT]
    names = (_ROOM_OR_BED.sub("", location.name) for location in wards)
    unit = next(filter(None, names), "")
    return Placement(hospital, "" if unit == hospital else unit, any(part.icu for part in chain))


def build_timeline(
    entries: list[LocationEntry],
    start: datetime,
    end: datetime | None,
    provider: str,
    locations_by_id: dict[str, FhirLocation],
) -> tuple[list[tuple[datetime, Placement]], bool]:
    """Return the stay's moves in order, and whether its location has no period."""
    placed = [
        (entry, resolve_placement(entry.location.get_lineage(locations_by_id), provider))
        for entry in entries
    ]
    default = next((placement for _, placement in placed), Placement(provider, ""))
    # A bed, a building or the hospital may be listed beside the unit.
    placed = [
        (entry, placement)
        for entry, placement in placed
        if placement.unit and entry.location.get_lineage(locations_by_id)[0].kind != _BUILDING
    ] or placed
    dated = [pair for pair in placed if pair[0].start or pair[0].end]
    undated = [pair for pair in placed if not (pair[0].start or pair[0].end)]
    active = [placement for entry, placement in undated if entry.status == "active"]
    if not dated:
        completed = [placement for entry, placement in undated if entry.status == "completed"]
        # Without a status, Epic lists the department first.
        candidates = [*active, *reversed(completed), *(placement for _, placement in undated)]
        return [(start, next(iter(candidates), default))], True
    return _order_moves(dated, start, end, next(iter(active), None)), False


def _order_moves(
    dated: list[tuple[LocationEntry, Placement]],
    start: datetime,
    end: datetime | None,
    current: Placement | None,
) -> list[tuple[datetime, Placement]]:
    """Where periods overlap the one that began last applies, and the other resumes after it.

    `current` applies once every period has ended.
    """
    end = end or _NO_END
    starts = [entry.start for entry, _ in dated if entry.start]
    ends = [entry.end for entry, _ in dated if entry.end]
    periods = []
    for entry, placement in dated:
        first = entry.start or max(
            (time for time in ends if entry.end and time < entry.end), default=start
        )
        later_starts = [time for time in starts if time > first and entry.status == "completed"]
        periods.append((first, entry.end or min(later_starts, default=_NO_END), placement))
    periods.sort(key=lambda period: (period[0], _NO_END - period[1]))
    times = sorted({start, *(time for time in (*starts, *ends) if start < time < end)})
    moves: list[tuple[datetime, Placement]] = []
    for time, next_time in pairwise([*times, end]):
        present = [placement for first, last, placement in periods if first <= time < last]
        upcoming = [placement for first, _, placement in periods if first > time]
        if present:
            placement = present[-1]
        elif current and not upcoming:
            placement = current
        elif not moves:
            placement = upcoming[0] if upcoming else periods[-1][2]
        elif next_time - time < _MAX_GAP:
            continue
        else:
            placement = Placement(moves[-1][1].hospital, "")
        if not moves or moves[-1][1] != placement:
            moves.append((time, placement))
    return moves
