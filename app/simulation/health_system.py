"""The simulated health system: three hospitals, their patients, and signals that lead them.

Each day's past is the same whenever it is simulated, so the demo can be topped up.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR
from app.patients.census_clock import to_dates
from app.patients.records import NO_TIME, Records
from app.simulation.demand import (
    EMERGENCY_WEEK,
    compute_elective_seasonality,
    compute_wave,
    compute_winter_index,
    simulate_drift,
)
from app.simulation.patients import (
    Pathway,
    accept_transfers,
    extract_records_as_of,
    sample_patients,
    simulate_stays,
)
from app.timeseries.calendar import to_weekdays
from app.timeseries.series import Floats, Ordinals

SYSTEM = "Simulated Health"
MEDICAL, SURGICAL = "Medical", "Surgical"
SURGE_UNIT = SITE_SEPARATOR.join([SYSTEM, "Riverside", MEDICAL])
COUNTRY = "US"
FLU = "flu"

HISTORY_DAYS = 1110
# In a hospital of size 1: daily transfer requests for each ward, and the midnight census up to
# which it accepts them. This keeps wards nearly full, as real ones are.
TRANSFER_RATE = 12
TARGET_CENSUS = {MEDICAL: 80, SURGICAL: 44}
BOOKED_DAYS_AHEAD = 21
# Days are simulated a block at a time, each block from its own seed.
BLOCK_DAYS = 400


class Hospital(NamedTuple):
    name: str
    size: float

    @property
    def site(self) -> str:
        return f"{SYSTEM}{SITE_SEPARATOR}{self.name}"


HOSPITALS = (
    Hospital("Northfield", 1.0),
    Hospital("Riverside", 0.7),
    Hospital("Lakeview", 0.4),
)


@dataclass(frozen=True)
class HealthSystem:
    opened: date
    """The day the demo was first run: history reaches back from it, and a surge is under way."""

    def simulate_records(
        self, hospital: Hospital, now: datetime, since: date | None = None
    ) -> Records:
        """An extract at the wall-clock time `now`, without stays that ended before `since`."""
        parts: list[Records] = []
        transfers: dict[str, list[Records]] = {unit: [] for unit in TARGET_CENSUS}
        for block, days in enumerate(self._list_blocks(now.date())):
            rng = np.random.default_rng([HOSPITALS.index(hospital), block])
            for pathway, demand in self._compute_demand(hospital, days).items():
                admitted = np.repeat(days, _sample_admissions(rng, demand))
                people = sample_patients(rng, len(admitted), f"{hospital.name}-{len(parts)}")
                part = simulate_stays(rng, people, admitted, pathway)
                if not pathway.emergency:
                    part = replace(part, bookings=_sample_bookings(rng, pathway, days, admitted))
                parts.append(part)
            for unit in TARGET_CENSUS:
                admitted = np.repeat(days, rng.poisson(TRANSFER_RATE * hospital.size, len(days)))
                people = sample_patients(rng, len(admitted), f"{hospital.name}-{len(parts)}-{unit}")
                pathway = Pathway(hospital.site, unit, 2.5, 0.02, measured=())
                transfers[unit].append(simulate_stays(rng, people, admitted, pathway))
        stays = Records.concat_parts(parts).stays
        for unit, target in TARGET_CENSUS.items():
            requests = Records.concat_parts(transfers[unit])
            parts.append(accept_transfers(stays, requests, unit, round(target * hospital.size)))
        return extract_records_as_of(Records.concat_parts(parts), now, since or date.min)

    def simulate_signals(self, today: date) -> pd.DataFrame:
        """Observations up to yesterday of all that does not come from stays."""
        tables = []
        for block, days in enumerate(self._list_blocks(today)):
            rng = np.random.default_rng([len(HOSPITALS), block])
            seasonality = EMERGENCY_WEEK[to_weekdays(days)]
            rates = {
                (SYSTEM, "flu_searches"): 8 + 80 * self._compute_flu_level(days + 9),
                (SYSTEM, "nurse_line_calls"): (
                    90
                    + 160 * self._compute_flu_level(days + 5)
                    + 70 * self._compute_surge(days + 5)
                )
                / seasonality,
                (SYSTEM, "wastewater_flu"): 20 + 400 * self._compute_flu_level(days + 12),
                (SYSTEM, "parking_tickets"): 30 * seasonality**3,
            }
            for hospital in HOSPITALS:
                demand = self._compute_demand(hospital, days + 1)
                emergencies = sum(rate for pathway, rate in demand.items() if pathway.emergency)
                rates[hospital.site, "ed_visits"] = (
                    5 * emergencies * seasonality / EMERGENCY_WEEK[to_weekdays(days + 1)]
                )
            for (site, measure), rate in rates.items():
                values = rng.poisson(
                    rate * np.exp(simulate_drift(rng, len(days), 0.05, 10))
                ).astype(float)
                table = pd.DataFrame(
                    {"site": site, "measure": measure, "date": to_dates(days), "value": values}
                )
                reported = (to_weekdays(days) == 5) | (measure != "wastewater_flu")
                tables.append(table[reported & (days < today.toordinal())])
        return pd.concat(tables, ignore_index=True).assign(cohort=ALL_PATIENTS, known_on=NO_TIME)

    def _list_blocks(self, today: date) -> list[Ordinals]:
        first = self.opened.toordinal() - HISTORY_DAYS
        starts = range(first, today.toordinal() + BOOKED_DAYS_AHEAD + 1, BLOCK_DAYS)
        return [start + np.arange(BLOCK_DAYS) for start in starts]

    def _compute_demand(self, hospital: Hospital, days: Ordinals) -> dict[Pathway, Floats]:
        """Expected admissions on each day."""
        site, seasonality = hospital.site, EMERGENCY_WEEK[to_weekdays(days)]
        surge = self._compute_surge(days) * (0.7 if SURGE_UNIT.startswith(site) else 0.03)
        daily = {
            Pathway(site, MEDICAL, 5.5, 0.09): 13
            * seasonality
            * (1 + 0.04 * compute_winter_index(days) + surge),
            Pathway(site, MEDICAL, 5, 0.14, cohort=FLU): seasonality
            * (0.1 + 3.2 * self._compute_flu_level(days)),
            Pathway(site, SURGICAL, 5, 0.1): 3.5 * seasonality,
            Pathway(site, SURGICAL, 3.2, 0.08, emergency=False): 7
            * compute_elective_seasonality(days, COUNTRY, 0.7),
        }
        return {pathway: hospital.size * rate for pathway, rate in daily.items()}

    def _compute_surge(self, days: Ordinals) -> Floats:
        return compute_wave(days, self.opened.toordinal() + 10, 7, 20)

    def _compute_flu_level(self, days: Ordinals) -> Floats:
        """A large wave each winter and a small one late each summer, about 1 at the worst."""
        level = np.zeros(len(days))
        for year in range(date.fromordinal(days[0]).year - 1, date.fromordinal(days[-1]).year + 2):
            rng = np.random.default_rng(year)
            for month, height in ((1, rng.uniform(0.7, 1.1)), (8, rng.uniform(0.1, 0.3))):
                level += height * compute_wave(
                    days, date(year, month, 25).toordinal() + rng.normal(0, 12), 14, 20
                )
        return level


def _sample_admissions(rng: np.random.Generator, demand: Floats) -> Ordinals:
    """Return underdispersed counts, as where bed managers spread the load."""
    demand = demand * np.exp(simulate_drift(rng, len(demand), 0.03, 20))
    return rng.poisson(0.3 * demand) + (0.7 * demand + rng.random(len(demand))).astype(int)


def _sample_bookings(
    rng: np.random.Generator, pathway: Pathway, days: Ordinals, admitted: Ordinals
) -> pd.DataFrame:
    """The list for each day, three weeks before and again, fuller, a week before."""
    admission_counts = np.bincount(admitted - days[0], minlength=len(days))
    lists = {
        BOOKED_DAYS_AHEAD: rng.binomial(admission_counts, 0.75),
        7: admission_counts + rng.binomial(admission_counts, 0.05),
    }
    return pd.concat(
        pd.DataFrame(
            {"date": to_dates(days), "booked": booked, "known_on": to_dates(days - lead_days)}
        )
        for lead_days, booked in lists.items()
    ).assign(site=pathway.site, unit=pathway.unit)
