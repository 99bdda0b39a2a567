"""Fit series in parallel, on local cores or a Dask cluster. Workers store nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from joblib import Parallel, cpu_count, delayed, parallel_config

from app.core.errors import InputError
from app.runtime.sandbox import ResourceLimits, close_sandboxes
from app.services.forecasting.fit_task import FitResult, FitTask, fit_sandboxed, run_fit_task
from app.settings import Settings

# Each termination can cost the full timeout, so a model is skipped after this many in one run.
MAX_TERMINATIONS = 3
SKIPPED_MESSAGE = f"It was left out of this run after being stopped on {MAX_TERMINATIONS} series."
_CLUSTER_TIMEOUT_SECONDS = 30

type FitExecutor = Callable[[Iterable[FitTask]], Iterator[FitResult]]


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, with one process per core and no time or memory limits."""
    return Parallel(n_jobs=-1, return_as="generator")(delayed(function)(item) for item in items)


@contextmanager
def open_executor(settings: Settings) -> Iterator[FitExecutor]:
    """Yield a function that fits tasks and yields their results in completion order."""
    if settings.workers == 0 and not settings.dask_address:
        yield partial(map, run_fit_task)
        return
    limits = ResourceLimits(settings.fit_seconds, settings.fit_megabytes)
    termination_counts: Counter[str] = Counter()

    def skip_failing_models(task: FitTask) -> FitTask:
        names = [
            name for name, count in list(termination_counts.items()) if count >= MAX_TERMINATIONS
        ]
        return replace(task, skipped_models=dict.fromkeys(names, SKIPPED_MESSAGE))

    def fit_tasks(tasks: Iterable[FitTask]) -> Iterator[FitResult]:
        parallel = Parallel(batch_size=1, return_as="generator_unordered")
        for fit_result in parallel(
            delayed(fit_sandboxed)(limits, skip_failing_models(task)) for task in tasks
        ):
            termination_counts.update(fit_result.terminated_models)
            yield fit_result

    with ExitStack() as stack:
        if settings.dask_address:
            stack.enter_context(_connect_cluster(settings.dask_address))
        else:
            stack.callback(close_sandboxes)
            # Each thread only blocks on one sandbox process.
            stack.enter_context(
                parallel_config("threading", n_jobs=settings.workers or cpu_count())
            )
        yield fit_tasks


@contextmanager
def _connect_cluster(scheduler_address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("WARDCAST_DASK_ADDRESS needs the `cluster` extra installed.") from None
    try:
        client = Client(scheduler_address, timeout=_CLUSTER_TIMEOUT_SECONDS)
    except OSError:
        raise InputError("The Dask scheduler in WARDCAST_DASK_ADDRESS does not answer.") from None
    with client, parallel_config("dask", wait_for_workers_timeout=_CLUSTER_TIMEOUT_SECONDS):
        yield
