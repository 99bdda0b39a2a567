"""Times every command, route and page on Postgres, for a small and a large installation.

    python -m benchmarks.latency [40 1000] [--quick]

Each figure goes to standard error as it is measured, and Markdown tables follow at the end.
"""

import argparse
import io
import itertools
import re
import shutil
import socket
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import httpx
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from app.store.db.connection import Database
from app.store.forecasts.runs import Kind, list_unfinished_runs
from app.store.observations.series import list_series_awaiting_backtest
from app.store.sites.sites import read_unfitted_changes
from benchmarks import latency_data as data
from benchmarks.installation import Installation, create_installation, wait_until
from benchmarks.latency_polling import measure_poll_rate
from benchmarks.measuring import Table, format_duration, measure_resources
from tests.web.routes import Route, list_routes
from tests.web.seed_data import build_request_values, is_create_route, is_source_write_route

TARGETS = {
    "Nightly refit, without patient records": "3 minutes",
    "Latest forecast by API, p95": "20 ms",
    "The same during a refit": "100 ms",
    "Polling with ETags, 50 clients": "half of a bare route's rate, no errors",
    "Slowest page, p95": "100 ms",
    "Overview ready in Chromium, warm cache": "1 s",
    "`wardcast --help`": "300 ms",
    "`wardcast forecast` of one series": "3 s",
    "`wardcast demo`, to its first forecast": "30 s",
}
NIGHTLY, LATEST, DURING_REFIT, POLLING, PAGES, OVERVIEW, HELP, FORECAST, DEMO = TARGETS
SLOWEST_ROW_COUNT = 12
LIMIT_MESSAGE_PATTERN = "more than|too large|at most|less than"


class Timing(NamedTuple):
    p95: float
    first: float
    """The call that fills caches, which is left out of the others."""
    cpu: float
    """The web server's, for each call."""
    statuses: set[int]

    def __str__(self) -> str:
        return (
            f"CPU {format_duration(self.cpu)}, first "
            f"{format_duration(self.first)}, {sorted(self.statuses)}"
        )


class Report:
    def __init__(self) -> None:
        self.targets, self.commands = Table("Entry point"), Table("Command")
        self.rejections, self.routes = Table("Refused, with 500 MB to spare"), Table("Route, p95")
        self.route_seconds: dict[str, float] = {}
        for entry_point, target in TARGETS.items():
            self.targets.rows[entry_point]["Target"] = target

    def __str__(self) -> str:
        slowest = Table(f"The slowest of {len(self.route_seconds)} requests, p95")
        for row in sorted(self.route_seconds, key=self.route_seconds.get)[::-1][:SLOWEST_ROW_COUNT]:
            slowest.rows[row] = self.routes.rows[row]
        return "\n".join(map(str, (self.targets, self.commands, slowest, self.rejections)))


