"""The series table, with a summary of each series' observations."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Date,
    Double,
    ForeignKey,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    false,
    func,
    select,
)

from app.core.series_key import ALL_PATIENTS, DEMAND_MEASURES, FORECAST_MEASURES, SeriesKey
from app.store.db.schema import UtcDateTime, get_utc_now, metadata
from app.store.forecasts.runs import runs
from app.store.sites.sites import build_subtree_filter, sites
from app.timeseries.series import Series

series = Table(
    "series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("site_id", ForeignKey("sites.id"), nullable=False),
    Column("cohort", Text, nullable=False),
    Column("measure", Text, nullable=False),
    Column("is_target", Boolean, nullable=False),
    # An aggregate: its observations are the sum of those of its descendant sites.
    Column("is_sum", Boolean, nullable=False, server_default=false()),
    # A summary of the observations, kept as they are added so that lists need not read them.
    Column("step", Integer),
    Column("first_day", Date),
    Column("last_day", Date),
    Column("last_value", Double),
    Column("updated_at", UtcDateTime),
    # The runs of the current ensemble and members, which differ if it was only reconciled anew.
    Column("run_id", ForeignKey(runs.c.id)),
    Column("members_run_id", ForeignKey(runs.c.id)),
    # A hash of the inputs of those forecasts.
    Column("input_digest", Text),
    Column("backtested", Boolean, nullable=False, server_default=false()),
    # Hidden while no active entry asserts it. The row remains for the forecasts that refer to it.
    Column("is_hidden", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("site_id", "cohort", "measure"),
)


class SeriesRecord(NamedTuple):
    """The step, days and value are None when every day has been withdrawn."""

    key: SeriesKey
    id: int
    site_id: int
    is_target: bool
    step: int | None
    first_day: date | None
    last_day: date | None
    last_value: float | None
    updated_at: datetime | None
    run_id: int | None
    input_digest: str | None
    is_sum: bool


# The next import of such a series is a first load, whose rows are known on their own dates.
EMPTY_SERIES: dict[str, object] = dict.fromkeys(
    ("step", "first_day", "last_day", "last_value", "updated_at")
) | {"run_id": None, "members_run_id": None, "input_digest": None, "backtested": False}
KEY_COLUMNS = (sites.c.path, series.c.cohort, series.c.measure)
_RECORD_QUERY = select(*KEY_COLUMNS, *series.c[SeriesRecord._fields[1:]]).join_from(series, sites)


def build_key_filter(
    site: str | None, cohort: str | None, measure: str | None
) -> list[ColumnElement[bool]]:
    """Conditions on `series` joined to `sites`; None matches all."""
    pairs = zip(KEY_COLUMNS, (site, cohort, measure), strict=True)
    return [column == value for column, value in pairs if value is not None]


def list_series(
    connection: Connection,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
) -> list[SeriesRecord]:
    """The matching series, ordered by key."""
    return _read_records(connection, *build_key_filter(site, cohort, measure))


def find_series(connection: Connection, key: SeriesKey) -> SeriesRecord | None:
    return next(iter(list_series(connection, *key)), None)


def list_series_within(connection: Connection, site: str) -> list[SeriesRecord]:
    """The series of a site and of all sites under it."""
    return _read_records(connection, build_subtree_filter(site))


def list_series_by_id(connection: Connection, series_ids: Collection[int]) -> list[SeriesRecord]:
    """Return the series with these ids, hidden ones included."""
    records = (
        SeriesRecord(SeriesKey(*row[:3]), *row[3:]) for row in connection.execute(_RECORD_QUERY)
    )
    return sorted(record for record in records if record.id in series_ids)


def create_series(
    connection: Connection, keys: Iterable[tuple[int, str, str]], is_sum: bool = False
) -> None:
    """Add a series for each site id, cohort and measure, or restore the hidden one."""
    hidden = select(*series.c["id", "site_id", "cohort", "measure"]).where(series.c.is_hidden)
    hidden_ids = {tuple(row[1:]): row.id for row in connection.execute(hidden)}
    keys = list(keys)
    restored = {"is_hidden": False, "is_sum": is_sum}
    update_series(connection, {hidden_ids[key]: restored for key in keys if key in hidden_ids})
    rows = [
        {
            "site_id": site_id,
            "cohort": cohort,
            "measure": measure,
            "is_target": measure in FORECAST_MEASURES
            or (measure in DEMAND_MEASURES and cohort == ALL_PATIENTS),
            "is_sum": is_sum,
        }
        for site_id, cohort, measure in keys
        if (site_id, cohort, measure) not in hidden_ids
    ]
    if rows:
        connection.execute(series.insert(), rows)


def update_series(connection: Connection, changes: Mapping[int, Mapping[str, object]]) -> None:
    """Update series by id. Every value of `changes` must have the same column names."""
    if changes:
        rows = [{"series_id": series_id, **values} for series_id, values in changes.items()]
        connection.execute(series.update().where(series.c.id == bindparam("series_id")), rows)


def build_series_summary(latest: Series | None) -> dict[str, object]:
    """Return the summary column values for `latest`."""
    return {
        "step": latest and latest.step,
        "first_day": latest and latest.start,
        "last_day": latest and latest.last_day,
        "last_value": latest and float(latest.values[-1]),
        "updated_at": get_utc_now(),
    }


def has_targets(connection: Connection) -> bool:
    query = select(series.c.id).where(series.c.is_target, ~series.c.is_hidden)
    return connection.scalar(query.limit(1)) is not None


def count_never_fitted(connection: Connection) -> int:
    is_never_fitted = series.c.run_id.is_(None) & series.c.input_digest.is_(None) & ~series.c.is_sum
    query = select(func.count()).where(
        is_never_fitted, series.c.is_target, series.c.last_day.is_not(None)
    )
    return connection.execute(query).scalar_one()


def list_series_awaiting_backtest(connection: Connection) -> list[SeriesRecord]:
    return _read_records(connection, series.c.run_id.is_not(None), ~series.c.backtested)


def _read_records(connection: Connection, *conditions: ColumnElement[bool]) -> list[SeriesRecord]:
    rows = connection.execute(
        _RECORD_QUERY.where(~series.c.is_hidden, ~sites.c.is_hidden, *conditions)
    ).all()
    return sorted(SeriesRecord(SeriesKey(*row[:3]), *row[3:]) for row in rows)
