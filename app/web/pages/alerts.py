"""The alerts page: active alerts, recipients and delivery status."""

from dataclasses import replace
from datetime import time
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import Field

from app.core.series_key import DEFAULT_HORIZON_DAYS
from app.notifications.alerts import LABELS
from app.notifications.preferences import Preferences
from app.services.notifications import recipients as recipient_service
from app.services.notifications.context import NotificationContext
from app.store.notifications import outbox
from app.store.notifications.recipients import Channel
from app.store.sites.sites import read_sites
from app.web.criteria import ReaderCriteria, save_criteria
from app.web.dependencies import Config, Db, Now, Planner, Viewer
from app.web.fields import Id, Schema, SitePath
from app.web.rendering import build_redirect, render_page
from app.web.schemas.recipients import MAX_SITES, Address, LocalTime, WithinDays

router = APIRouter()
MAX_LISTED_MESSAGES = 30


class PreferencesForm(Schema):
    """Preferences as form fields: `percent` is an integer, and an unchecked `alerts` is omitted."""

    alerts: bool = False
    percent: int = Field(ge=10, le=95)
    within_days: WithinDays
    briefing_time: LocalTime | None = None
    counts_due: LocalTime
    hourly_alerts: bool = False

    def to_preferences(self) -> Preferences:
        return Preferences(
            self.alerts,
            self.percent / 100,
            self.within_days,
            self.briefing_time,
            self.counts_due,
            self.hourly_alerts,
        )


class RecipientForm(PreferencesForm):
    channel: Channel = "email"
    address: Address
    sites: list[SitePath] = Field([], max_length=MAX_SITES)


@router.get("/alerts")
def render_alerts_page(
    request: Request,
    db: Db,
    settings: Config,
    principal: Viewer,
    now: Now,
    criteria: ReaderCriteria,
) -> Response:
    preferences = Preferences(
        chance=criteria.chance, within_days=criteria.within_days or DEFAULT_HORIZON_DAYS
    )
    recipients = recipient_service.list_managed_recipients(db, principal)
    response = render_page(
        request,
        "alerts.html",
        alerts=NotificationContext(db, settings, now).compute_new_alerts(
            principal.sites, preferences, {}
        )[0],
        labels=LABELS,
        criteria=criteria,
        defaults=preferences,
        first_email=replace(preferences, briefing_time=time(7)),
        recipients=recipients,
        messages=outbox.list_recent_entries(db, list(recipients), MAX_LISTED_MESSAGES),
        sites=list(filter(principal.can_access_site, read_sites(db))),
        can_mail=bool(settings.smtp_host),
    )
    return save_criteria(request, response, criteria)


@router.post("/alerts/recipients")
def add_recipient_from_page(
    request: Request,
    form: Annotated[RecipientForm, Form()],
    db: Db,
    settings: Config,
    principal: Planner,
) -> Response:
    recipient, secret = recipient_service.add_recipient(
        db, principal, settings, form.channel, form.address, form.sites, form.to_preferences()
    )
    if secret:
        return render_page(request, "webhook_secret.html", webhook=recipient, secret=secret)
    return build_redirect(request, "/alerts", f"{recipient.address} is added.")


@router.post("/alerts/recipients/{recipient_id}")
def set_preferences_from_page(
    request: Request,
    recipient_id: Id,
    form: Annotated[PreferencesForm, Form()],
    db: Db,
    principal: Planner,
) -> Response:
    recipient_service.set_preferences(db, principal, recipient_id, form.to_preferences())
    return build_redirect(request, "/alerts", "Saved.")


@router.post("/alerts/recipients/{recipient_id}/test")
def send_test_from_page(
    request: Request, recipient_id: Id, db: Db, principal: Planner, now: Now
) -> Response:
    recipient_service.enqueue_test_message(db, principal, recipient_id, now)
    return build_redirect(
        request, "/alerts", "A test is queued. Reload in a minute to see how it went."
    )


@router.post("/alerts/recipients/{recipient_id}/delete")
def delete_recipient_from_page(
    request: Request, recipient_id: Id, db: Db, principal: Planner
) -> Response:
    recipient_service.delete_recipient(db, principal, recipient_id)
    return build_redirect(request, "/alerts", "Removed.")
