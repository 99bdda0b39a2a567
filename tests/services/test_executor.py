"""Real sandbox processes, and a real Dask cluster on this machine."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import psutil
import pytest

from app.forecasting.engine import ModelSet
from app.forecasting.models.flat import Flat
from app.runtime.sandbox import ResourceLimits, SandboxTerminatedError, call_sandboxed
from app.services.forecasting import executor
from app.services.forecasting.executor import open_executor
from app.services.forecasting.fit_task import FitTask, run_fit_task
from app.settings import Settings
from app.timeseries.archive import Archive
from tests.store.builders import make_observations
from tests.support.fake_models import BlockingModel, HangingModel


def make_tasks(count, **members):
    tasks = []
    for index in range(count):
        archive = Archive.from_rows(
            make_observations(np.random.default_rng(index).poisson(40, 30), f"Unit {index}")
        )
        inputs = archive.build_inputs(*archive.histories)
        tasks.append(FitTask(inputs, ModelSet({"flat": Flat(), **members}), date(2024, 4, 1), 14))
    return tasks


def get_quantiles(results):
    return {
        (item.key, item.model): item.quantiles.tobytes()
        for fit_result in results
        for item in fit_result.forecasts
    }


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import time; hoard = b'x' * 200 * 2**20; time.sleep(99)", "stopped at 100 MB"),
        ("import os; os._exit(9)", "crashed"),
    ],
)
def test_sandbox_is_terminated_on_memory_limit_or_crash(code, reason):
    with pytest.raises(SandboxTerminatedError, match=reason):
        call_sandboxed(ResourceLimits(60, 100), exec, code)


def test_hung_model_times_out_and_is_skipped_for_later_series(monkeypatch):
    monkeypatch.setattr(executor, "MAX_TERMINATIONS", 1)
    initial_children = set(psutil.Process().children())
    with open_executor(Settings(workers=1, fit_seconds=1.5)) as fit_tasks:
        first, second = fit_tasks(make_tasks(2, vecm=HangingModel()))

    assert [(item.model, item.reason) for item in first.failures] == [
        ("vecm", "It was stopped after 1.5 seconds.")
    ]
    assert [item.reason for item in second.failures] == [executor.SKIPPED_MESSAGE]
    assert get_quantiles([first, second]) == get_quantiles(map(run_fit_task, make_tasks(2)))
    assert set(psutil.Process().children()) <= initial_children


@pytest.fixture
def lock_file(tmp_path):
    path = tmp_path / "gate"
    path.touch()
    return path


def call_when_two_processes_block(lock_file, action):
    """When two processes block on `lock_file`, call `action` on one, then delete the file."""

    def poll_pid_files():
        deadline = time.monotonic() + 120
        while (
            len(pid_files := list(lock_file.parent.glob("*.pid"))) < 2
            and time.monotonic() < deadline
        ):
            time.sleep(0.05)
        action(psutil.Process(int(pid_files[0].stem)))
        lock_file.unlink()

    threading.Thread(target=poll_pid_files, daemon=True).start()


def test_parallel_results_are_unchanged_when_a_process_is_killed(lock_file):
    tasks = make_tasks(4, seasonal=BlockingModel(lock_file))
    call_when_two_processes_block(lock_file, psutil.Process.kill)
    with open_executor(Settings(workers=2)) as fit_tasks:
        results = list(fit_tasks(tasks))

    assert len(list(lock_file.parent.glob("*.pid"))) >= 2
    assert get_quantiles(results) == get_quantiles(map(run_fit_task, tasks))


def test_cluster_results_are_unchanged_when_a_worker_is_killed(lock_file, tmp_path):
    distributed = pytest.importorskip("distributed")
    tasks, killed = make_tasks(6, seasonal=BlockingModel(lock_file)), []

    def kill_parent_worker(sandbox):
        killed.append(sandbox)
        sandbox.parent().kill()

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        call_when_two_processes_block(lock_file, kill_parent_worker)
        with open_executor(Settings(dask_address=cluster.scheduler_address)) as fit_tasks:
            results = list(fit_tasks(tasks))

    assert len(results) == len(tasks)
    assert get_quantiles(results) == get_quantiles(map(run_fit_task, tasks))
    with suppress(psutil.NoSuchProcess):
        assert killed[0].status() == psutil.STATUS_ZOMBIE


def test_validation_cache_is_reused_and_results_are_unchanged():
    [task] = make_tasks(1, ar=Flat())
    first = run_fit_task(task)
    second = run_fit_task(replace(task, validation_cache=first.validation_cache))

    assert first.validation_cache
    assert second.validation_cache is None
    assert get_quantiles([second]) == get_quantiles([first])
