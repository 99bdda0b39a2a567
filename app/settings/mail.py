"""How briefings and alerts are sent."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, SecretStr, model_validator

_EMAIL_PATTERN = re.compile(
    r"[\w!#$%&'*+/=^`{|}~-]+(\.[\w!#$%&'*+/=^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.A
)


def validate_email_address(address: str) -> str:
    if not _EMAIL_PATTERN.fullmatch(address):
        raise ValueError("Give one plain email address, such as beds@hospital.example.")
    return address


class MailSettings(BaseModel):
    smtp_host: str | None = Field(
        None, description="The mail server. When unset, emails wait unsent."
    )
    smtp_security: Literal["starttls", "tls", "none"] = Field(
        "starttls", description="`starttls`, `tls`, or `none` for a relay without encryption."
    )
    smtp_port: int | None = Field(
        None, ge=1, le=65535, description="When unset, 587, 465 or 25, as the security implies."
    )
    smtp_user: str | None = Field(None, description="Set if the mail server asks for a sign-in.")
    smtp_password: SecretStr | None = Field(None, description="That user's password.")
    mail_from: Annotated[str, AfterValidator(validate_email_address)] | None = Field(
        None, description="The address that emails come from."
    )

    @model_validator(mode="after")
    def _validate_mail_settings(self) -> Self:
        if self.smtp_host and not self.mail_from:
            raise ValueError("WARDCAST_SMTP_HOST also needs WARDCAST_MAIL_FROM.")
        if bool(self.smtp_user) != bool(self.smtp_password):
            raise ValueError("Set both WARDCAST_SMTP_USER and WARDCAST_SMTP_PASSWORD, or neither.")
        if self.smtp_user and self.smtp_security == "none":
            raise ValueError("A mail password is never sent with WARDCAST_SMTP_SECURITY=none.")
        return self
