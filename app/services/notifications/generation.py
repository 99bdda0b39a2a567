"""Decides which alerts and briefings are due, writes them to the outbox, and sends them."""

from datetime import datetime
from typing import NamedTuple

from app.core import formatting
from app.core.templating import TEMPLATES
from app.notifications.alert_rules import NotifiedLevels
from app.notifications.alerts import build_alert_message
from app.notifications.briefing import Briefing
from app.notifications.briefing_workbook import build_workbook
from app.notifications.message import Message
from app.services.notifications.context import NotificationContext
from app.services.notifications.delivery import deliver_pending_messages
from app.settings import Settings
from app.store.db import schema
from app.store.db.connection import Database, LockName
from app.store.notifications import outbox
from app.store.notifications.recipients import (
    Recipient,
    list_recipients,
    record_briefing,
    set_notified_levels,
)


class _DueNotifications(NamedTuple):
    notified_levels: NotifiedLevels
    alert: Message | None
    briefing: Briefing | None


def process_notifications(
    database: Database, settings: Settings, now: datetime | None = None
) -> None:
    """Safe to call at any time, from any number of processes."""
    now = now or schema.get_utc_now()
    with database.try_lock(LockName.NOTIFICATIONS) as is_lock_acquired:
        if is_lock_acquired:
            try:
                enqueue_due_messages(database, settings, now)
            finally:
                deliver_pending_messages(database, settings, now)


def enqueue_due_messages(database: Database, settings: Settings, now: datetime) -> None:
    """Commit each message in the same transaction as the recipient's updated state."""
    with database.read() as connection:
        recipients = list(list_recipients(connection).values())
        if not recipients:
            return
        context = NotificationContext(connection, settings, now)
        due_notifications = [
            _compute_due_notifications(context, settings, recipient) for recipient in recipients
        ]
    for recipient, (notified_levels, alert, briefing) in zip(
        recipients, due_notifications, strict=True
    ):
        if notified_levels != recipient.notified_levels:
            with database.write() as connection:
                if set_notified_levels(connection, recipient.id, notified_levels) and alert:
                    message = alert.add_simulation_label(simulated=settings.demo)
                    outbox.enqueue_message(connection, recipient.id, message, now)
        if briefing:
            message = build_briefing_message(
                briefing, settings.public_url, is_email=recipient.channel == "email"
            )
            with database.write() as connection:
                if record_briefing(connection, recipient.id, briefing.made_at.date()):
                    outbox.enqueue_message(connection, recipient.id, message, now)


def build_briefing_message(
    briefing: Briefing, public_url: str | None, is_email: bool = True
) -> Message:
    text, html = (
        TEMPLATES.get_template(f"briefing_email.{kind}").render(
            briefing=briefing, public_url=public_url, is_email=is_email
        )
        for kind in ("txt", "html")
    )
    day = briefing.made_at.date()
    missing_suffix = " (counts missing)" if briefing.missing else ""
    subject = (
        f"Beds, {formatting.format_short_day(day)}{missing_suffix}: "
        f"{briefing.overview.headline.message}"
    )
    workbook = build_workbook(briefing) if is_email else None
    message = Message("briefing", subject, text, html, workbook, {"day": str(day)})
    return message.add_simulation_label(simulated=briefing.simulated)


def _compute_due_notifications(
    context: NotificationContext, settings: Settings, recipient: Recipient
) -> _DueNotifications:
    preferences, local_time = recipient.preferences, context.get_local_time(recipient.sites)
    notified_levels, alert, briefing = recipient.notified_levels, None, None
    if preferences.alerts:
        alerts, notified_levels = context.compute_new_alerts(
            recipient.sites, preferences, notified_levels
        )
        if alerts:
            alert = build_alert_message(alerts, local_time.date(), settings.public_url)
    is_briefing_due = (
        preferences.briefing_time is not None and local_time.time() >= preferences.briefing_time
    )
    if is_briefing_due and recipient.briefed_on != local_time.date():
        briefing = context.build_briefing(recipient.sites, preferences.counts_due)
        can_wait = local_time.time() < preferences.counts_due or context.is_refit_pending
        if briefing.missing and can_wait:
            briefing = None
    return _DueNotifications(notified_levels, alert, briefing)
