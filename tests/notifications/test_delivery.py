import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from pydantic import SecretStr

from app.core.errors import InputError
from app.notifications.preferences import Preferences
from app.services.notifications import generation as job
from app.services.notifications.channels import (
    compute_signature,
    create_webhook,
    escape_webhook_text,
)
from app.services.notifications.generation import enqueue_due_messages, process_notifications
from app.settings import load_settings
from app.store.db.connection import LockName
from app.store.notifications import outbox
from app.store.notifications.recipients import add_recipient
from tests.notifications.builders import (
    FakeMailServer,
    add_email_recipient,
    make_timestamp,
    publish_wards,
)
from tests.planning.builders import make_ward
from tests.sources.server import MockResponse, MockServer


@pytest.fixture
def full_ward(database, settings):
    publish_wards(database, settings, make_ward("Elm", 40), beds={"Elm": 30})


def list_outbox_entries(database):
    with database.read() as connection:
        return outbox.list_recent_entries(connection, [1, 2], 100)


def test_the_signature_matches_the_standard_webhooks_test_vector():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    signed = compute_signature(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(database, settings, full_ward):
    with MockServer() as server:
        moved = MockResponse(status=307, headers={"Location": server.add_route("/elsewhere", "ok")})
        url = server.add_route(
            "/hook/private-path", MockResponse("private reply", 500), moved, "ok"
        )
        host, secret, encrypted_webhook = create_webhook(settings, url)
        with database.write() as connection:
            add_recipient(connection, "webhook", host, None, Preferences(), encrypted_webhook)
        process_notifications(database, settings, make_timestamp("08:00"))
        assert list_outbox_entries(database)[0].error == "The webhook answered with status 500."
        for time_of_day in ("08:00:30", "08:01", "08:02", "08:03", "08:30"):
            process_notifications(database, settings, make_timestamp(time_of_day))
    assert [request.path for request in server.requests] == ["/hook/private-path"] * 3
    [message_id] = {request.headers["webhook-id"] for request in server.requests}
    last = server.requests[-1]
    timestamp = int(last.headers["webhook-timestamp"])
    assert last.headers["webhook-signature"] == compute_signature(
        secret, message_id, timestamp, last.body
    )
    [alert] = last.json["data"]["alerts"]
    assert (alert["change"], alert["site"], alert["probability"]) == ("raised", "Elm", 1)
    assert "private-path" not in host + encrypted_webhook


def test_webhook_is_posted_over_https_to_a_trusted_server_only(
    database, settings, full_ward, tmp_path
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with MockServer(tls) as server:
        host, _, encrypted_webhook = create_webhook(settings, server.add_route("/hook", "ok"))
        with database.write() as connection:
            add_recipient(connection, "webhook", host, None, Preferences(), encrypted_webhook)
        process_notifications(database, settings, make_timestamp("08:00"))
        assert "could not be reached" in list_outbox_entries(database)[0].error
        assert server.requests == []
        trusting_settings = settings.model_copy(update={"ca_bundle": tmp_path / "ca.pem"})
        process_notifications(database, trusting_settings, make_timestamp("08:30"))
    assert list_outbox_entries(database)[0].error is None
    assert server.requests[0].json["text"]


def test_text_is_escaped_for_slack_only():
    text = "A&E: <1% to >99%"
    assert escape_webhook_text(text, "https://example.org/hook") == text
    assert escape_webhook_text(text, "https://hooks.slack.com/x") == "A&amp;E: &lt;1% to &gt;99%"


def test_mail_waits_for_the_server_and_arrives_in_order(database, settings, full_ward):
    add_email_recipient(database)
    mailbox = FakeMailServer()
    mail_settings = mailbox.build_settings(settings)
    process_notifications(database, settings, make_timestamp("07:00"))
    assert "No mail server is set" in list_outbox_entries(database)[0].error
    publish_wards(database, settings, make_ward("Elm", 40), beds={"Elm": 90})
    with mailbox.run_server():
        mailbox.error_responses.append("451 Try later")
        process_notifications(database, mail_settings, make_timestamp("07:01"))
        assert mailbox.messages == []
        process_notifications(database, mail_settings, make_timestamp("07:03"))
    assert [message["Subject"][:5] for message in mailbox.messages] == ["Alert", "Clear"]


def test_active_alert_is_raised_again_after_retry_timeout(
    database, full_ward, mailbox, run_notifications
):
    add_email_recipient(database)
    mailbox.error_responses += ["554 No"] * 2
    assert (
        run_notifications(make_timestamp("08:00"))
        == run_notifications(make_timestamp("08:00", 1))
        == []
    )
    [message] = run_notifications(make_timestamp("08:01", 1))
    assert message["Subject"].startswith("Alert: Elm")
    assert [entry.status for entry in list_outbox_entries(database)] == ["sent", "abandoned"]


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_no_alert_is_lost_to_a_crash_at_any_step(
    database, settings, full_ward, mailbox, run_notifications
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    add_email_recipient(database)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outbox, "enqueue_message", raise_interrupt)
        enqueue_due_messages(database, settings, make_timestamp("08:00"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "deliver_pending_messages", raise_interrupt)
        run_notifications(make_timestamp("08:01"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outbox, "record_attempt", raise_interrupt)
        run_notifications(make_timestamp("08:02"))
    first, repeat = run_notifications(make_timestamp("08:03"))
    assert first["Message-ID"] == repeat["Message-ID"]
    assert run_notifications(make_timestamp("08:30")) == []


def test_job_is_skipped_while_lock_is_held(database, full_ward, run_notifications):
    add_email_recipient(database)
    with database.try_lock(LockName.NOTIFICATIONS):
        assert run_notifications(make_timestamp("08:00")) == []
    assert len(run_notifications(make_timestamp("08:00"))) == 1


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_is_encrypted_to_a_trusted_server_only(
    database, settings, full_ward, tmp_path, security
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def sign_in(server, session, envelope, mechanism, credentials):
        return AuthResult(success=tuple(credentials) == (b"wardcast", b"right"), handled=False)

    def attempt_delivery(time_of_day, password, **overrides):
        login = {"smtp_user": "wardcast", "smtp_password": SecretStr(password)}
        mail_settings = mailbox.build_settings(
            settings, smtp_security=security, **login, **overrides
        )
        process_notifications(database, mail_settings, make_timestamp(time_of_day))
        return list_outbox_entries(database)[0].error

    add_email_recipient(database)
    options = {"ssl_context": tls, "auth_require_tls": False}
    options = options if security == "tls" else {"tls_context": tls}
    with FakeMailServer().run_server(authenticator=sign_in, **options) as mailbox:
        assert "not trusted" in attempt_delivery("07:00", "right")
        assert "refused the user" in attempt_delivery(
            "07:20", "wrong", ca_bundle=tmp_path / "ca.pem"
        )
        assert attempt_delivery("07:40", "right", ca_bundle=tmp_path / "ca.pem") is None
    assert len(mailbox.messages) == 1


def test_mail_never_falls_back_to_no_encryption(database, settings, full_ward, mailbox):
    add_email_recipient(database)
    process_notifications(
        database,
        mailbox.build_settings(settings, smtp_security="starttls"),
        make_timestamp("08:00"),
    )
    assert mailbox.messages == []
    assert "offers no encryption" in list_outbox_entries(database)[0].error


@pytest.mark.parametrize(
    "overrides",
    [
        {"smtp_host": "127.0.0.1"},
        {"mail_from": "a@hospital.example\nBcc: b@hospital.example"},
        {"smtp_user": "wardcast"},
        {"smtp_user": "wardcast", "smtp_password": "secret", "smtp_security": "none"},
    ],
)
def test_invalid_mail_settings_are_rejected(overrides):
    with pytest.raises(InputError, match="WARDCAST_"):
        load_settings(**overrides)
