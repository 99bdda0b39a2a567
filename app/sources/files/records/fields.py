"""The columns that tables of stays and patient records may have."""

from app.sources.files import synonyms
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.column_roles import (
    ROLE_LABELS,
    SITE_ROLES,
    Roles,
    find_headers,
    get_explicit_roles,
)
from app.sources.files.dates import has_dates, looks_like_date
from app.sources.files.mapping import ColumnMapping
from app.sources.files.records.stay_columns import (
    find_period_columns,
    has_count_columns,
    has_identifier_column,
    take_sample,
)
from app.sources.files.table import Table

# Beside a named count, only a column that differs in this share of the rows may name patients.
MIN_DISTINCT_SHARE = 0.8

# Each role's label, and the headers that are taken for it.
_FIELDS = {
    "stay": (
        "Stay number",
        """stay, stay id, stay number, encounter, encounter id, encounter number, visit, visit id,
        visit number, admission id, hadm id, csn, pat enc csn id, spell, spell id, episode id,
        account number, acct""",
    ),
    "patient": (
        "Patient number",
        """patient, patient id, patient number, pat id, person id, subject id, mrn, nhs number,
        medical record number, hospital number, pat mrn id""",
    ),
    "admitted": (
        "Admitted",
        """admitted, admitted at, admitted on, admission, admission date, admission time,
        admission date time, admit date, admit time, admit date time, admit dt, date admitted,
        date of admission, doa, admit dttm, hosp admsn time, date in, entry date""",
    ),
    "discharged": (
        "Discharged",
        """discharged, discharged at, discharged on, discharge, discharge date, discharge time,
        discharge date time, disch date, disch time, date discharged, date of discharge,
        disch dt, discharge dt, disch dttm, discharge dttm, hosp disch time, date out,
        exit date""",
    ),
    "entered": (
        "Entered the unit",
        "entered, in time, in dttm, unit in, unit start, ward start, transfer date, transfer time",
    ),
    "left": ("Left the unit", "left, out time, out dttm, unit out, unit end, ward end"),
    "class": ("Patient class", "class, patient class, encounter class, patient type"),
    "status": ("Status", "status, encounter status, stay status"),
    "cancelled": ("Cancelled (yes or no)", "cancelled, canceled"),
    "icu": ("In ICU (yes or no)", "icu, in icu, is icu"),
    "ventilated": ("Ventilated (yes or no)", "ventilated, is ventilated, on ventilator"),
    "age": ("Age", "age, age years, age at admission"),
    "born": ("Date or year of birth", "born, birth date, date of birth, dob, birth year"),
    "sex": ("Sex", "sex, gender"),
    "female": ("Female (yes or no)", "female"),
    "bmi": ("BMI", "bmi, body mass index"),
    "smoker": ("Smoker (yes or no)", "smoker, smoking, smoking status"),
    "emergency": ("Emergency admission (yes or no)", "emergency, is emergency"),
    "diabetes": ("Diabetes (yes or no)", "diabetes"),
    "hypertension": ("Hypertension (yes or no)", "hypertension"),
    "kidney_disease": ("Kidney disease (yes or no)", "kidney disease, ckd"),
    "died": ("Died on", "died, died at, died on, death date, death time, date of death"),
    "time": (
        "When it was recorded",
        """time, date, date time, timestamp, recorded, recorded at, recorded on, result time,
        result date, test date, chart time, taken at, census date, snapshot date, list date""",
    ),
    "code": (
        "ICD-10 or ATC codes",
        "code, codes, icd, icd 10, icd code, icd 10 code, diagnosis code, atc, atc code",
    ),
    "name": (
        "Name of the test, lab or vital sign",
        "test, test name, lab, lab name, vital, vital sign, measure, measurement, loinc, item id",
    ),
    "value": ("Result", "value, value num, result, result value, test result, positive"),
    "measurement": (
        "The lab or vital sign in the header",
        """crp, creatinine, urea, lymphocytes, neutrophils, leukocytes, platelets, ferritin, ldh,
        d dimer, lactate, temperature, heart rate, pulse, respiratory rate, spo2, oxygen saturation,
        systolic bp, diastolic bp""",
    ),
    "ventilation_start": ("Ventilation began", "ventilation start, ventilated from, intubated"),
    "ventilation_end": ("Ventilation ended", "ventilation end, ventilated until, extubated"),
    "booked": ("Elective admissions booked", "booked, bookings, booked admissions"),
}
_SHARED_ROLES = (*SITE_ROLES, "cohort", "known_on")
_ROLES_BY_SYNONYM = synonyms.build_synonym_index(
    {role: headers for role, (_, headers) in _FIELDS.items()}
)

