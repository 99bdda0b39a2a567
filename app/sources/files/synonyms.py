"""Synonyms for the roles, measures and cohorts in headers and cells."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR

# Staffed beds may stand where a measure would. These are the counts that they bound.
MEASURE_BY_BED_TYPE = {"staffed_beds": "census", "staffed_icu_beds": "icu"}
_STAFFED_BEDS = "staffed beds, beds staffed, capacity, bed capacity, staffed capacity"

_ROLE_SYNONYMS = {
    "date": """date, day, census date, report date, reporting date, reported date, calendar date,
        todays date, date of interest, observation date, week, week ending, week end, week of,
        week ending date, week end date, week starting, week start, week beginning,
        week commencing, datetime, date time, timestamp, period, ds, dt, datum, fecha, data, jour,
        from, from date, valid from, effective from, effective date, census dt, service date""",
    "known_on": "known on, as of, as of date, issue, issue date, published, published on",
    "system": "system, health system, trust, trust name, organisation, organization",
    "site": """site, site name, hospital, hospital name, facility, facility name, campus, location,
        provider, provider name, hôpital, installation, krankenhaus, ospedale""",
    "unit": """unit, unit name, ward, ward name, department, department name, dept, nursing unit,
        dept name, care unit, unidad, unité, reparto""",
    "cohort": "cohort, patient group, disease, pathogen",
    "measure": "measure, measure name, metric, metric name, indicator, variable, signal",
    "value": "value, count, n, number, quantity, qty, amount, total, wert, valor, valeur",
    "staffed_beds": _STAFFED_BEDS,
}
_MEASURE_SYNONYMS = {
    "census": """census, midnight census, inpatient census, patient census, bed census, inpatients,
        patients, patients in hospital, in hospital, occupied, occupied beds, beds occupied,
        beds used, beds in use, inpatient beds used, hospitalized currently,
        currently hospitalized, currently hospitalised, inpatient beds occupied, pat count,
        belegung, censo""",
    "icu": """icu, icu census, icu patients, patients in icu, in icu, in icu currently, itu,
        icu occupied, icu beds occupied, occupied icu beds, icu occupied beds, icu beds used,
        intensive care, critical care, uci""",
    "ventilated": """ventilated, ventilated patients, patients ventilated, on ventilator, vented,
        on ventilator currently, on ventilators, mechanical ventilation, ventilators in use""",
    "admissions": """admissions, admission, admits, admit, admitted, new admissions,
        inpatient admissions, hospital admissions, aufnahmen, ingresos""",
    "discharges": "discharges, discharge, discharged, inpatient discharges, entlassungen, altas",
    "ed_visits": """ed visits, er visits, ed arrivals, ed attendances, a e attendances, attendances,
        emergency visits, emergency department visits, emergency room visits""",
    "staffed_beds": _STAFFED_BEDS,
    "staffed_icu_beds": "staffed icu beds, icu staffed beds, icu beds staffed, icu capacity",
}
_COHORT_SYNONYMS = {
    ALL_PATIENTS: "all, all patients, all cause",
    "covid": "covid, covid 19, sars cov 2",
    "flu": "flu, influenza",
    "rsv": "rsv",
    "pertussis": "pertussis, whooping cough",
}
_FILLER = re.compile(
    r"^(total|daily|weekly|actual|sum_of|number_of|no_of|num|n)_"
    r"|_(count|cnt|total|n|patients|(at_)?midnight|24_?h(rs?|ours)?)$"
)
_LABEL = re.compile(
    r"(^|_)(id|code|codice|fips|zip|mrn)(_|$)|^(lat|long?|latitude|longitude|year|month|quarter|"
    r"hour|time|weekday|day_of_week|dow|week_(no|number)|row|index|no|unnamed_\d+|column_\d+|"
    r"notes?|comments?|remarks?)?$"
)
_TOTAL = re.compile(
    r"((grand|sub|hospital|trust|system|weekly|monthly)_?)?"
    r"(totals?|totale|sum|summe|gesamt|average|avg|mean)|(total_)?all(_(ward|unit|site|hospital)s)?"
    r"|summary|overall|(whole|total)_(hospital|house)|house_(total|wide)"
)
# "Total Joint" is a ward.
_SUBTOTAL = re.compile(r"^(sub_?)?total_(?!joint|hip|knee|care)|_(sub_?)?totals?$")
_QUANTITY = re.compile(r"patients?|persons?|people|beds?|count|number|visits|pct|percent")
_WARD = re.compile(
    r"(^|_)(ward|unit|floor|medical|medicine|surgical|surgery|maternity|pa?ediatrics?|cardiology|"
    r"oncology|[mscnp]icu|med_?surg|tele|telemetry|ccu|hdu|amu|north|south|east|west|\d+_?[a-z]?$)(_|\d|$)"
)
# Deletes invisible characters and maps full-width characters to ASCII.
_NORMALIZATION_TABLE = dict.fromkeys(map(ord, "\u200b\u200d\u200e\u200f\u2060\ufeff\xad")) | {
    code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)
}


def normalize_text(text: str) -> str:
    """Normalize Unicode and collapse whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_NORMALIZATION_TABLE))
    return " ".join(text.split())


