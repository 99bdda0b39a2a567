"""Thresholds, a bed pool, nurse ratios and saved scenarios."""

from datetime import date

from sqlalchemy import Connection

from app.core.series_key import ALL_PATIENTS, SITE_SEPARATOR
from app.planning.capacity import Threshold
from app.planning.changes import Change
from app.services.accounts.principal import COMMAND_LINE
from app.services.planning.capacity import (
    set_nurse_ratio,
    set_pool,
    set_threshold,
)
from app.simulation.health_system import (
    HOSPITALS,
    MEDICAL,
    SURGE_UNIT,
    SURGICAL,
    SYSTEM,
)
from app.simulation.patients import ICU
from app.store.planning.scenarios import save_scenario

PATIENTS_PER_NURSE = {MEDICAL: 5, SURGICAL: 4, ICU: 1.5}


def seed_examples(connection: Connection, today: date) -> None:
    def get_unit(hospital: str, name: str) -> str:
        return f"{hospital}{SITE_SEPARATOR}{name}"

    planner = (connection, COMMAND_LINE)
    for hospital in HOSPITALS:
        for name, ratio in PATIENTS_PER_NURSE.items():
            set_nurse_ratio(*planner, get_unit(hospital.site, name), ratio)
        set_threshold(*planner, get_unit(hospital.site, ICU), "census", Threshold("Busy", 90))
    set_threshold(*planner, SYSTEM, "census", Threshold("Busy", 95))

    smallest = HOSPITALS[-1]
    wards = [get_unit(smallest.site, name) for name in (MEDICAL, SURGICAL)]
    set_pool(*planner, f"{smallest.name} wards", wards)

    changes = [Change("beds", SURGE_UNIT, 12), Change("shorten_stays", SURGE_UNIT, 10)]
    name = "Staff 12 more beds and push discharges"
    save_scenario(connection, name, SURGE_UNIT, ALL_PATIENTS, "census", changes, "Demo")
    name, changes = "Admissions grow 4% a year", [Change("growth", SYSTEM, 4)]
    save_scenario(connection, name, SYSTEM, ALL_PATIENTS, "census", changes, "Demo")
