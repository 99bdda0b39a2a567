"""Any input is either parsed or rejected with an InputError, within the documented limits."""

import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress

import pytest

from app.core.errors import InputError
from app.sources.files import limits, preview_file
from tests.sources.files.samples import (
    make_adt_message,
    make_encounter,
    make_location,
    make_location_entry,
    make_workbook,
    read_sample,
    to_ndjson,
)

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))
RESOURCES = [
    make_encounter(
        location=[make_location_entry("a", "2026-12-01T09:00:00Z")],
        meta={"lastUpdated": "2026-12-02"},
    ),
    make_location("a", "Ward 4", "wa", "a") | {"identifier": [{"value": "x"}]},
    {"resourceType": "Patient", "id": "p", "gender": "male", "birthDate": "1950"},
]
SEEDS = {
    "long": "date,site,cohort,measure,value,known_on\n2026-03-13,N,flu,census,5,2026-03-14\n"
    '13/03/2026 10:00,S,,icu,"1,204.5",\n',
    "wide": "Title\n\n;A;B\nDate;Census;Census\n13 Mar 26;5;6\n14 Mar 26;1.204,0;-9\nTotal;1;2\n",
    "across": ",2026-03-13,2026-03-14\nCensus,5,6\nAdmissions,1,\n",
    "capacity": "from,site,unit,measure,staffed_beds\n2026-03-01,N,Total,icu,12\n",
    "stays": "stay,patient,unit,admitted,discharged,sex,dob,status,class,icd10\n"
    "1,p,ICU,2026-12-01T08:00Z,2026-12-02T09:00+01:00,F,1950,ok,I,I10\n2,q,,2026-12-01,,,,void,I,\n",
    "results": "patient,time,test,result\np,2026-12-01,covid,pos\np,2026-12-01 09:00,crp,>5\n",
    "mimic": "subject_id,hadm_id,eventtype,careunit,intime,outtime\n1,2,admit,A,2150-01-01,\n",
    "hl7": f"BHS|^~\\&\r{make_adt_message('A01', '010800-0500')}"
    f"{make_adt_message('A03', '020800')}BTS|2\r",
    "fhir": to_ndjson(*RESOURCES),
}
PIECES = [
    *',;\t"\n\r|^&\\ /-.:%<{}[]²٣é+',
    *("", "0", "99999999", "1e999", "9" * 5000, "nan", "Total", "date", "MSH", "null", "24:00"),
]


def mutate_text(text, rng):
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), text[other : other + 20]])
        text = text[:start] + piece + text[start + rng.choice([0, 1, 1, 4, 12, 999]) :]
    return text


@pytest.mark.parametrize("kind", SEEDS)
def test_damaged_text(kind):
    rng = random.Random(kind)
    assert preview_file(SEEDS[kind].encode(), kind).ready
    for _ in range(ROUNDS):
        with suppress(InputError):
            file_preview = preview_file(mutate_text(SEEDS[kind], rng).encode(), kind)
            assert file_preview.ready or file_preview.problem or file_preview.questions


def test_fhir_elements_of_the_wrong_type():
    rng = random.Random(0)

    def corrupt_element(part):
        if rng.random() < 0.03:
            return rng.choice([None, 7, "", "x", [], [7], {}, {"reference": []}, True])
        if isinstance(part, dict):
            return {name: corrupt_element(value) for name, value in part.items()}
        return list(map(corrupt_element, part)) if isinstance(part, list) else part

    for _ in range(ROUNDS):
        with suppress(InputError):
            assert read_sample(
                "\n".join(json.dumps(corrupt_element(resource)) for resource in RESOURCES)
            ).kind


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: make_zip({"a.csv": data})])
def test_damaged_archives(compress):
    rng, archive_bytes = random.Random(0), compress(SEEDS["across"].encode())
    for _ in range(ROUNDS):
        data = bytearray(archive_bytes)
        data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(InputError):
            assert len(read_sample(bytes(data)).observations) == 3


def make_zip(parts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_small_workbook_with_huge_range_is_rejected():
    archive = zipfile.ZipFile(
        io.BytesIO(make_workbook(Data=[["date", "census"], ["2026-03-13", 5]]))
    )
    parts = {
        name: archive.read(name).replace(b'"B2"', b'"XFD1048576"') for name in archive.namelist()
    }
    with pytest.raises(InputError, match="used range"):
        read_sample(make_zip(parts))


@pytest.mark.parametrize(
    ("limit", "data", "message"),
    [
        ("MAX_FILE_BYTES", gzip.compress(b"date,census\n" + b"2026-03-13,5\n" * 99), "too large"),
        ("MAX_ROWS", b"date,census\n" + b"2026-03-13,5\n" * 101, "too large"),
        ("MAX_CELLS", b"date,census\n" + b"2026-03-13,5\n" * 99, "too large"),
        ("MAX_COLUMNS", b"date" + b",x" * 101, "too large"),
        ("MAX_WORKBOOK_BYTES", make_workbook(Data=[["date"]]), "expands to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(monkeypatch, limit, data, message):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(InputError, match=message):
        read_sample(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"2026-03-13,5\n2026-03-14,6", "no header"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a CSV file or a workbook"),
        (b"\xd0\xcf\x11\xe0 not really", "cannot be opened as a workbook"),
        (gzip.compress(SEEDS["long"].encode())[:-12], "damaged or cut short"),
    ],
    ids=range(5),
)
def test_unsupported_files_are_rejected(data, message):
    with pytest.raises(InputError, match=message):
        read_sample(data)
