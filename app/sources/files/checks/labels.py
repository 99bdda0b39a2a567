"""Recognises labels that stand among wards or dates but name something else."""

import re
from typing import Literal

from app.sources.files.synonyms import is_total, to_slug

type LabelKind = Literal["beds", "available", "other"]

_BED_WORD = (
    r"(beds?|lits|betten|camas|letti|posti_letto|leitos|bedden|capacit[yéeà]|kapazität|capacidad)"
)
_QUALIFIER = (
    r"(total|no_of|number_of|staffed|open|funded|operational|hospital|count|bed|base|stock"
    r"|complement|today|now)"
)
_BEDS = re.compile(rf"({_QUALIFIER}_)*{_BED_WORD}(_{_QUALIFIER})*")
_AVAILABLE = re.compile(
    rf"({_QUALIFIER}_)*({_BED_WORD}_)?avail(able)?(_{_QUALIFIER})*(_{_BED_WORD})?"
)
_UNUSED_WORD = (
    r"(free|empty|vacant|vacancies|unoccupied|spare|closed|blocked|licen[sc]ed|physical|libres?"
    r"|disponibles?|freie?|liberi)"
)
_UNUSED = re.compile(rf"(({_QUALIFIER}|{_BED_WORD})_)*{_UNUSED_WORD}(_({_QUALIFIER}|{_BED_WORD}))*")
_PERCENT = re.compile(r"(^|_)(pct|percent(age)?|rate|taux|prozent|porcentaje|tasa|tasso)(_|$)")
_OCCUPANCY = re.compile(
    r"(^|_)(occ|occupancy|occupation|occupazione|ocupaci[oó]n|ocupação|(betten)?auslastung"
    r"|utili[sz]ation)(_|$)"
)
_STATISTIC = re.compile(
    r"(daily_|weekly_|monthly_)?(average|avg|mean|median|max(imum)?|min(imum)?|peak|highest|lowest"
    r"|st_?d_?ev|moyenne|mittelwert|durchschnitt|promedio|m[eé]dia|m[aá]ximo|m[ií]nimo)"
)


def classify_label(text: str) -> LabelKind | None:
    """Return None for a label that may be a ward. "available" means staffed or free beds."""
    slug = to_slug(re.sub(r"(?i)\((n|no\.?|#|count|number)\)$", "", text))
    if _BEDS.fullmatch(slug):
        return "beds"
    if _AVAILABLE.fullmatch(slug):
        return "available"
    is_other = _UNUSED.fullmatch(slug) or is_percentage(text) or is_occupancy(text)
    return "other" if is_other or is_statistic(text) else None


def is_percentage(text: str) -> bool:
    # "PCT" alone is also part of the name of some health authorities.
    return bool(_PERCENT.search(to_slug(text))) and not text.endswith(" PCT")


def is_occupancy(text: str) -> bool:
    """Return whether `text` may name the share of all beds in use."""
    slug = to_slug(text)
    if re.search(r"(^|_)(icu|itu|target|ward|unit|health|therapy|med|medicine)(_|$)", slug):
        return False
    is_in_use = re.search(r"(^|_)(occupied|full|used|in_use)(_|$)", slug)
    return bool(_OCCUPANCY.search(slug) or (is_in_use and is_percentage(text)))


def is_icu_occupancy(text: str) -> bool:
    """Return whether `text` may name the share of ICU beds in use."""
    remainder, match_count = re.subn(r"(^|_)(icu|itu|uci|critical_care)(_|$)", "_", to_slug(text))
    return match_count > 0 and (is_occupancy(remainder) or remainder.strip("_") == "pct")


def is_statistic(text: str) -> bool:
    return bool(_STATISTIC.fullmatch(to_slug(text)))


def is_summary(text: str) -> bool:
    return any(is_total(word) or is_statistic(word) for word in text.split()[:4])
