"""Call functions in a child process that is killed when it exceeds a time or memory limit."""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple

import psutil

_POLL_INTERVAL_SECONDS = 0.1
_STARTUP_TIMEOUT_SECONDS = 120


class ResourceLimits(NamedTuple):
    seconds: float
    megabytes: int


class SandboxTerminatedError(Exception):
    """The child process died or was killed. The message completes "The model ..."."""


class Sandbox:
    def __init__(self) -> None:
        single_thread_env = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        # Not multiprocessing, which refuses to start children inside a Dask worker.
        self._process = psutil.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A new process group does not get SIGINT. In a new session, Linux would ignore
            # niceness.
            process_group=0,
            env=os.environ | single_thread_env | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._responses = _start_reader_thread(self._process.stdout, on_eof=lambda: None)

    def call_function[T](
        self, limits: ResourceLimits, function: Callable[..., T], *arguments: object
    ) -> T:
        with suppress(BrokenPipeError):
            _send_message(self._process.stdin, (function, arguments))
        # The first response signals that imports are done, so they do not count toward the timeout.
        self._wait_for_response(limits._replace(seconds=_STARTUP_TIMEOUT_SECONDS))
        result, traceback_text = self._wait_for_response(limits)
        if traceback_text:
            raise RuntimeError(traceback_text)
        return result

    def _wait_for_response(self, limits: ResourceLimits) -> Any:
        deadline = time.monotonic() + limits.seconds
        while time.monotonic() < deadline:
            with suppress(Empty):
                if (response := self._responses.get(timeout=_POLL_INTERVAL_SECONDS)) is None:
                    raise SandboxTerminatedError("crashed or was killed")
                return response
            with suppress(psutil.NoSuchProcess):
                if self._process.memory_info().rss > limits.megabytes * 2**20:
                    raise SandboxTerminatedError(f"was stopped at {limits.megabytes} MB of memory")
        raise SandboxTerminatedError(f"was stopped after {limits.seconds:g} seconds")

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()


# Sandboxes are reused, because starting one costs seconds of imports.
_idle_sandboxes: SimpleQueue[Sandbox] = SimpleQueue()


def call_sandboxed[T](limits: ResourceLimits, function: Callable[..., T], *arguments: object) -> T:
    try:
        sandbox = _idle_sandboxes.get_nowait()
    except Empty:
        sandbox = Sandbox()
    try:
        result = sandbox.call_function(limits, function, *arguments)
    except BaseException:
        sandbox.close()
        raise
    _idle_sandboxes.put(sandbox)
    return result


def close_sandboxes() -> None:
    with suppress(Empty):
        while True:
            _idle_sandboxes.get_nowait().close()


def _send_message(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _start_reader_thread(stream: IO[bytes], on_eof: Callable[[], None]) -> SimpleQueue[Any]:
    """Return a queue of the messages read from `stream`, followed by None at EOF."""
    messages: SimpleQueue[Any] = SimpleQueue()

    def read_messages() -> None:
        try:
            with stream, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(stream))
        finally:
            messages.put(None)
            on_eof()

    threading.Thread(target=read_messages, daemon=True).start()
    return messages


def _serve_calls() -> None:
    response_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Redirect stdout to stderr, so that library output cannot corrupt the responses.
    # When the parent dies, stdin closes and this process exits, even during a hung call.
    calls = _start_reader_thread(sys.stdin.buffer, on_eof=lambda: os._exit(0))
    for function, arguments in iter(calls.get, None):
        _send_message(response_stream, "started")
        try:
            _send_message(response_stream, (function(*arguments), None))
        except Exception:
            _send_message(response_stream, (None, traceback.format_exc()))


if __name__ == "__main__":
    _serve_calls()
