"""Synthea's encounters.csv and patients.csv."""

import pandas as pd

from app.sources.files.column_roles import Roles
from app.sources.files.records.rows import RecordReader
from app.sources.files.records.terms import get_disease_by_code

LAYOUTS: dict[str, Roles] = {
    "synthea encounters": {
        "Id": "stay",
        "START": "admitted",
        "STOP": "discharged",
        "PATIENT": "patient",
        "ENCOUNTERCLASS": "class",
    },
    "synthea patients": {
        "Id": "patient",
        "BIRTHDATE": "born",
        "DEATHDATE": "died",
        "GENDER": "sex",
    },
}

# SNOMED CT: admission to an intensive care unit, and transfer to one.
_INTENSIVE_CARE = ("305351004", "397821002")


def merge_contiguous_encounters(rows: RecordReader, stays: pd.DataFrame) -> pd.DataFrame:
    """Synthea ends one encounter and starts another when a patient moves to intensive care."""
    table = rows.table
    ids = pd.Index(rows.read_identifiers("stay"))

    def get_cells(name: str) -> pd.Series:
        header = table.find_header(name)
        by_stay = pd.Series(table[header].get_cells() if header else "", ids)
        return stays["stay"].map(by_stay[~ids.duplicated()])

    stays = stays.assign(
        icu=get_cells("CODE").isin(_INTENSIVE_CARE),
        disease=get_cells("REASONCODE").map(get_disease_by_code),
    ).sort_values(["patient", "start"], kind="stable")
    previous_end = stays.groupby("patient")["end"].cummax().groupby(stays["patient"]).shift()
    visits = stays.groupby((~(stays["start"] <= previous_end)).cumsum())
    return stays.assign(
        stay=visits["stay"].transform("first"),
        cohort=visits["disease"].transform("first").fillna(stays["cohort"]),
    )
