"""Reduces ICD-10 and ATC codes to the few long-term conditions that the forests use."""

import re

import pandas as pd

from app.patients.records import CODE, TRAIT, TRAITS

# A letter and two digits begin both kinds of code, but only in ATC does a letter come next.
_ATC = re.compile(r"[A-Z]\d\d[A-Z]([A-Z](\d\d)?)?")

# Each condition's ICD-10 categories, then the ATC groups of medicines given for little else.
CONDITIONS = {
    "diabetes": (r"E1[0-4]", r"A10"),
    "hypertension": (r"I1[0-5]", r"C0[289]"),
    "kidney_disease": (r"N1[89]|Z49|Z992", r"V03AE"),
    "heart_failure": (r"I50|I110|I13[02]", None),
    "ischaemic_heart_disease": (r"I2[0-5]", r"C01DA"),
    "arrhythmia": (r"I4[7-9]", r"C01B"),
    "stroke": (r"I6[0-49]|G45", None),
    "lung_disease": (r"J4[0-7]", r"R03"),
    "liver_disease": (r"K7[0-4]|B18", None),
    "cancer": (r"C(?!44)\d\d", r"L01"),
    "dementia": (r"F0[0-3]|G30", r"N06D"),
    "immunosuppression": (r"D8[0-4]|B2[0-4]|Z94", r"L04"),
}
PATIENT_TRAITS = tuple(dict.fromkeys((*TRAITS, "birth_year", *CONDITIONS)))


def get_condition(code: str) -> str:
    """The condition that a code shows, or "" for any other code."""
    is_atc = bool(_ATC.fullmatch(code.strip().upper()))
    code = code.strip().upper().replace(".", "")
    for condition, (icd, atc) in CONDITIONS.items():
        if (pattern := atc if is_atc else icd) and re.match(pattern, code):
            return condition
    return ""


def convert_codes_to_traits(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with codes converted to traits, dropping those not in `PATIENT_TRAITS`."""
    is_code = events["kind"] == CODE
    conditions = {code: get_condition(code) for code in events.loc[is_code, "name"].unique()}
    events = events.assign(
        kind=events["kind"].mask(is_code, TRAIT),
        name=events["name"].mask(is_code, events["name"].map(conditions).astype("str")),
        value=events["value"].mask(is_code, 1.0),
    )
    return events[(events["kind"] != TRAIT) | events["name"].isin(PATIENT_TRAITS)]
