"""Presents a user together with their one-time link."""

from fastapi import Request

from app.services.accounts.one_time_links import build_link_url
from app.store.auth.accounts import Account
from app.web.schemas.accounts import InvitedUser


def build_invitation(request: Request, user: Account, link_secret: str | None) -> InvitedUser:
    assert link_secret, "link_secret is None only when a password_hash was supplied"
    link = build_link_url(request.app.state.settings, str(request.base_url), link_secret)
    return InvitedUser(**user._asdict(), link=link)
