"""Who gets briefings and alerts, and what has been sent to them."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.notifications.preferences import Preferences
from app.services.notifications import recipients as recipient_service
from app.store.notifications import outbox, recipients
from app.web.dependencies import Config, Db, Now, Planner
from app.web.fields import Id, Schema, SitePath
from app.web.responses import Page, Paging
from app.web.schemas.recipients import MAX_SITES, Address, LocalTime, Probability, WithinDays

router = APIRouter(tags=["Briefings and alerts"])

MAX_LISTED_MESSAGES = 1000


class Wants(Schema):
    alerts: bool = Preferences.alerts
    chance: Probability = Preferences.chance
    within_days: WithinDays = Preferences.within_days
    briefing_time: LocalTime | None = Field(
        default=None, description="Local time. Null for no briefing."
    )
    counts_due: LocalTime = Field(
        default=Preferences.counts_due,
        description="The briefing waits for counts until then, and after it a feed is late.",
    )
    hourly_alerts: bool = Field(default=False, description="Also alert on the next 12 hours.")


class NewRecipient(Schema):
    channel: recipients.Channel = "email"
    address: Address
    sites: Annotated[list[SitePath], Field(min_length=1, max_length=MAX_SITES)] | None = Field(
        None, description="Each with all that is under it. Null for all that you may see."
    )
    wants: Wants = Wants()


class Recipient(BaseModel):
    id: int
    channel: recipients.Channel
    address: str = Field(description="Of a webhook, only its host.")
    sites: tuple[str, ...] | None
    wants: Wants
    secret: str | None = Field(None, description="A new webhook's signing secret, given once.")


class SentMessage(BaseModel):
    id: int
    recipient_id: int
    kind: Literal["alert", "briefing", "test"]
    subject: str
    text: str
    written_at: datetime
    status: outbox.Status
    attempts: int
    attempted_at: datetime | None
    error: str | None


@router.get("/recipients")
def list_recipients(db: Db, principal: Planner, paging: Paging) -> Page[Recipient]:
    """Those whose sites you may all see."""
    return paging.build_page(
        [
            _to_response(recipient)
            for recipient in recipient_service.list_managed_recipients(db, principal).values()
        ]
    )


@router.post("/recipients", status_code=201)
def add_recipient(body: NewRecipient, db: Db, settings: Config, principal: Planner) -> Recipient:
    preferences = Preferences(**body.wants.model_dump())
    recipient, secret = recipient_service.add_recipient(
        db, principal, settings, body.channel, body.address, body.sites, preferences
    )
    return _to_response(recipient, secret)


@router.put("/recipients/{recipient_id}/wants")
def set_wants(recipient_id: Id, body: Wants, db: Db, principal: Planner) -> Recipient:
    """To change the address or the sites, add a new recipient and remove this one."""
    preferences = Preferences(**body.model_dump())
    return _to_response(recipient_service.set_preferences(db, principal, recipient_id, preferences))


@router.delete("/recipients/{recipient_id}", status_code=204)
def delete_recipient(recipient_id: Id, db: Db, principal: Planner) -> None:
    """Its unsent messages go with it."""
    recipient_service.delete_recipient(db, principal, recipient_id)


@router.post("/recipients/{recipient_id}/test", status_code=202)
def send_test(recipient_id: Id, db: Db, principal: Planner, now: Now) -> SentMessage:
    """Queues a test message, unless one is waiting. Follow it in `/messages`."""
    entry = recipient_service.enqueue_test_message(db, principal, recipient_id, now)
    return SentMessage(**entry._asdict())


@router.get("/messages")
def list_messages(db: Db, principal: Planner, paging: Paging) -> Page[SentMessage]:
    """The latest 1,000, sent or waiting, newest first."""
    entries = outbox.list_recent_entries(
        db, list(recipient_service.list_managed_recipients(db, principal)), MAX_LISTED_MESSAGES
    )
    return paging.build_page([SentMessage(**entry._asdict()) for entry in entries])


def _to_response(recipient: recipients.Recipient, secret: str | None = None) -> Recipient:
    return Recipient(
        id=recipient.id,
        channel=recipient.channel,
        address=recipient.address,
        sites=recipient.sites,
        wants=Wants(**asdict(recipient.preferences)),
        secret=secret,
    )
