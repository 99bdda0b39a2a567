"""Sends one message by SMTP or to a webhook."""

import base64
import hmac
import html
import json
import secrets
import smtplib
import ssl
import time
from contextlib import suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

import httpx

from app.core.errors import InputError
from app.notifications.briefing_workbook import MEDIA_TYPE, format_filename
from app.notifications.chat import build_slack_payload, build_teams_payload
from app.notifications.message import Message
from app.settings import Settings
from app.sources.credentials import decrypt_secrets, encrypt_secrets
from app.sources.http.policy import NetworkPolicy, is_secure_url
from app.store.notifications.outbox import OutboxEntry
from app.store.notifications.recipients import Recipient

TIMEOUT_SECONDS = 15
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
_CHAT_PAYLOAD_BUILDERS = {"teams": build_teams_payload, "slack": build_slack_payload}
_SECRET_PREFIX = "whsec_"


class DeliveryError(Exception):
    """Delivery failed. The message omits the server's response, which could contain a secret."""


class MailServerUnavailableError(DeliveryError):
    """The failure affects every email, not only this one."""


def send_message(
    settings: Settings, recipient: Recipient, entry: OutboxEntry, message: Message
) -> None:
    (_send_email if recipient.channel == "email" else _post_webhook)(
        settings, recipient, entry, message
    )


def create_webhook(settings: Settings, webhook_url: str) -> tuple[str, str, str]:
    """Return the host, a new signing secret, and the encrypted URL and secret."""
    try:
        url = httpx.URL(webhook_url)
        host = url.host
    except httpx.InvalidURL, UnicodeError:
        raise InputError("That is not a web address.") from None
    if not is_secure_url(url):
        raise InputError("A webhook's address must start with https://.")
    secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    encrypted_webhook = encrypt_secrets(
        {"url": webhook_url, "secret": secret}, settings.get_secret_key()
    )
    assert encrypted_webhook
    return host, secret, encrypted_webhook


def compute_signature(secret: str, message_id: str, timestamp: int, body: bytes) -> str:
    """Sign `body` according to the Standard Webhooks specification."""
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def escape_webhook_text(text: str, url: str) -> str:
    """Slack reads &, < and > as markup, which would turn "<1% ... >99%" into a link."""
    return html.escape(text, quote=False) if httpx.URL(url).host in _SLACK_HOSTS else text


def _post_webhook(
    settings: Settings, recipient: Recipient, entry: OutboxEntry, message: Message
) -> None:
    try:
        webhook = decrypt_secrets(recipient.encrypted_webhook, settings.get_secret_key())
        if build_payload := _CHAT_PAYLOAD_BUILDERS.get(recipient.channel):
            payload = build_payload(message, settings.public_url)
        else:
            payload = {
                "type": message.kind,
                "timestamp": entry.written_at.isoformat(),
                "subject": message.subject,
                "text": escape_webhook_text(message.text, webhook["url"]),
                "data": message.data,
            }
        body, now = json.dumps(payload).encode(), int(time.time())
        headers = {
            "content-type": "application/json",
            "webhook-id": entry.uid,
            "webhook-timestamp": str(now),
            "webhook-signature": compute_signature(webhook["secret"], entry.uid, now, body),
        }
        with (
            httpx.Client(verify=_create_ssl_context(settings), timeout=TIMEOUT_SECONDS) as client,
            client.stream("POST", webhook["url"], content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise DeliveryError(f"The webhook answered with status {response.status_code}.")
    except InputError as error:
        raise DeliveryError(str(error)) from None
    except httpx.HTTPError as error:
        raise DeliveryError(f"The webhook could not be reached ({type(error).__name__}).") from None


def _send_email(
    settings: Settings, recipient: Recipient, entry: OutboxEntry, message: Message
) -> None:
    if not (settings.smtp_host and settings.mail_from):
        raise MailServerUnavailableError("No mail server is set (WARDCAST_SMTP_HOST).")
    email_message = _build_email(settings.mail_from, recipient, entry, message)
    try:
        server = _connect_smtp(settings, settings.smtp_host)
    except smtplib.SMTPAuthenticationError:
        raise MailServerUnavailableError("The mail server refused the user or password.") from None
    except ssl.SSLCertVerificationError:
        raise MailServerUnavailableError("The mail server's certificate is not trusted.") from None
    except smtplib.SMTPNotSupportedError:
        raise MailServerUnavailableError(
            "The mail server offers no encryption, or no sign-in."
        ) from None
    except (OSError, UnicodeError, InputError) as error:
        cause = type(error).__name__
        raise MailServerUnavailableError(
            f"The mail server could not be reached ({cause})."
        ) from None
    try:
        server.send_message(email_message)
    except smtplib.SMTPRecipientsRefused:
        raise DeliveryError("The mail server refused this address.") from None
    except smtplib.SMTPResponseException as error:
        raise DeliveryError(f"The mail server refused it with code {error.smtp_code}.") from None
    except OSError:
        raise MailServerUnavailableError("The mail server broke off.") from None
    finally:
        # A failed QUIT after the message was accepted must not cause a retry.
        with suppress(OSError):
            server.quit()
        server.close()


def _connect_smtp(settings: Settings, host: str) -> smtplib.SMTP:
    server_address = (host, settings.smtp_port or _PORTS[settings.smtp_security])
    server: smtplib.SMTP
    if settings.smtp_security == "tls":
        server = smtplib.SMTP_SSL(
            *server_address, timeout=TIMEOUT_SECONDS, context=_create_ssl_context(settings)
        )
    else:
        server = smtplib.SMTP(*server_address, timeout=TIMEOUT_SECONDS)
    try:
        if settings.smtp_security == "starttls":
            server.starttls(context=_create_ssl_context(settings))
        if settings.smtp_user and settings.smtp_password:
            server.login(settings.smtp_user, settings.smtp_password.get_secret_value())
    except BaseException:
        server.close()
        raise
    return server


def _build_email(
    sender: str, recipient: Recipient, entry: OutboxEntry, message: Message
) -> EmailMessage:
    email_message = EmailMessage(SMTP.clone(cte_type="7bit"))
    email_message["From"] = f"Wardcast <{sender}>"
    email_message["To"] = recipient.address
    email_message["Subject"] = " ".join(message.subject.split())
    email_message["Date"] = format_datetime(entry.written_at)
    email_message["Message-ID"] = f"<{entry.uid}@{sender.partition('@')[2]}>"
    email_message["Auto-Submitted"] = "auto-generated"
    email_message.set_content(message.text)
    if message.html:
        email_message.add_alternative(message.html, subtype="html")
    if message.workbook:
        maintype, subtype = MEDIA_TYPE.split("/")
        name = format_filename(message.data["day"])
        email_message.add_attachment(
            message.workbook, maintype=maintype, subtype=subtype, filename=name
        )
    return email_message


def _create_ssl_context(settings: Settings) -> ssl.SSLContext:
    return NetworkPolicy(ca_bundle=settings.ca_bundle).build_ssl_context()
