"""Runs the whole service: the web server in this process and the jobs in another."""

import gc
import os
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack

import uvicorn

from app.core.errors import InputError
from app.core.logging_config import configure_logging
from app.settings import Settings
from app.store.db.connection import open_database
from app.worker.supervisor import run_background_worker

_WILDCARD_HOSTS = ("0.0.0.0", "::")


def run_server(settings: Settings, host: str, port: int, open_browser: bool = False) -> None:
    """Migrate, then serve until interrupted. Port 0 takes any free port."""
    configure_logging(settings.log_format)
    listener = _create_listener(host, port)
    database = open_database(settings)
    # uvicorn raises the signal again once it has stopped; exiting lets the worker be stopped too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with listener, run_background_worker(settings), ExitStack() as stack:
        # Imported here so that the worker starts up meanwhile.
        from app.services.accounts.one_time_links import create_startup_link
        from app.services.ingestion.mllp import run_mllp_listener
        from app.services.intraday.today import warm_today_cache
        from app.services.planning.assessment import warm_cache
        from app.web.application import create_app

        config = uvicorn.Config(
            create_app(settings, database),
            log_config=None,
            # URLs contain one-time links and authorization codes.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        base_url = _format_base_url(host, listener.getsockname()[1])
        link = create_startup_link(settings, database, base_url)
        sys.stdout.write(f"Wardcast is at {base_url}\n")
        if mllp_port := stack.enter_context(run_mllp_listener(database, settings)):
            sys.stdout.write(f"Listening for HL7 on port {mllp_port}\n")
        if link:
            sys.stdout.write(f"Start with this one-time link: {link}\n")
        sys.stdout.flush()
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(link or base_url,), daemon=True).start()
        for warm in (warm_cache, warm_today_cache):
            threading.Thread(target=warm, args=(database, settings), daemon=True).start()
        # Each full collection would otherwise walk all the libraries, and stall a request for it.
        gc.freeze()
        uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}.") from None


def _format_base_url(host: str, port: int) -> str:
    name = "localhost" if host in _WILDCARD_HOSTS else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}"
