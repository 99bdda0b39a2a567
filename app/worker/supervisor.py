"""Run the scheduler in a supervised child process of the web server."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.core.logging_config import configure_logging
from app.settings import Settings

log = logging.getLogger(__name__)
_RESTART_DELAY_SECONDS = 2


@contextmanager
def run_background_worker(settings: Settings) -> Iterator[None]:
    """Run a worker process, and restart it whenever it exits."""
    stop_event = threading.Event()

    def supervise_worker() -> None:
        while not stop_event.is_set():
            process = multiprocessing.get_context("spawn").Process(
                target=_run_worker, args=(settings,)
            )
            process.start()
            while process.is_alive() and not stop_event.wait(0.2):
                pass
            if not stop_event.is_set():
                log.error("worker died", extra={"exit_code": process.exitcode})
            # Every job is crash-safe, so no graceful shutdown is needed.
            process.kill()
            process.join()
            stop_event.wait(_RESTART_DELAY_SECONDS)

    supervisor = threading.Thread(target=supervise_worker)
    supervisor.start()
    try:
        yield
    finally:
        stop_event.set()
        supervisor.join()


def _run_worker(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Started before the slow imports, so that an orphaned worker never takes a job.
    watchdog = threading.Thread(target=_exit_with_parent, daemon=True)
    watchdog.start()
    configure_logging(settings.log_format)
    if hasattr(os, "nice"):
        os.nice(10)  # Web requests have CPU priority.

    from app.worker.scheduler import build_scheduler

    build_scheduler(settings).start()
    watchdog.join()


def _exit_with_parent() -> None:
    if parent_process := multiprocessing.parent_process():
        parent_process.join()
    os._exit(0)
