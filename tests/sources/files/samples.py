"""Small files, and what reading them gives."""

import io
import json

import openpyxl

from app.sources.files import ColumnMapping, read_file


def read_sample(content, name="file.csv", **mapping):
    data = content.encode() if isinstance(content, str) else content
    return read_file(data, name, ColumnMapping(**mapping))


def read_values(content, name="file.csv", **mapping):
    """From (site, measure, day) to value."""
    rows = read_sample(content, name, **mapping).observations
    keys = zip(rows["site"], rows["measure"], rows["date"].astype(str), strict=True)
    return dict(zip(keys, rows["value"], strict=True))


def to_tuples(table, *columns):
    """Rows as tuples of text, with times to the minute and "" for none."""
    selected = table[list(columns)].copy()
    for name in selected.select_dtypes("datetime"):
        selected[name] = selected[name].dt.strftime("%m-%d %H:%M").fillna("")
    return list(selected.itertuples(index=False, name=None))


def make_workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def make_adt_message(
    event, time, visit="V1", unit="4W", kind="I", sent=None, pv1=None, number=None
):
    """An HL7 message about something that happened at `time`, given as DDHHMM of December 2026."""
    fields = {1: "1", 2: kind, 3: f"{unit}^1^A", 19: visit} | (pv1 or {})
    control = number or f"{visit}{event}{time}"
    return (
        f"MSH|^~\\&|ADT|GEN|||202612{sent or time}||ADT^{event}|{control}|P|2.5.1\r"
        f"EVN||202612{sent or time}||||202612{time}\r"
        f"PID|1||MRN{visit}^^^GEN^MR||Doe^Jane||19500304|F\r"
        f"PV1|{'|'.join(fields.get(index, '') for index in range(1, 46))}\r"
    )


def make_encounter(id="e1", start="2026-12-01T08:00:00-05:00", end=None, kind="IMP", **fields):
    return {
        "resourceType": "Encounter",
        "id": id,
        "status": "finished" if end else "in-progress",
        "class": {"code": kind},
        "subject": {"reference": f"Patient/p-{id}", "display": "Jane Doe"},
        "period": {"start": start} | ({"end": end} if end else {}),
    } | fields


def make_location(id, name, kind, part_of=None):
    parent = {"partOf": {"reference": f"Location/{part_of}"}} if part_of else {}
    physical = {"physicalType": {"coding": [{"code": kind}]}}
    return {"resourceType": "Location", "id": id, "name": name} | physical | parent


def make_location_entry(id, start=None, end=None, **fields):
    period = {edge: time for edge, time in (("start", start), ("end", end)) if time}
    return {"location": {"reference": f"Location/{id}"}, "period": period} | fields


def to_ndjson(*resources):
    return "".join(f"{json.dumps(resource)}\n" for resource in resources)
