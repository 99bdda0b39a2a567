"""Trend alerts: validated signals whose trend changed ahead of a census at its last refit."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from sqlalchemy import Column, Connection, Date, Double, ForeignKey, Table, Text, select

from app.core.series_key import SeriesKey
from app.signals.trend_alerts import TrendAlert
from app.store.db.schema import metadata
from app.store.observations.series import KEY_COLUMNS, build_key_filter, series
from app.store.sites.sites import sites

# An alert expires unless a refit detects it again within this period.
ALERT_TTL = timedelta(days=2)
_FIELDS = ("signal", "since", "direction", "expected", "gain")

trend_alerts = Table(
    "trend_alerts",
    metadata,
    Column("series_id", ForeignKey(series.c.id, ondelete="CASCADE"), primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("since", Date, nullable=False),
    Column("direction", Text, nullable=False),
    Column("expected", Text, nullable=False),
    Column("gain", Double, nullable=False),
    Column("detected_on", Date, nullable=False),
)


def replace_trend_alerts(
    connection: Connection, alerts_by_series: Mapping[int, Sequence[TrendAlert]], today: date
) -> None:
    connection.execute(
        trend_alerts.delete().where(trend_alerts.c.series_id.in_(list(alerts_by_series)))
    )
    rows = [
        {"series_id": series_id, "detected_on": today}
        | {name: getattr(alert, name) for name in _FIELDS}
        for series_id, alerts in alerts_by_series.items()
        for alert in alerts
    ]
    if rows:
        connection.execute(trend_alerts.insert(), rows)


def list_trend_alerts(
    connection: Connection,
    today: date,
    site: str | None = None,
    cohort: str | None = None,
    measure: str | None = None,
) -> list[TrendAlert]:
    """Return unexpired alerts, expected rises first, then by descending `gain`."""
    query = select(*KEY_COLUMNS, *(trend_alerts.c[name] for name in _FIELDS))
    query = query.join_from(trend_alerts, series).join(sites)
    query = query.where(
        trend_alerts.c.detected_on >= today - ALERT_TTL, *build_key_filter(site, cohort, measure)
    )
    alerts = [TrendAlert(SeriesKey(*row[:3]), *row[3:]) for row in connection.execute(query)]
    return sorted(alerts, key=lambda alert: (alert.expected != "rising", -alert.gain, alert.key))
