"""MIMIC-IV, whose tables describe the same stays from different sides and so are read together."""

from dataclasses import replace

import pandas as pd

from app.core.errors import InputError
from app.patients.records import CODE, TRAIT, Records
from app.sources.files.column_roles import Roles
from app.sources.files.records.events import build_events, read_events
from app.sources.files.records.rows import RecordReader
from app.sources.files.records.stays import read_stays

_IDS = {"subject_id": "patient", "hadm_id": "stay"}
_SPELL = _IDS | {"intime": "entered", "outtime": "left"}

LAYOUTS: dict[str, Roles] = {
    "admissions": _IDS
    | {"admittime": "admitted", "dischtime": "discharged", "deathtime": "died"}
    | {"admission_type": "ignore"},
    "transfers": _SPELL | {"careunit": "unit", "eventtype": "ignore"},
    "icustays": _SPELL | {"first_careunit": "unit"},
    "patients": {"subject_id": "patient", "gender": "sex", "dod": "died"}
    | {"anchor_age": "ignore", "anchor_year": "ignore"},
    "diagnoses_icd": _IDS | {"icd_code": "code", "icd_version": "ignore"},
    "procedureevents": {"subject_id": "patient", "itemid": "ignore", "ordercategoryname": "ignore"}
    | {"starttime": "ventilation_start", "endtime": "ventilation_end"},
    "labevents": {"subject_id": "patient", "itemid": "name", "valuenum": "value"}
    | {"charttime": "time"},
}

_INVASIVE_VENTILATION = "225792"
_PLANNED = ("ELECTIVE", "SURGICAL SAME DAY ADMISSION")


def read_mimic(tables: dict[str, RecordReader], notes: list[str]) -> Records:
    for name in tables.keys() & {"icustays", "diagnoses_icd"}:
        if "admissions" not in tables:
            raise InputError(f"Import {tables[name].table.title} together with admissions.csv.")
    stays, events = _build_stays(tables, notes), []
    for name, rows in tables.items():
        if name == "procedureevents":
            rows = rows.filter_rows(_get_cells(rows, "itemid") == _INVASIVE_VENTILATION)
        if name == "labevents" and (header := rows.table.find_header("storetime")):
            # `charttime` is when the sample was taken, and serves only where `storetime` is blank.
            is_stored = (_get_cells(rows, header) != "").to_numpy()
            if not is_stored.all():
                events += read_events(rows.filter_rows(~is_stored), notes)
            if not is_stored.any():
                continue
            roles = rows.roles | {_find_header(rows, "charttime"): "ignore", header: "time"}
            rows = replace(rows.filter_rows(is_stored), roles=roles)
        if name == "diagnoses_icd":
            events.append(_read_diagnoses(rows, stays))
        else:
            events += read_events(rows, notes)
        if name == "patients":
            year, age = (
                rows.read_numbers(rows.table[_find_header(rows, f"anchor_{part}")])
                for part in ("year", "age")
            )
            events.append(build_events(rows, TRAIT, name="birth_year", value=year - age))
    return Records.concat_parts(
        [Records(stays=stays), *(Records(events=table) for table in events)]
    )


def _find_header(rows: RecordReader, name: str) -> str:
    return rows.table.find_header(name) or name


def _get_cells(rows: RecordReader, name: str) -> pd.Series:
    return pd.Series(rows.table[_find_header(rows, name)].get_cells())


def _build_stays(tables: dict[str, RecordReader], notes: list[str]) -> pd.DataFrame:
    spells = Records().stays
    if rows := tables.get("transfers"):
        on_a_ward = ~_get_cells(rows, "eventtype").isin(["ED", "discharge"]) & (
            _get_cells(rows, "hadm_id") != ""
        )
        spells = read_stays(rows.filter_rows(on_a_ward.to_numpy()), notes).stays
        spells["icu"] |= spells["unit"].str.contains("Coronary Care")
    icu_stays = read_stays(tables["icustays"], notes).stays if "icustays" in tables else spells[:0]
    if "admissions" not in tables:
        return spells
    admissions = read_stays(tables["admissions"], notes).stays
    admissions["emergency"] = ~_get_cells(tables["admissions"], "admission_type").isin(_PLANNED)
    if spells.empty:
        icu_spells = _clip_to_admissions(icu_stays.assign(unit="", icu=True), admissions)
        return pd.concat([admissions, icu_spells], ignore_index=True)
    overlaps = spells.reset_index().merge(icu_stays[["stay", "start", "end"]], on="stay")
    inside = overlaps["start_x"].between(overlaps["start_y"], overlaps["end_y"], "left")
    spells["icu"] |= spells.index.isin(overlaps.loc[inside, "index"])
    # Admission and discharge decide who is in hospital; transfers only say where.
    spells = _clip_to_admissions(spells, admissions).sort_values(["stay", "start"], kind="stable")
    next_start = spells.groupby("stay")["start"].shift(-1)
    spells["end"] = next_start.fillna(spells["discharged"])
    spells["start"] = spells["start"].where(spells.duplicated("stay"), spells["admitted"])
    return pd.concat([admissions[~admissions["stay"].isin(spells["stay"])], spells])


def _clip_to_admissions(spells: pd.DataFrame, admissions: pd.DataFrame) -> pd.DataFrame:
    """The parts of the spells that lie between their stay's admission and discharge."""
    bounds = admissions[["stay", "emergency", "start", "end"]]
    bounds = bounds.rename(columns={"start": "admitted", "end": "discharged"})
    spells = spells.drop(columns="emergency").merge(bounds.drop_duplicates("stay"), on="stay")
    spells = spells[
        ~(spells["end"] <= spells["admitted"]) & ~(spells["start"] >= spells["discharged"])
    ]
    return spells.assign(
        start=spells[["start", "admitted"]].max(axis=1),
        end=spells[["end", "discharged"]].min(axis=1),
    )


def _read_diagnoses(rows: RecordReader, stays: pd.DataFrame) -> pd.DataFrame:
    """Known from the discharge on. ICD-9 is left out, since its V and E codes look like ICD-10."""
    rows = rows.filter_rows((_get_cells(rows, "icd_version") == "10").to_numpy())
    time = stays.groupby("stay")["end"].max().reindex(rows.read_identifiers("stay")).to_numpy()
    return build_events(rows, CODE, name=rows.get_column("code").get_cells(), time=time).dropna(
        subset="time"
    )
