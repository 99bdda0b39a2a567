"""Adopted action plans, each with the forecast that was current before it."""

from datetime import date
from typing import Any

import numpy as np
from sqlalchemy import JSON, Column, Connection, Date, ForeignKey, Table, Text, select

from app.optimization.adoption import AdoptedAction, AdoptedPlan, PoolForecast
from app.optimization.recommendations import Outcome
from app.planning.actions import ResolvedAction
from app.store.db.schema import metadata
from app.store.ledger.entries import entries, is_active
from app.store.planning.scenarios import parse_change, serialize_change
from app.store.sites.sites import read_sites, sites

adopted_plans = Table(
    "adopted_plans",
    metadata,
    Column("entry_id", ForeignKey(entries.c.id), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id), primary_key=True),
    Column("cohort", Text, nullable=False),
    Column("adopted_on", Date, nullable=False),
    Column("last_day", Date, nullable=False),
    # In these three, sites are ids and days are in ISO form.
    Column("actions", JSON, nullable=False),
    Column("outcome", JSON, nullable=False),
    Column("forecasts", JSON, nullable=False),
)


def insert_plan(connection: Connection, plan: AdoptedPlan) -> None:
    site_ids = {path: site.id for path, site in read_sites(connection).items()}
    actions = [
        {
            "change": serialize_change(action.change, site_ids),
            "survival": action.resolved.survival.tolist(),
            "cost": action.cost,
        }
        for action in plan.actions
    ]
    forecasts = [
        forecast._asdict()
        | {
            "sites": [site_ids[site] for site in forecast.sites],
            "days": [day.isoformat() for day in forecast.days],
        }
        for forecast in plan.forecasts
    ]
    insert = adopted_plans.insert().values(
        entry_id=plan.id,
        site_id=site_ids[plan.site],
        cohort=plan.cohort,
        adopted_on=plan.adopted_on,
        last_day=plan.last_day,
        actions=actions,
        outcome={"before": plan.before, "after": plan.after},
        forecasts=forecasts,
    )
    connection.execute(insert)


def read_adopted_plans(connection: Connection, since: date = date.min) -> list[AdoptedPlan]:
    """Return the active plans whose last day is `since` or later, oldest first."""
    query = (
        select(adopted_plans, entries.c.actor)
        .join_from(adopted_plans, entries)
        .where(is_active(adopted_plans.c.entry_id), adopted_plans.c.last_day >= since)
        .order_by(adopted_plans.c.entry_id)
    )
    rows = connection.execute(query).all()
    paths = dict(connection.execute(select(sites.c.id, sites.c.path)).all()) if rows else {}
    return [
        AdoptedPlan(
            row.entry_id,
            paths[row.site_id],
            row.cohort,
            row.adopted_on,
            row.actor,
            [_parse_action(stored, paths) for stored in row.actions],
            Outcome(*row.outcome["before"]),
            Outcome(*row.outcome["after"]),
            [_parse_forecast(stored, paths) for stored in row.forecasts],
        )
        for row in rows
    ]


def _parse_action(stored: dict[str, Any], paths: dict[int, str]) -> AdoptedAction:
    change = parse_change(stored["change"], paths)
    return AdoptedAction(ResolvedAction(change, np.array(stored["survival"])), stored["cost"])


def _parse_forecast(stored: dict[str, Any], paths: dict[int, str]) -> PoolForecast:
    return PoolForecast(**stored)._replace(
        sites=[paths[site_id] for site_id in stored["sites"]],
        days=list(map(date.fromisoformat, stored["days"])),
    )
