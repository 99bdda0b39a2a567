"""Request and response models for users and tokens."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from app.core.roles import Role
from app.store.auth.accounts import AccountKind
from app.web.fields import Name, Schema, SitePath

MAX_SITES = 500
_SITES = "Each with all that is under it. Null stands for every site."


class Access(Schema):
    role: Role
    sites: Annotated[list[SitePath], Field(max_length=MAX_SITES)] | None = Field(
        None, description=_SITES
    )


class NewAccount(Access):
    name: Name


class Caller(BaseModel):
    name: str
    role: Role
    sites: tuple[str, ...] | None = Field(description=_SITES)


class Account(Caller):
    id: int
    kind: AccountKind
    created_at: datetime
    last_seen_at: datetime | None


class InvitedUser(Account):
    link: str = Field(description="Lets its holder choose the password, once, within three days.")


class IssuedToken(Account):
    token: str = Field(description="Shown only this once.")
