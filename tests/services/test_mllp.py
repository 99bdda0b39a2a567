import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy.exc import OperationalError

from app.services.ingestion import mllp
from app.services.intraday.today import read_today
from app.settings import Settings
from app.store.patients.records import read_table
from app.store.sites.sites import read_sites
from tests.support.hourly_data import format_stays, import_text

ADMISSION = (
    b"MSH|^~\\&|PAS|North|Wardcast|North|20260310090000||ADT^A01|MSG7|P|2.5\r"
    b"EVN|A01|20260310090000\rPID|1||P1\rPV1|1|I|Medical^1^2||||||||||||||||V1\r"
)


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def listener_settings(settings):
    return settings.model_copy(
        update={"mllp_port": 0, "mllp_senders": (ip_network("127.0.0.1"),), "mllp_site": "North"}
    )


def send_block(port, block, tls_context=None):
    """Return the reply, which is empty if the listener closes the connection."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    if tls_context:
        connection = tls_context.wrap_socket(connection, server_hostname="127.0.0.1")
    reply = b""
    with connection, suppress(ConnectionError):
        connection.sendall(b"\x0b" + block + b"\x1c\r")
        while not reply.endswith(b"\x1c\r") and (chunk := connection.recv(4096)):
            reply += chunk
    return reply


def count_stays(database):
    with database.read() as connection:
        site = read_sites(connection).get("North")
        return len(read_table(connection, "stays", site)) if site else 0


def test_a_message_is_stored_once_before_it_is_accepted(database, listener_settings):
    with mllp.run_mllp_listener(database, listener_settings) as port:
        for _ in range(2):
            assert b"MSA|AA|MSG7" in send_block(port, ADMISSION)
            assert count_stays(database) == 1
        assert b"MSA|AE|MSG7" in send_block(port, ADMISSION.replace(b"ADT^A01", b"ORU^R01"))
        assert send_block(port, b"not a message") == send_block(port, b"") == b""


def test_a_failed_transaction_is_rejected(database, listener_settings, monkeypatch):
    import_data = mllp.import_data

    def import_then_fail(*arguments):
        import_data(*arguments)
        raise OperationalError(None, None, OSError("disk full"))

    monkeypatch.setattr(mllp, "import_data", import_then_fail)
    with mllp.run_mllp_listener(database, listener_settings) as port:
        assert b"MSA|AR|MSG7" in send_block(port, ADMISSION)
    assert count_stays(database) == 0


@pytest.mark.parametrize(
    "limits", [{"mllp_senders": (ip_network("127.0.0.2"),)}, {"mllp_max_bytes": 100}]
)
def test_unlisted_senders_and_large_messages_are_refused(database, listener_settings, limits):
    with mllp.run_mllp_listener(database, listener_settings.model_copy(update=limits)) as port:
        assert send_block(port, ADMISSION) == b""
    assert count_stays(database) == 0


def test_tls(database, listener_settings, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=listener")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    path, pem = tmp_path / "listener.pem", serialization.Encoding.PEM
    private_bytes = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private_bytes + certificate.public_bytes(pem))
    context = ssl.create_default_context(cafile=path)
    settings = listener_settings.model_copy(
        update={"mllp_certificate": path, "mllp_client_ca": path}
    )
    with mllp.run_mllp_listener(database, settings) as port:
        with suppress(ssl.SSLError):
            assert send_block(port, ADMISSION, context) == b""
        assert send_block(port, ADMISSION) == b""
        assert count_stays(database) == 0
        context.load_cert_chain(path)
        assert b"MSA|AA" in send_block(port, ADMISSION, context)


def test_the_listener_is_off_by_default_and_needs_senders_and_tls(database, settings):
    with mllp.run_mllp_listener(database, settings) as port:
        assert port is None
    with pytest.raises(ValueError, match="MLLP_SENDERS"):
        Settings(mllp_port=0)
    with pytest.raises(ValueError, match="MLLP_CERTIFICATE"):
        Settings(mllp_port=0, mllp_senders="127.0.0.1", mllp_host="0.0.0.0")


def test_messages_update_occupied_and_waiting(database, listener_settings):
    now = datetime.now(UTC)
    import_text(database, listener_settings, format_stays(now - timedelta(minutes=5)))
    stamp = f"{now:%Y%m%d%H%M%S}".encode()
    admission = ADMISSION.replace(b"20260310090000", stamp)
    decision = admission.replace(b"A01", b"A14").replace(b"|I|Medical", b"|E|ED")

    def read_hospital():
        with database.read() as connection:
            risks = read_today(connection, listener_settings, now).risks
        demand = next(risk.demand for risk in risks if risk.site == "North")
        return demand.census.last_value, demand.boarders and demand.boarders.last_value

    occupied, _ = read_hospital()
    for message, expected in ((decision, (occupied, 1)), (admission, (occupied + 1, 0))):
        assert b"MSA|AA" in mllp.receive_message(database, listener_settings, message, "test")
        assert read_hospital() == expected
