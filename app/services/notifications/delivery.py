"""Sends what waits in the outbox, and tries again after a failure.

A message is marked only once it is accepted, so a crash can repeat one but never lose one.
"""

import logging
from collections import defaultdict
from datetime import datetime, timedelta

from app.services.notifications.channels import (
    DeliveryError,
    MailServerUnavailableError,
    send_message,
)
from app.settings import Settings
from app.store.db.connection import Database
from app.store.notifications import outbox
from app.store.notifications.outbox import OutboxEntry, Status
from app.store.notifications.recipients import Recipient, list_recipients, set_notified_levels

log = logging.getLogger(__name__)

MAX_RETRY_DELAY_MINUTES = 15
RETRY_TIMEOUT = timedelta(hours=24)
RETENTION_PERIOD = timedelta(days=90)


def deliver_pending_messages(database: Database, settings: Settings, now: datetime) -> None:
    with database.read() as connection:
        recipients, pending_entries = (
            list_recipients(connection),
            outbox.list_pending_entries(connection),
        )
    # In order for each recipient, so that "cleared" never arrives before the alert it clears.
    queues: dict[tuple[int, str], list[OutboxEntry]] = defaultdict(list)
    for entry in pending_entries:
        queues[entry.recipient_id, entry.kind].append(entry)
    mail_server_error: DeliveryError | None = None
    for (recipient_id, _), queue in queues.items():
        recipient = recipients[recipient_id]
        for index, entry in enumerate(queue):
            if not _is_due(entry, now):
                break
            failure = mail_server_error if recipient.channel == "email" else None
            failure = failure or _attempt_delivery(database, settings, recipient, entry)
            mail_server_error = (
                failure if isinstance(failure, MailServerUnavailableError) else mail_server_error
            )
            _record_delivery_attempt(database, queue[index:], failure, now)
            if failure:
                if not settings.demo:
                    log.warning("not sent", extra={"entry": entry.id, "cause": str(failure)})
                break


def _is_due(entry: OutboxEntry, now: datetime) -> bool:
    if entry.attempted_at is None:
        return True
    retry_delay = min(2 ** (entry.attempts - 1), MAX_RETRY_DELAY_MINUTES)
    return now >= entry.attempted_at + timedelta(minutes=retry_delay)


def _attempt_delivery(
    database: Database, settings: Settings, recipient: Recipient, entry: OutboxEntry
) -> DeliveryError | None:
    with database.read() as connection:
        message = outbox.read_message(connection, entry.id)
    try:
        if message:
            send_message(settings, recipient, entry, message)
    except DeliveryError as failure:
        return failure
    except Exception as error:
        # One failure must not block other messages. The exception text could contain an address.
        return DeliveryError(f"It could not be sent ({type(error).__name__}).")
    return None


def _record_delivery_attempt(
    database: Database, queue: list[OutboxEntry], failure: DeliveryError | None, now: datetime
) -> None:
    """Record the attempt on `queue[0]`."""
    entry = queue[0]
    with database.write() as connection:
        if failure is None:
            outbox.record_attempt(connection, entry, now, Status.SENT, None)
        elif not entry.attempts or now - entry.written_at < RETRY_TIMEOUT:
            outbox.record_attempt(connection, entry, now, Status.WAITING, str(failure))
        else:
            # Abandon expired alerts and reset the notified levels, so that active alerts are raised
            # again.
            for dropped in queue if entry.kind == "alert" else [entry]:
                outbox.record_attempt(connection, dropped, now, Status.ABANDONED, str(failure))
            if entry.kind == "alert":
                set_notified_levels(connection, entry.recipient_id, {})
        outbox.delete_expired_entries(connection, now - RETENTION_PERIOD)