class LatencyBenchmark:
    def __init__(self, instance: Installation, series: int, report: Report) -> None:
        self.instance, self.report, self.column = instance, report, f"{series:,} series"
        self.hospitals, self.today = (
            series // data.SERIES_IN_HOSPITAL,
            instance.settings.get_today(),
        )
        self.database = Database(instance.settings)

    def time_everything(self, quick: bool) -> None:
        self.time_file_commands()
        if not quick:
            self.time_demo()
        files = data.write_count_files(self.instance.directory, self.hospitals, self.today)
        self.time_command("`import` of three years", "import", *files)
        token = self.time_command("`token create`", "token", "create", "latency", "--role", "admin")
        self.time_command("`user create`", "user", "create", "latency", "--role", "viewer")
        self.time_command("`pull`, with no source", "pull")
        data.seed_installation(self.database, self.instance.settings)
        self.time_command("`refit`", "refit")
        with self.database.write() as connection:
            data.backfill_runs(connection, run_id=1)
            data.mark_all_series_stale(connection)
        with self.instance.run_server(token.strip()) as (self.client, self.server):
            self.time_server()
            archive = self.instance.directory / "backup.zip"
            if not quick:
                self.time_command("`backup`, while the server runs", "backup", archive)
        if not quick:
            self.time_command("`restore`", "restore", archive, "--replace")
        self.database.close()

    def time_command(self, label: str, *arguments: object) -> str:
        with measure_resources() as cost:
            output = self.instance.run_command(*arguments)
        table = self.report.targets if label in TARGETS else self.report.commands
        table.add_cell(label, self.column, format_duration(cost.seconds), str(cost))
        return output

    def time_file_commands(self) -> None:
        counts = data.simulate_counts(1, self.today).head(data.DAYS).drop(columns="site")
        series_file, unit = (
            self.instance.directory / "one.csv",
            self.instance.directory / "unit.csv",
        )
        counts[["date", "census"]].to_csv(series_file, index=False)
        counts.to_csv(unit, index=False)
        self.time_command(HELP, "--help")
        self.time_command(FORECAST, "forecast", series_file, "--measure", "census")
        self.time_command(
            "`backtest` of one series", "backtest", series_file, "--measure", "census"
        )
        output = ("--output", self.instance.directory / "signals.html")
        self.time_command("`signals` of one unit", "signals", unit, "--measure", "census", *output)

    def time_demo(self) -> None:
        arguments = (
            "demo",
            "--no-browser",
            "--port",
            0,
            "--folder",
            self.instance.directory / "demo",
        )
        with measure_resources() as cost:
            demo = self.instance.start_command(*arguments)
            link = next(line for line in demo.stdout if "one-time link" in line).split()[-1]
            with httpx.Client(follow_redirects=True, timeout=120) as demo_client:
                overview = demo_client.get(link).raise_for_status()
                forecasts = demo_client.get(overview.url.join("/api/v1/forecasts?limit=1")).json()
        demo.terminate()
        demo.wait()
        if not forecasts["total"]:
            raise RuntimeError("The demo opened with no forecast.")
        self.record_target(DEMO, format_duration(cost.seconds), cost)

    def time_server(self) -> None:
        night = data.wait_for_run(self.database, Kind.NIGHTLY)
        self.record_target(
            NIGHTLY, format_duration((night.finished_at - night.started_at).total_seconds())
        )
        routes = [route for route in list_routes() if not is_source_write_route(route)]
        for route in routes:
            if (
                route.method in ("POST", "PUT")
                and is_create_route(route)
                and "refits" not in route.path
            ):
                route.send_request(self.client, **self.build_request_values(self.hospitals - 1))
        self.wait_until_idle()
        self.time_reads([route for route in routes if route.method == "GET"])

        paths = [
            f"/api/v1/forecasts?{httpx.QueryParams(site=site, measure=measure)}"
            for number in range(self.hospitals)
            for site in self.build_request_values(number)["sites"]
            for measure in data.MEASURE_SCALES
        ]
        path_cycle = itertools.cycle(paths)
        timing = self.time_requests(lambda: self.client.get(next(path_cycle)), 300, 5)
        self.record_target(LATEST, format_duration(timing.p95), timing)
        self.time_polling(paths)
        self.time_overview()

        refit = self.client.post("/api/v1/refits").headers["location"]
        wait_until(lambda: self.client.get(refit).json()["phase"], 60, 0.05)
        timing = self.time_requests(
            lambda: self.client.get(next(path_cycle)),
            10_000,
            30,
            is_finished=lambda: self.client.get(refit).json()["finished_at"],
        )
        self.record_target(DURING_REFIT, format_duration(timing.p95), timing)
        self.wait_until_idle()
        self.time_rejections()
        for route in routes:
            if route.method != "GET":
                # The id 1 is the benchmark's own token.
                self.time_route(route, "", 4, id=2, **self.build_request_values(self.hospitals - 1))

    def record_target(self, entry_point: str, result: str, detail: object = "") -> None:
        self.report.targets.add_cell(entry_point, self.column, result, str(detail))

    def build_request_values(self, number: int) -> dict[str, object]:
        units = [f"{data.format_hospital_path(number)} / Unit {unit}" for unit in (1, 2)]
        # The first import is the history, which must not be undone.
        overrides = {"site": units[0], "sites": units, "import_id": 2}
        return build_request_values(data.format_hospital_path(number), self.today) | overrides

    def wait_until_idle(self) -> None:
        def is_idle() -> bool:
            with self.database.read() as connection:
                work = (list_unfinished_runs, read_unfitted_changes, list_series_awaiting_backtest)
                return not any(find(connection) for find in work)

        wait_until(is_idle, 600, 0.25)
        self.client.get("/")

    def time_requests(
        self,
        call: Callable[[], httpx.Response],
        max_calls: int,
        seconds: float,
        is_finished: Callable[[], object] = bool,
    ) -> Timing:
        times, statuses, cpu = [], set(), 0.0
        while len(times) < 4 or (
            len(times) <= max_calls and sum(times[1:]) < seconds and not is_finished()
        ):
            if len(times) == 1:
                cpu = sum(self.server.cpu_times()[:2])
            started = time.perf_counter()
            statuses.add(call().status_code)
            times.append(time.perf_counter() - started)
        if max(statuses) >= 500:
            raise RuntimeError(f"The server failed on {call}.")
        cpu_per_call = (sum(self.server.cpu_times()[:2]) - cpu) / (len(times) - 1)
        return Timing(float(np.percentile(times[1:], 95)), times[0], cpu_per_call, statuses)

    def time_route(self, route: Route, variant: str, max_calls: int, **values: object) -> Timing:
        timing = self.time_requests(
            partial(route.send_request, self.client, **values), max_calls, 1
        )
        row = f"`{route}`{variant}"
        self.report.routes.add_cell(row, self.column, format_duration(timing.p95), str(timing))
        self.report.route_seconds[row] = timing.p95
        return timing

    def time_reads(self, routes: list[Route]) -> None:
        pages, request_values = {}, self.build_request_values(0) | {"signal": "admissions"}
        self.client.get(
            "/api/v1/timeline", params={"site": request_values["site"], "measure": "census"}
        ).raise_for_status()
        for route in routes:
            needs_fitted_model = "{model}" in route.path or route.path == "/lab/models"
            variants = {
                "": request_values | {"model": "vecm" if needs_fitted_model else "ensemble"}
            }
            if "site" in route.get_field_names() and route.send_request(self.client).is_success:
                variants[", no site given"] = {}
            if "format" in route.get_field_names():
                variants[", as CSV"] = variants[""] | {"format": "csv"}
            for variant, values in variants.items():
                timing = self.time_route(route, variant, 20, **values)
                if not route.path.startswith(("/api/", "/metrics")) and "format" not in values:
                    pages[timing.p95] = route.path
        self.record_target(PAGES, f"{format_duration(max(pages))} (`{pages[max(pages)]}`)")

    def time_polling(self, paths: list[str]) -> None:
        token = self.client.headers["authorization"].split()[1]
        poll_rate, errors = measure_poll_rate(self.client.base_url.port, paths, token)
        with _run_baseline_server() as port:
            baseline_rate, _ = measure_poll_rate(port, ["/"], token)
        self.record_target(
            POLLING, f"{poll_rate / baseline_rate:.2f} ({poll_rate:,.0f} a second), {errors} errors"
        )

    def time_overview(self) -> None:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            headers = {"Authorization": self.client.headers["authorization"]}
            page, times = browser.new_page(extra_http_headers=headers), []
            for _ in range(6):
                started = time.perf_counter()
                page.goto(str(self.client.base_url))
                page.locator("figure.chart:not([data-drawn])").first.wait_for(state="detached")
                page.evaluate("new Promise(requestAnimationFrame)")
                times.append(time.perf_counter() - started)
        self.record_target(OVERVIEW, format_duration(float(np.median(times[1:]))))

    def time_rejections(self) -> None:
        """Input past each limit, sent to a server that may take little new memory."""
        client, server = self.client, self.server

        def build_upload(name: str, content: bytes) -> Callable[[], httpx.Response]:
            return partial(
                client.post, "/api/v1/imports", files={"file": (name, io.BytesIO(content))}
            )

        row = {"date": "2024-01-01", "site": "A", "measure": "census", "value": 1}
        workbook = _build_compressed_archive("xl/worksheets/sheet1.xml")
        oversized_requests = {
            "An upload of 250 MB": build_upload("a.csv", bytes(250 * 2**20)),
            "A workbook that expands to 500 MB": build_upload("a.xlsx", workbook),
            "A zipped CSV that expands to 500 MB": build_upload(
                "a.zip", _build_compressed_archive("a.csv")
            ),
            "A push of 60,000 rows": partial(
                client.post, "/api/v1/observations", json=[row] * 60_000
            ),
            "A range of 8,000 years": partial(client.get, "/api/v1/observations?end=9999-01-01"),
        }
        unlimited = server.rlimit(psutil.RLIMIT_DATA)
        server.rlimit(psutil.RLIMIT_DATA, (server.memory_info().data + 500 * 2**20, unlimited[1]))
        for label, call in oversized_requests.items():
            timing = self.time_requests(call, 3, 1)
            if not re.search(LIMIT_MESSAGE_PATTERN, reason := call().text):
                raise RuntimeError(f"{label} was not refused for its size: {reason}")
            self.report.rejections.add_cell(
                label, self.column, format_duration(timing.p95), str(timing)
            )
        server.rlimit(psutil.RLIMIT_DATA, unlimited)


def _build_compressed_archive(name: str) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(name, "w") as member:
            member.write(b"date,census\n")
            for _ in range(500):
                member.write(b"2024-01-01,1234\n" * 2**16)
        if name.startswith("xl/"):
            archive.writestr("[Content_Types].xml", "<Types/>")
    return packed.getvalue()


@contextmanager
def _run_baseline_server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [
        "uvicorn",
        "benchmarks.latency_polling:baseline_app",
        f"--port={port}",
        "--log-level=error",
    ]
    with psutil.Popen([sys.executable, "-m", *arguments]) as process:
        try:
            wait_until(lambda: process.net_connections("tcp"), 60, 0.1)
            yield port
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[40, 1000], help="in series")
    parser.add_argument("--quick", action="store_true", help="leave out demo, backup and restore")
    options, report = parser.parse_args(), Report()
    variables = {"backtest_weeks": "0", "requests_per_minute": "1000000", "source_hosts": ","}
    try:
        for size in options.sizes:
            with create_installation(**variables) as instance:
                LatencyBenchmark(instance, size, report).time_everything(options.quick)
    finally:
        print(report)


if __name__ == "__main__":
    main()
