"""Managing the recipients of briefings and alerts."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from app.core.errors import ForbiddenError, InputError, NotFoundError
from app.notifications.message import TEST_MESSAGE
from app.notifications.preferences import Preferences
from app.services.accounts.principal import Principal
from app.services.notifications.channels import create_webhook
from app.settings import Settings
from app.settings.mail import validate_email_address
from app.store.notifications import outbox, recipients
from app.store.notifications.recipients import Channel, Recipient
from app.store.sites.sites import read_sites

MAX_RECIPIENTS = 1000


def list_managed_recipients(connection: Connection, principal: Principal) -> dict[int, Recipient]:
    return {
        recipient.id: recipient
        for recipient in recipients.list_recipients(connection).values()
        if _can_manage_recipient(principal, recipient)
    }


def add_recipient(
    connection: Connection,
    principal: Principal,
    settings: Settings,
    channel: Channel,
    address: str,
    site_paths: Sequence[str] | None,
    preferences: Preferences,
) -> tuple[Recipient, str | None]:
    """Return the recipient and, for a webhook, its signing secret.

    `site_paths` defaults to the principal's sites.
    """
    principal.require_role("planner")
    paths, sites = site_paths or principal.sites, read_sites(connection)
    for path in paths or ():
        principal.require_site(path)
        if path not in sites:
            raise NotFoundError("There is no such site.")
    _validate_preferences(preferences, channel)
    address, secret, encrypted_webhook = address.strip(), None, None
    if channel == "email":
        try:
            validate_email_address(address)
        except ValueError as error:
            raise InputError(str(error)) from None
    elif principal.has_role("admin"):
        address, secret, encrypted_webhook = create_webhook(settings, address)
    else:
        raise ForbiddenError("Only an admin may add a webhook.")
    existing = recipients.list_recipients(connection).values()
    if len(existing) >= MAX_RECIPIENTS:
        raise InputError(f"There may be {MAX_RECIPIENTS:,} recipients. Use a mailing list.")
    scope = None if paths is None else tuple(sorted(set(paths)))
    if channel == "email" and any(
        (other.address.lower(), other.sites) == (address.lower(), scope) for other in existing
    ):
        raise InputError("That address is already a recipient for these sites.")
    selected_sites = None if scope is None else [sites[path] for path in scope]
    recipient = recipients.add_recipient(
        connection, channel, address, selected_sites, preferences, encrypted_webhook
    )
    principal.record_audit(
        connection, "recipient.add", f"{address}: {', '.join(scope or ['all sites'])}"
    )
    return recipient, secret if channel == "webhook" else None


def set_preferences(
    connection: Connection, principal: Principal, recipient_id: int, preferences: Preferences
) -> Recipient:
    recipient = _get_managed_recipient(connection, principal, recipient_id)
    _validate_preferences(preferences, recipient.channel)
    recipients.set_preferences(connection, recipient_id, preferences)
    principal.record_audit(connection, "recipient.change", recipient.address)
    return _get_managed_recipient(connection, principal, recipient_id)


def delete_recipient(connection: Connection, principal: Principal, recipient_id: int) -> None:
    recipient = _get_managed_recipient(connection, principal, recipient_id)
    recipients.delete_recipient(connection, recipient_id)
    principal.record_audit(connection, "recipient.delete", recipient.address)


def enqueue_test_message(
    connection: Connection, principal: Principal, recipient_id: int, now: datetime
) -> outbox.OutboxEntry:
    """Return the recipient's pending test message, enqueuing one if there is none."""
    recipient = _get_managed_recipient(connection, principal, recipient_id)
    principal.record_audit(connection, "recipient.test", recipient.address)
    for entry in outbox.list_pending_entries(connection):
        if entry.recipient_id == recipient_id and entry.kind == TEST_MESSAGE.kind:
            return entry
    return outbox.enqueue_message(connection, recipient_id, TEST_MESSAGE, now)


def _can_manage_recipient(principal: Principal, recipient: Recipient) -> bool:
    """Webhooks make the server send requests, so they require the admin role."""
    if not principal.has_role("planner" if recipient.channel == "email" else "admin"):
        return False
    if recipient.sites is None:
        return principal.sites is None
    return all(map(principal.can_access_site, recipient.sites))


def _get_managed_recipient(
    connection: Connection, principal: Principal, recipient_id: int
) -> Recipient:
    principal.require_role("planner")
    recipient = list_managed_recipients(connection, principal).get(recipient_id)
    if recipient is None:
        raise NotFoundError("There is no such recipient.")
    return recipient


def _validate_preferences(preferences: Preferences, channel: Channel) -> None:
    if channel == "webhook" and preferences.briefing_time is not None:
        raise InputError("Briefings go by email, Teams or Slack. Leave the briefing time empty.")
