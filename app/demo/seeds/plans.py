"""Action options, an agency rate and twelve weeks of rosters."""

import math
from datetime import date, timedelta

import numpy as np
from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR, SeriesKey
from app.demo.seeds.capacity import PATIENTS_PER_NURSE
from app.optimization.options import Option
from app.planning.roster import DEFAULT_SHIFTS, RosterEntry
from app.services.accounts.principal import Principal
from app.services.planning.options import set_agency_rate, set_option, set_roster
from app.simulation.health_system import HOSPITALS, MEDICAL, SURGE_UNIT, SURGICAL, SYSTEM
from app.simulation.patients import ICU
from app.store.observations.observations import read_series

_PLANNER = Principal(0, "user", "Demo", "planner", None)
ROSTER_DAYS = 84


def seed_examples(connection: Connection, today: date) -> None:
    receiver = f"{HOSPITALS[0].site}{SITE_SEPARATOR}{MEDICAL}"
    options = [Option(SURGE_UNIT, "divert_admissions", 3, 1, 900, receiver)]
    roster = []
    for hospital in HOSPITALS:
        units = {name: f"{hospital.site}{SITE_SEPARATOR}{name}" for name in PATIENTS_PER_NURSE}
        options += [
            Option(units[MEDICAL], "open_beds", 36, 0, 350),
            Option(units[MEDICAL], "borrow_beds", 12, 0, 90, units[SURGICAL]),
            Option(units[MEDICAL], "expedite_discharges", 3, 0, 450),
            Option(units[SURGICAL], "open_beds", 10, 1, 350),
            Option(units[SURGICAL], "move_electives", 4, 2, 250),
            Option(units[ICU], "open_beds", 8, 1, 900),
        ]
        for name, site in units.items():
            census = read_series(connection, SeriesKey(site, ALL_PATIENTS, "census"))
            assert census
            # Rostered for a busy day of the last quarter, with one nurse fewer at weekends.
            patients = 1.1 * np.nanquantile(census.values[-91:], 0.95)
            nurses = math.ceil(patients / PATIENTS_PER_NURSE[name]) + 1
            days = [today + timedelta(offset) for offset in range(-28, ROSTER_DAYS)]
            roster += [
                RosterEntry(site, day, shift, nurses - (day.weekday() > 4))
                for day in days
                for shift in DEFAULT_SHIFTS
            ]
    for option in options:
        set_option(connection, _PLANNER, option)
    set_roster(connection, _PLANNER, roster)
    set_agency_rate(connection, _PLANNER, SYSTEM, 520)
