"""Time and memory of the processes that a benchmark starts, and tables of the results."""

import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class ResourceUsage:
    seconds: float = 0
    cpu_seconds: float = 0
    megabytes: float = 0


@contextmanager
def measure_resources() -> Iterator[ResourceUsage]:
    """Of all our descendants together. Postgres detaches itself, so is not among them."""
    usage, stop_event = ResourceUsage(), threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                resident = sum(process.memory_info().rss for process in _list_descendants())
                usage.megabytes = max(usage.megabytes, resident / 2**20)

    threading.Thread(target=sample_memory, daemon=True).start()
    cpu, started = _get_cpu_seconds(), time.perf_counter()
    try:
        yield usage
    finally:
        stop_event.set()
    usage.seconds, usage.cpu_seconds = time.perf_counter() - started, _get_cpu_seconds() - cpu


@contextmanager
def measure_cpu_time(list_processes: Callable[[], list[psutil.Process]]) -> Iterator[ResourceUsage]:
    """Of the listed processes only, to the microsecond. It needs Linux."""

    def read_clocks() -> Counter[int]:
        seconds: Counter[int] = Counter()
        for process in list_processes():
            with suppress(OSError):
                # The clock id that clock_getcpuclockid(3) returns, which Python does not expose.
                seconds[process.pid] = time.clock_gettime(~process.pid << 3 | 2)
        return seconds

    usage, clocks, started = ResourceUsage(), read_clocks(), time.perf_counter()
    yield usage
    usage.seconds, usage.cpu_seconds = (
        time.perf_counter() - started,
        (read_clocks() - clocks).total(),
    )


def _list_descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _get_cpu_seconds() -> float:
    cpu_times = psutil.Process().cpu_times()
    total = cpu_times.children_user + cpu_times.children_system
    for process in _list_descendants():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Table:
    """Filled a cell at a time, each echoed to standard error, and printed as Markdown."""

    def __init__(self, corner: str) -> None:
        self.corner = corner
        self.rows: dict[str, dict[str, str]] = defaultdict(dict)

    def add_cell(self, row: str, column: str, cell: str, detail: str = "") -> None:
        self.rows[row][column] = cell
        print(f"{column}: {row}: {cell}  {detail}", file=sys.stderr)

    def __str__(self) -> str:
        columns = list(dict.fromkeys(name for cells in self.rows.values() for name in cells))
        head = [self.corner, *columns]
        body = [
            [row, *(row_cells.get(name, "") for name in columns)]
            for row, row_cells in self.rows.items()
        ]
        lines = [f"| {' | '.join(cells)} |" for cells in (head, *body)]
        return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:], ""])


def format_duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{1000 * seconds:.1f} ms"
    if seconds < 1:
        return f"{1000 * seconds:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 20 else f"{seconds:,.0f} s"
