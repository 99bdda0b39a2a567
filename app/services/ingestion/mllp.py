"""The HL7 listener. A message is accepted (AA) only after its transaction has committed."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, start_hl7_server

from app.core.errors import InputError
from app.services.ingestion.importer import import_data
from app.settings import Settings
from app.sources.files import ColumnMapping, read_file
from app.store.db.connection import Database
from app.store.ledger.entries import Provenance

ACCEPT, ERROR, REJECT = "AA", "AE", "AR"
MAX_CONNECTIONS = 32
IDLE_TIMEOUT_SECONDS = 3600

log = logging.getLogger(__name__)


def receive_message(database: Database, settings: Settings, block: bytes, sender: str) -> bytes:
    """Store one message and return its acknowledgment. Raise ValueError if it has no header.

    AE means that the message is wrong, and AR that it should be sent again.
    """
    # Latin-1 maps bytes one to one, so the echoed fields keep the sender's encoding.
    header = hl7.parse(block.decode("latin-1").strip().splitlines()[0])
    try:
        if header["MSH.9.1.1"] != "ADT":
            raise InputError("Only ADT messages are read.")
        parsed_file = read_file(
            block, "The message", ColumnMapping().merge_fields(site=settings.mllp_site)
        )
        with database.write() as connection:
            import_data(connection, settings, parsed_file, Provenance("hl7", sender))
        code = ACCEPT
    except InputError as error:
        log.warning("HL7 message refused", extra={"sender": sender, "cause": str(error)})
        code = ERROR
    except Exception as error:
        # Its text could quote the message.
        log.error("HL7 message not stored", extra={"sender": sender, "cause": type(error).__name__})
        code = REJECT
    return str(header.create_ack(code)).encode("latin-1")


@contextmanager
def run_mllp_listener(database: Database, settings: Settings) -> Iterator[int | None]:
    """Listen in a background thread and yield the port, or None if `mllp_port` is unset."""
    if settings.mllp_port is None:
        yield None
        return
    family = socket.AF_INET6 if ":" in settings.mllp_host else socket.AF_INET
    try:
        tls_context = _create_tls_context(settings)
        listener = socket.create_server((settings.mllp_host, settings.mllp_port), family=family)
    except OSError as error:
        raise InputError(f"The HL7 listener cannot start: {error.strerror or error}.") from None
    stop_event = threading.Event()
    server = _serve_connections(database, settings, listener, tls_context, stop_event)
    thread = threading.Thread(target=asyncio.run, args=(server,), daemon=True)
    port = listener.getsockname()[1]
    thread.start()
    try:
        yield port
    finally:
        stop_event.set()
        thread.join()


async def _serve_connections(
    database: Database,
    settings: Settings,
    listener: socket.socket,
    tls_context: ssl.SSLContext | None,
    stop_event: threading.Event,
) -> None:
    connections = asyncio.Semaphore(MAX_CONNECTIONS)

    async def handle_connection(reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        sender = writer.get_extra_info("peername")[0]
        try:
            is_allowed = any(ip_address(sender) in network for network in settings.mllp_senders)
            if not is_allowed or connections.locked():
                log.warning("HL7 connection refused", extra={"sender": sender})
                return
            async with connections:
                while True:
                    block = await reader.readblock()
                    writer.writeblock(
                        await asyncio.to_thread(receive_message, database, settings, block, sender)
                    )
                    await writer.drain()
        except asyncio.IncompleteReadError, OSError:
            pass
        except (ValueError, LookupError, InvalidBlockError, hl7.ParseException) as error:
            # An oversized or malformed block has no control id to acknowledge.
            log.warning(
                "HL7 block refused", extra={"sender": sender, "cause": type(error).__name__}
            )
        finally:
            writer.close()

    server = await start_hl7_server(
        handle_connection,
        sock=listener,
        ssl=tls_context,
        limit=settings.mllp_max_bytes,
        timeout=IDLE_TIMEOUT_SECONDS,
    )
    while not stop_event.is_set():
        await asyncio.sleep(0.2)
    server.close()
    server.abort_clients()


def _create_tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.mllp_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.mllp_client_ca)
    context.load_cert_chain(settings.mllp_certificate)
    if settings.mllp_client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