FIELD_LABELS = {role: ROLE_LABELS[role] for role in ("ignore", *_SHARED_ROLES)} | {
    role: label for role, (label, _) in _FIELDS.items()
}


def match_field(header: str) -> str | None:
    if field := synonyms.find_synonym(header, _ROLES_BY_SYNONYM):
        return field
    role = synonyms.match_role(header)
    return role if role in _SHARED_ROLES else None


def infer_record_roles(table: Table, mapping: ColumnMapping) -> Roles | None:
    """None unless the table's rows are about single patients or bookings."""
    # A preview that took the file for counts will have suggested "date" and signals.
    explicit_roles = {
        header: "time" if role == "date" else role
        for header, role in get_explicit_roles(table, mapping).items()
        if role in FIELD_LABELS or role != synonyms.to_slug(header)
    }
    inferred_roles = {
        header: match_field(header) or "ignore"
        for header in table.headers
        if header not in explicit_roles
    }
    # A role that the mapping gives to one column is not guessed for another.
    assigned_roles = set(explicit_roles.values()) - {"measurement", "code"}
    roles = {
        header: explicit_roles.get(header)
        or ("ignore" if inferred_roles[header] in assigned_roles else inferred_roles[header])
        for header in table.headers
    }
    roles |= _infer_period_roles(table, roles, explicit_roles)
    # A sheet of counts has "Admitted" too but with numbers, or "Admit date" but no stays.
    has_arrival_dates = any(
        has_dates(table[header], allow_numbers=True)
        for header in find_headers(roles, "admitted", "entered")
    )
    if has_arrival_dates and find_headers(roles, "stay", "patient", "discharged", "left"):
        return roles
    counts = set(map(synonyms.match_measure, inferred_roles)) - {None, "icu", "ventilated"}
    return roles if find_headers(roles, "patient", "stay", "booked") and not counts else None


def _infer_period_roles(table: Table, roles: Roles, explicit_roles: Roles) -> Roles:
    """Ask about date columns with unknown headers that could be a stay's start and end.

    Once the answer has named the start, return the role of the end.
    """
    starts, ends = (
        find_headers(roles, "admitted", "entered"),
        find_headers(roles, "discharged", "left"),
    )
    if (starts and ends) or find_headers(roles, "value", "measurement", "booked"):
        return {}
    unknown = [
        header for header in find_headers(roles, "ignore", "time") if header not in explicit_roles
    ]
    sample = take_sample(table)
    if has_count_columns(sample):
        return {}
    for first, last in find_period_columns(sample, [*starts, *unknown, *ends]):
        if first not in (starts or unknown) or last not in (ends or unknown):
            continue
        if starts and roles[last] == "time":
            continue  # The date of a list of patients.
        if starts and first in explicit_roles and match_field(first) != roles[first]:
            return {last: "discharged"}
        header, role = (last, "discharged") if starts else (first, "admitted")
        raise AmbiguityError(
            f"columns.{header}",
            f"{table.title} looks like a table of stays. Are “{first}” and “{last}” when each "
            "patient was admitted and discharged?",
            {role: "Yes", "ignore" if starts or ends else "date": "No"},
        )
    return {}


def has_personal_columns(table: Table) -> bool:
    """Whether a table may be about patients, although it is not one that we can read."""
    personal_roles = {"patient", "stay", "born", "sex"}
    names = {"name", "patient_name", "first_name", "last_name", "surname", "full_name"}
    if any(
        match_field(header) in personal_roles or synonyms.to_slug(header) in names
        for header in table.headers
    ):
        return True
    sample = take_sample(table)
    if has_count_columns(sample):
        # "Value" may be a test result, and "Admissions" one patient's number of them.
        return not any(map(looks_like_date, sample.headers)) and has_identifier_column(
            sample, MIN_DISTINCT_SHARE if any(map(synonyms.match_measure, sample.headers)) else 0
        )
    headers = [header for header in sample.headers if match_field(header) != "known_on"]
    return has_identifier_column(sample) or bool(find_period_columns(sample, headers))
