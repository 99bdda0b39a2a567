"""FHIR's references, codes and times."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from app.sources.files.dates import FIRST_YEAR, LAST_YEAR

type Resource = dict[str, Any]


def parse_reference_id(reference: Resource | None) -> str:
    """Return the ID in "Patient/7" or a full URL; for "Location?identifier=a|b", return "b"."""
    target = (reference or {}).get("reference", "")
    if "?" in target:
        return str(target.rpartition("|")[2].rpartition("=")[2])
    return str(target.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:"))


def iter_codes(*concepts: Resource | None, system: str = "") -> Iterator[str]:
    """Yield the concepts' codes whose system URL contains `system`."""
    for concept in filter(None, concepts):
        for coding in concept.get("coding", []):
            if system in coding.get("system", "") and "code" in coding:
                yield str(coding["code"])


def parse_datetime(text: str | None) -> datetime | None:
    """None where there is no day: FHIR allows a bare year or month."""
    if not text or len(text) < len("2027-01-31"):
        return None
    time = datetime.fromisoformat(text)
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise ValueError
    return time


def to_naive_datetime(time: datetime | None, utc: bool) -> datetime | None:
    return time and (time.astimezone(UTC) if utc else time).replace(tzinfo=None, microsecond=0)