@lru_cache(maxsize=8192)
def to_slug(text: str) -> str:
    return re.sub(r"[\W_]+", "_", normalize_text(text).lower().replace("%", " pct ")).strip("_")


def build_synonym_index(synonyms: dict[str, str]) -> dict[str, str]:
    """From each comma-separated spelling, without its spaces, to its meaning."""
    return {
        "".join(spelling.split()): meaning
        for meaning, spellings in synonyms.items()
        for spelling in spellings.split(",")
    }


def find_synonym(text: str, synonym_index: dict[str, str]) -> str | None:
    return synonym_index.get(to_slug(text).replace("_", ""))


_ROLES, _MEASURES, _COHORTS = map(
    build_synonym_index, (_ROLE_SYNONYMS, _MEASURE_SYNONYMS, _COHORT_SYNONYMS)
)


def match_role(header: str) -> str | None:
    without_hint = re.sub(r"\([^%()]*\)$", "", header)
    return find_synonym(header, _ROLES) or find_synonym(without_hint, _ROLES)


def match_measure(text: str) -> str | None:
    return find_synonym(text, _MEASURES) or find_synonym(_FILLER.sub("", to_slug(text)), _MEASURES)


def match_cohort(text: str) -> str | None:
    return find_synonym(text, _COHORTS)


def normalize_measure(text: str) -> str:
    return match_measure(text) or to_slug(text)


def normalize_cohort(text: str) -> str:
    return match_cohort(text) or to_slug(text)


def is_label(header: str) -> bool:
    """Whether a column's numbers name things instead of counting them."""
    return bool(_LABEL.search(to_slug(header)))


def is_total(text: str) -> bool:
    return bool(_TOTAL.fullmatch(to_slug(text)))


def has_total(text: str) -> bool:
    """Also true of "Medicine total" and "Total census"."""
    return is_total(text) or bool(_SUBTOTAL.search(to_slug(text)))


def is_quantity(text: str) -> bool:
    """A unit of measurement, and not of a hospital."""
    return bool(_QUANTITY.fullmatch(to_slug(text)))


def iter_header_splits(header: str) -> Iterator[tuple[str, str]]:
    """Yield each split of `header`, in both orders. A two-row header splits between rows."""
    upper, is_stacked, lower = header.rpartition(SITE_SEPARATOR)
    splits = [(upper, lower)]
    if not is_stacked:
        gaps = islice(re.finditer(r"[ _:(-]+", header), 8)
        splits = [(header[: gap.start()], header[gap.end() :].removesuffix(")")) for gap in gaps]
    for before, after in splits:
        yield from ((before, after), (after, before))


def is_ward(header: str) -> bool:
    return bool(_WARD.search(to_slug(header)))
