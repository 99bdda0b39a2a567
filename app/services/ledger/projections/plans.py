"""Previews of action options, adopted plans, rosters and agency rates."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from sqlalchemy import Connection

from app.core.errors import ConflictError
from app.optimization.options import Option
from app.optimization.problem import is_covered_by
from app.planning.actions import describe_action
from app.planning.capacity import Plan
from app.planning.changes import Change
from app.services.ledger.projection import Projection, State, StateKey
from app.settings import Settings
from app.store.ledger.entries import IMPORT, Entry, read_entry_sites
from app.store.planning.adopted_plans import read_adopted_plans
from app.store.planning.options import read_options
from app.store.planning.rosters import read_agency_rates, read_roster

# From and to, in days after the entry.
PREVIEWED_ROSTER_DAYS = (-35, 182)


def _read_state(connection: Connection, entry: Entry) -> State:
    sites = set(read_entry_sites(connection, [entry.id])[entry.id])
    state: dict[StateKey, float | str] = {}
    for option in read_options(connection) if entry.kind in (IMPORT, "option") else ():
        if sites.issuperset(option.sites):
            item = option.action.replace("_", " ") + (f": {option.target}" if option.target else "")
            state[StateKey("Options", option.site, item)] = (
                f"up to {option.limit:,} a day at {option.unit_cost:,g} each, "
                f"with {option.lead_days} days of notice"
            )
    for plan in read_adopted_plans(connection) if entry.kind == "action_plan" else ():
        for change in plan.changes if plan.id == entry.id else ():
            item = describe_action(change, Plan())
            state[StateKey("Adopted actions", change.site, item)] = "adopted"
    for site, cost in read_agency_rates(connection).items() if entry.kind == "agency_rate" else ():
        if site in sites:
            state[StateKey("Cost of an agency shift", site)] = cost
    if entry.kind in (IMPORT, "roster"):
        period = (entry.recorded_at.date() + timedelta(days) for days in PREVIEWED_ROSTER_DAYS)
        for (site, day, shift), count in read_roster(connection, *period).items():
            if site in sites:
                state[StateKey("Nurses rostered", site, shift, day, day)] = count
    return state


def _check_redone_plan(connection: Connection, _settings: Settings, entry: Entry) -> None:
    """Raise ConflictError if a plan that was adopted since already uses the same capacity."""
    if entry.kind != "action_plan" or entry.undone_at:
        return
    plans = read_adopted_plans(connection)
    changes = next(plan.changes for plan in plans if plan.id == entry.id)
    if sum(plan.changes == changes for plan in plans) > 1:
        raise ConflictError("The same plan has been adopted again, so it already counts.")
    # The most specific option comes first.
    options = sorted(read_options(connection), key=lambda o: (-len(o.site), -len(o.target or "")))

    def count_usage(used: Iterable[Change]) -> Counter[tuple[Option, date]]:
        usage: Counter[tuple[Option, date]] = Counter()
        for change in used:
            if option := next((o for o in options if is_covered_by(change, o)), None):
                usage.update({(option, day): change.amount for day in change.list_days()})
        return usage

    total_usage = count_usage(change for plan in plans for change in plan.changes)
    for (option, day), amount in count_usage(changes).items():
        if total_usage[option, day] > max(option.limit, amount):
            raise ConflictError(
                f"With the other adopted plans, {option.site} would be above its limit of "
                f"{option.limit:,} a day. Undo one of them first, or raise the limit."
            )


PROJECTION = Projection(_read_state, _check_redone_plan)
