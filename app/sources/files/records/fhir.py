"""FHIR R4 resources, one to a line, gathered from any number of files into records."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import pandas as pd

from app.core.errors import InputError
from app.patients.records import Records
from app.sources.files import sites
from app.sources.files.column_roles import get_default_cohort
from app.sources.files.mapping import ColumnMapping
from app.sources.files.records import terms
from app.sources.files.records.fhir_encounters import (
    Stay,
    UndatedEncounterError,
    list_class_names,
    parse_stay,
)
from app.sources.files.records.fhir_events import READERS, extract_fhir_events
from app.sources.files.records.fhir_locations import FhirLocation, build_timeline
from app.sources.files.records.fhir_values import Resource, parse_datetime, parse_reference_id
from app.sources.files.records.stays import match_icu_units

_MALFORMED_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class FhirExport:
    """Keeps only what Wardcast uses of each resource, so a large export needs little memory."""

    def __init__(self, mapping: ColumnMapping) -> None:
        self.mapping = mapping
        self._stays: dict[str, Stay | None] = {}
        self._updated: dict[str, float] = {}
        self._undated: set[str] = set()
        self._skipped_classes: dict[str, str] = {}
        self._locations: dict[str, FhirLocation] = {}
        self._events: list[dict[str, Any]] = []

    def add_lines(self, lines: Iterable[bytes], name: str) -> None:
        for line_number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    self._add_resource(orjson.loads(line))
            except orjson.JSONDecodeError:
                raise InputError(
                    f"{name}, line {line_number} is cut short or not JSON. Each line must hold one "
                    "whole FHIR resource."
                ) from None
            except _MALFORMED_ERRORS:
                raise InputError(
                    f"{name}, line {line_number} is not a valid FHIR R4 resource."
                ) from None

    def find_unknown_locations(self) -> set[str]:
        """Return the IDs of locations that stays reference but no line has defined."""
        locations = {
            entry.location for stay in self._stays.values() if stay for entry in stay.entries
        }
        ids = {
            ancestor.id
            for location in locations
            for ancestor in location.get_lineage(self._locations)
        }
        return ids - self._locations.keys() - {""}

    def build_records(self, notes: list[str], is_incremental: bool = False) -> Records:
        """Raise InputError if every encounter is left out, unless the export has changes only."""
        reasons = []
        if self._undated:
            reasons.append(
                f"Encounters left out for lack of a start or end: {len(self._undated):,}."
            )
        if class_counts := Counter(self._skipped_classes.values()):
            listed = ", ".join(
                f"{name} ({count:,})" for name, count in class_counts.most_common(10)
            )
            reasons.append(
                f"Encounters left out for their class: {listed}. List those that occupy a bed "
                'with a mapping such as "classes=IMP,OBSENC".'
            )
        if (
            self._stays
            and not is_incremental
            and (self._stays.keys() <= {*self._undated, *self._skipped_classes})
        ):
            raise InputError(f"The FHIR export gives no counts. {' '.join(reasons)}")
        notes += reasons
        stays = Records(stays=pd.DataFrame(self._iter_spells())).stays
        if undated_count := (stays["undated"] & (stays["unit"] != "")).sum():
            notes.append(
                f"Encounters whose location has no period: {undated_count:,}. Each is counted in "
                "the unit where it was first seen, and a transfer from when it is first seen."
            )
        stays["icu"] |= match_icu_units(stays["unit"], self.mapping)
        # An encounter that holds no bed now may have been stored when it did.
        cancelled = sorted(self._stays.keys() - set(stays["stay"]))
        return Records(
            stays=stays,
            events=pd.DataFrame(self._events),
            cancelled=pd.DataFrame({"stay": cancelled, "site": self.mapping.site or ""}),
        )

    def _add_resource(self, resource: Resource) -> None:
        kind = resource["resourceType"]
        if kind == "Encounter":
            self._add_encounter(str(resource["id"]), resource)
        elif kind == "Location":
            location = FhirLocation.from_resource(resource)
            for identifier in resource.get("identifier", []):
                self._locations.setdefault(identifier.get("value") or location.id, location)
            self._locations[location.id] = location
        elif kind == "Bundle":
            for entry in resource.get("entry", []):
                request = entry.get("request", {})
                if "resource" in entry and entry["resource"]["resourceType"] != "Bundle":
                    self._add_resource(entry["resource"])
                elif request.get("method") == "DELETE" and "Encounter/" in request["url"]:
                    self._stays[parse_reference_id({"reference": request["url"]})] = None
        elif kind in READERS:
            self._events += extract_fhir_events(resource)

    def _add_encounter(self, id: str, encounter: Resource) -> None:
        if updated := parse_datetime(encounter.get("meta", {}).get("lastUpdated")):
            if updated.timestamp() < self._updated.get(id, -float("inf")):
                return
            self._updated[id] = updated.timestamp()
        self._undated.discard(id)
        self._skipped_classes.pop(id, None)
        try:
            self._stays[id] = parse_stay(encounter, self.mapping.classes)
            if not self._stays[id] and not terms.is_cancelled(encounter.get("status", "")):
                self._skipped_classes[id] = list_class_names(encounter)[0][:40]
        except UndatedEncounterError:
            self._stays[id] = None
            self._undated.add(id)

    def _iter_spells(self) -> Iterator[dict[str, Any]]:
        for id, stay in self._stays.items():
            if stay is None:
                continue
            # Some systems add an encounter for each ward, as part of the whole stay's. A newborn's
            # is part of the mother's, but takes a bed of its own.
            parent = self._stays.get(stay.part_of)
            if parent and stay.patient in ("", parent.patient):
                continue
            moves, is_undated = build_timeline(
                stay.entries, stay.start, stay.end, stay.provider, self._locations
            )
            ends = [*(start for start, _ in moves[1:]), stay.end]
            for (start, placement), end in zip(moves, ends, strict=True):
                hospital, unit = map(self.mapping.map_name, placement[:2])
                yield {
                    "stay": id,
                    "patient": stay.patient,
                    "site": sites.resolve_path(self.mapping.site, hospital),
                    "unit": unit,
                    "cohort": stay.cohort or get_default_cohort(self.mapping),
                    "start": start,
                    "end": end,
                    "utc": stay.utc,
                    "icu": placement.icu,
                    "undated": is_undated,
                    "as_of": stay.updated if is_undated else None,
                    "confirmed": end is None and self.mapping.long_stays == "count",
                    "expires": end is None and self.mapping.long_stays == "end",
                }
