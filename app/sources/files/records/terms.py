"""What the codes and words in patient records mean, whichever format carries them."""

import math
import re

from app.sources.files.number_parser import is_missing
from app.sources.files.synonyms import build_synonym_index, find_synonym, match_cohort, to_slug

_YES_OR_NO = build_synonym_index(
    {
        "yes": "1, 1 0, y, yes, t, true, x, current, former, ex smoker, positive, pos, detected",
        "no": "0, 0 0, n, no, f, false, never, non smoker, negative, neg, not detected, undetected",
    }
)
_UNDECIDED = {"u", "unk", "pending", "inconclusive", "indeterminate", "invalid", "equivocal"}
_SEXES = {"f": 1.0, "female": 1.0, "woman": 1.0, "m": 0.0, "male": 0.0, "man": 0.0}
_CANCELLED = {"cancelled", "canceled", "entered_in_error", "planned", "deleted", "void", "voided"}
_PLACEHOLDER_ID = re.compile(r"(?i)9{6,}|x+|unk(nown)?|n/?a|none|null|anon(ymous)?|[-?]+")
_EMERGENCY_UNIT = re.compile(
    r"(.*_)?(ed|er|a_?e|a_and_e|emer|emergency(_(department|dept|room))?)_?\d*"
)

INPATIENT_CLASSES = ("I", "IP", "inpatient", "IMP", "ACUTE", "NONAC")
_WITHOUT_BED = re.compile(
    r"[oepr]|op|ed|er|amb|emer|hh|vr|prenc|fld|ambulatory|wellness|urgent_?care|home|virtual|snf"
    r"|hospice|recurring.*|pre_?admit.*|day_?(case|surgery)|emergency|.*outpatient.*"
)
# SNOMED CT: COVID-19, influenza, RSV infection, pertussis; then the ICD-10 categories.
_DISEASES = {
    "covid": r"840539006$|U07\.?1",
    "flu": r"6142004$|J09|J1[01]",
    "rsv": r"55735004$|J12\.?1|J20\.?5|J21\.?0|B97\.?4",
    "pertussis": r"27836007$|A37",
}
# LOINC codes of the common laboratory tests for each disease.
_TESTS = {
    "covid": ("94500-6", "94309-2", "94531-1", "94558-4", "94534-5", "95406-5"),
    "flu": ("92142-9", "92141-1", "80382-5", "80383-3", "85477-8", "85478-6"),
    "rsv": ("92131-2", "85479-4"),
}


def parse_boolean(text: str) -> float:
    """1, 0, or NaN where it is not known."""
    if is_missing(text) or text.lower() in _UNDECIDED:
        return math.nan
    answer = find_synonym(text, _YES_OR_NO)
    if answer is None or text.startswith("-"):
        raise ValueError("is not 1 or 0, yes or no, positive or negative")
    return float(answer == "yes")


def is_female(text: str) -> float:
    return _SEXES.get(text.lower(), math.nan)


def parse_patient_id(text: str) -> str:
    """Return `text` without leading zeros, or "" for a placeholder that many patients share."""
    return "" if _PLACEHOLDER_ID.fullmatch(text) else text.lstrip("0")


def is_cancelled(status: str) -> bool:
    return to_slug(status) in _CANCELLED


def occupies_bed(patient_class: str, classes: list[str]) -> bool:
    return to_slug(patient_class) in map(to_slug, classes or INPATIENT_CLASSES)


def is_emergency_class(patient_class: str) -> bool:
    return to_slug(patient_class) in ("e", "ed", "er", "emer", "emergency")


def is_emergency_unit(unit: str) -> bool:
    return bool(_EMERGENCY_UNIT.fullmatch(to_slug(unit)))


def never_occupies_bed(patient_class: str) -> bool:
    return bool(_WITHOUT_BED.fullmatch(to_slug(patient_class)))


def get_disease_by_code(code: str) -> str | None:
    return next((name for name, codes in _DISEASES.items() if re.match(codes, code)), None)


def get_disease_by_test(name: str) -> str | None:
    """From a LOINC code or a name such as "SARS-CoV-2 PCR"."""
    for disease, codes in _TESTS.items():
        if name in codes:
            return disease
    return match_cohort(re.sub(r"_(pcr|rna|antigen|test|swab|[ab])(?=_|$)", "", to_slug(name)))
