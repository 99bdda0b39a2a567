"""A real server in a thread, on a free port."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn

from app.store.auth import accounts, credentials
from app.store.sites.sites import ensure_sites


def create_listener():
    return socket.create_server(("127.0.0.1", 0))


@contextmanager
def run_test_server(app, listener=None, **config):
    listener = listener or create_listener()
    options = {"log_config": None, "proxy_headers": False, "timeout_graceful_shutdown": 2}
    server = uvicorn.Server(uvicorn.Config(app, ws="none", **options | config))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    port = listener.getsockname()[1]
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.005)
    try:
        yield f"{'https' if 'ssl_certfile' in config else 'http'}://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


def create_credential(database, purpose, role, sites=None):
    """A token, or a user's session cookie. Sites that do not exist yet are created."""
    with database.write() as connection:
        ensure_sites(connection, sites or [])
        kind, name = "token" if purpose == "token" else "user", role
        while (
            accounts.find_account_by_login(connection, accounts.normalize_login(name))
            and kind == "user"
        ):
            name += "+"
        account = accounts.create_account(connection, kind, name, role, sites)
        secret = credentials.issue_credential(connection, purpose, account.id)
        # Set `used_at` now, or the first request would update it in the background during the test.
        credentials.mark_credential_used(
            connection, credentials.find_credential(connection, secret, purpose)
        )
        return secret
