"""Recipients of briefings and alerts, with their sites and notified alert levels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import date
from typing import Literal

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Connection,
    Date,
    Double,
    ForeignKey,
    Integer,
    Table,
    Text,
    Time,
    false,
    select,
)

from app.notifications.alert_rules import AlertLevel, NotifiedLevels
from app.notifications.preferences import Preferences
from app.store.db.schema import metadata
from app.store.sites.sites import Site, sites

Channel = Literal["email", "webhook", "teams", "slack"]

recipients = Table(
    "recipients",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("channel", Text, nullable=False),
    # Of a webhook, only the host: the rest of its address is often a credential.
    Column("address", Text, nullable=False),
    Column("encrypted_webhook", Text),
    # Not implied by having no sites, or losing the last one would widen what is sent.
    Column("every_site", Boolean, nullable=False),
    Column("alerts", Boolean, nullable=False),
    Column("chance", Double, nullable=False),
    Column("within_days", Integer, nullable=False),
    Column("briefing_time", Time),
    Column("counts_due", Time, nullable=False),
    Column("hourly_alerts", Boolean, nullable=False, server_default=false()),
    Column("briefed_on", Date),
    # For each subject, the chance and the beds short.
    Column("open_alerts", JSON, nullable=False),
    sqlite_autoincrement=True,
)

recipient_sites = Table(
    "recipient_sites",
    metadata,
    Column("recipient_id", ForeignKey(recipients.c.id, ondelete="CASCADE"), primary_key=True),
    Column("site_id", ForeignKey(sites.c.id, ondelete="CASCADE"), primary_key=True),
)


@dataclass(frozen=True)
class Recipient:
    id: int
    channel: Channel
    address: str
    encrypted_webhook: str | None
    """A webhook's address and signing secret, encrypted."""
    sites: tuple[str, ...] | None
    """Each with all that is under it. None stands for every site."""
    preferences: Preferences
    briefed_on: date | None
    notified_levels: NotifiedLevels


def add_recipient(
    connection: Connection,
    channel: Channel,
    address: str,
    selected_sites: Sequence[Site] | None,
    preferences: Preferences,
    encrypted_webhook: str | None = None,
) -> Recipient:
    insert = recipients.insert().values(
        channel=channel,
        address=address,
        encrypted_webhook=encrypted_webhook,
        every_site=selected_sites is None,
        open_alerts={},
        **asdict(preferences),
    )
    new_id = connection.execute(insert.returning(recipients.c.id)).scalar_one()
    for site_id in {site.id for site in selected_sites or ()}:
        connection.execute(recipient_sites.insert().values(recipient_id=new_id, site_id=site_id))
    return list_recipients(connection)[new_id]


def list_recipients(connection: Connection) -> dict[int, Recipient]:
    paths = defaultdict(list)
    site_query = select(recipient_sites.c.recipient_id, sites.c.path).join(sites)
    for recipient_id, path in connection.execute(site_query):
        paths[recipient_id].append(path)
    return {
        row.id: Recipient(
            row.id,
            row.channel,
            row.address,
            row.encrypted_webhook,
            None if row.every_site else tuple(sorted(paths[row.id])),
            Preferences(*(getattr(row, field.name) for field in fields(Preferences))),
            row.briefed_on,
            {subject: AlertLevel(*level) for subject, level in row.open_alerts.items()},
        )
        for row in connection.execute(select(recipients).order_by(recipients.c.id))
    }


def set_preferences(connection: Connection, recipient_id: int, preferences: Preferences) -> None:
    # Disabling alerts clears `open_alerts`, so that re-enabling them reports all active alerts.
    _update_recipient(
        connection,
        recipient_id,
        asdict(preferences) | ({} if preferences.alerts else {"open_alerts": {}}),
    )


def set_notified_levels(
    connection: Connection, recipient_id: int, notified_levels: NotifiedLevels
) -> bool:
    """False if the recipient has been removed meanwhile."""
    return _update_recipient(connection, recipient_id, {"open_alerts": dict(notified_levels)})


def record_briefing(connection: Connection, recipient_id: int, day: date) -> bool:
    """False if the recipient has been removed meanwhile."""
    return _update_recipient(connection, recipient_id, {"briefed_on": day})


def delete_recipient(connection: Connection, recipient_id: int) -> None:
    connection.execute(recipients.delete().where(recipients.c.id == recipient_id))


def _update_recipient(
    connection: Connection, recipient_id: int, values: Mapping[str, object]
) -> bool:
    statement = recipients.update().where(recipients.c.id == recipient_id).values(**values)
    return connection.execute(statement).rowcount == 1
