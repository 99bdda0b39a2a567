"""Splits HL7 v2 text into messages, and reads their fields with python-hl7."""

import re
from collections.abc import Iterator
from datetime import datetime

import hl7

from app.core.errors import InputError
from app.sources.files.dates import FIRST_YEAR, LAST_YEAR
from app.sources.files.synonyms import normalize_text

HEADER_PATTERN = re.compile(r"[\s\x0b]*(MSH|FHS|BHS)[^\w\s][^\w\s]{4}")

_SEGMENTS = ("MSH", "EVN", "PID", "MRG", "PV1")
# `hl7.parse_datetime` also accepts a bare year or month, and ignores trailing text.
_TIMESTAMP = re.compile(r"(\d{8}(?:\d\d){0,3})(?:\.\d+)?(?:[+-]\d{4})?")


class Message:
    """One patient's part of a message. Fields are named as in the standard: ("PV1", 3, 1)."""

    def __init__(self, segments: dict[str, str]) -> None:
        if not HEADER_PATTERN.match(segments["MSH"]):
            raise ValueError("MSH does not begin with its delimiters")
        try:
            parsed = hl7.parse("\r".join(segments.values()))
        except hl7.HL7Exception:
            raise ValueError("its delimiters are not valid") from None
        self._segments = dict(zip(segments, parsed, strict=True))
        self._default_zone = None
        if sent := self.get_time(("MSH", 7)):
            self._default_zone = sent.tzinfo

    def get_text(self, segment: str, field: int, component: int = 1) -> str:
        try:
            text = self._segments[segment].extract_field(field_num=field, component_num=component)
        except LookupError:
            return ""
        return "" if text == '""' else normalize_text(text)

    def get_time(self, *fields: tuple[str, int]) -> datetime | None:
        """Parse the first of `fields` that is filled. A time without an offset has MSH-7's."""
        for segment, field in fields:
            if text := self.get_text(segment, field):
                try:
                    match = _TIMESTAMP.fullmatch(text)
                    if not match or not FIRST_YEAR <= int(text[:4]) <= LAST_YEAR:
                        raise ValueError
                    time: datetime = hl7.parse_datetime(text).replace(microsecond=0)
                    time.utcoffset()  # Raises ValueError for an offset of a day or more.
                except ValueError, OverflowError:
                    raise ValueError(f"{segment}-{field} is not a date and time") from None
                is_date = len(match[1]) == len("20270131")
                return time if time.tzinfo or is_date else time.replace(tzinfo=self._default_zone)
        return None

    def get_event_time(self, *preferred_fields: tuple[str, int]) -> datetime:
        time = self.get_time(*preferred_fields, ("EVN", 6), ("EVN", 2), ("MSH", 7))
        if time is None:
            raise ValueError("EVN-6, EVN-2 and MSH-7 are all empty, so it has no time")
        return time


def split_messages(text: str, name: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each message's number and the segments that we read, once for each repeating group:
    a swap of beds has two patients, and a merge may have several visits.
    """
    message_number, batch_start = 0, None
    segments: dict[str, str] = {}
    for match in re.finditer(r"[^\r\n\x0b\x1c]+", text):
        line = match[0].strip()
        kind = line[:3]
        if kind in segments and kind != "EVN":
            yield message_number, segments
            outer_kinds = _SEGMENTS[: _SEGMENTS.index(kind)]
            segments = {part: segments[part] for part in outer_kinds if part in segments}
        if kind == "MSH":
            message_number, segments = message_number + 1, {kind: line}
        elif kind in _SEGMENTS and segments:
            segments[kind] = line
        elif kind == "BHS":
            batch_start = message_number
        elif kind == "BTS" and batch_start is not None:
            count_match = re.match(r"BTS.(\d{1,9})", line)
            if count_match and int(count_match[1]) != message_number - batch_start:
                raise InputError(
                    f"{name} says that a batch has {count_match[1]} messages, but it has "
                    f"{message_number - batch_start}."
                )
            batch_start = None
    if batch_start is not None:
        raise InputError(f"{name} is cut short: its batch has no closing BTS segment.")
    if segments:
        yield message_number, segments
