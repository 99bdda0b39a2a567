"""`wardcast pull` and `wardcast refit`: the nightly steps, now."""

import logging
import threading

import typer

commands = typer.Typer()


@commands.command()
def pull() -> None:
    """Pull every enabled source."""
    from app.core.logging_config import configure_logging
    from app.services.ingestion.pull import pull_enabled_sources
    from app.settings import load_settings
    from app.store.db.connection import open_database

    settings = load_settings()
    configure_logging(settings.log_format, logging.ERROR)
    results = pull_enabled_sources(open_database(settings), settings)
    for result in results:
        summary = f"{result.added:,} values added, {result.revised:,} revised."
        typer.echo(f"{result.name}: {result.error or summary}")
    if any(result.error for result in results):
        raise typer.Exit(1)


@commands.command()
def refit() -> None:
    """Refit every series and publish the forecasts."""
    from rich.console import Console
    from rich.progress import Progress

    from app.core.errors import InputError
    from app.core.logging_config import configure_logging
    from app.services.accounts.principal import COMMAND_LINE
    from app.services.forecasting.runs import request_refit
    from app.settings import load_settings
    from app.store.db.connection import open_database
    from app.store.forecasts.forecasts import read_run_failures
    from app.store.forecasts.runs import find_run
    from app.worker.runner import wait_for_run

    settings = load_settings()
    configure_logging(settings.log_format, logging.WARNING)
    database = open_database(settings)
    with database.write() as connection:
        run_id = request_refit(connection, COMMAND_LINE).id
    finished_event = threading.Event()

    def show_progress() -> None:
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Waiting for another run", total=None)
            while not finished_event.wait(0.3):
                with database.read() as connection:
                    if (run := find_run(connection, run_id)) and run.phase:
                        bar.update(task, description=run.phase, completed=run.done, total=run.total)

    progress_thread = threading.Thread(target=show_progress)
    progress_thread.start()
    try:
        run = wait_for_run(database, settings, run_id)
    finally:
        finished_event.set()
        progress_thread.join()
    if run.error:
        raise InputError(f"The refit failed, and the last forecasts stay up. {run.error}")
    if not run.total:
        typer.echo("There is nothing to forecast yet. Load counts with `wardcast import`.")
        return
    typer.echo(f"Forecast {run.issued:,} series.")
    with database.read() as connection:
        failures = read_run_failures(connection, run.id, limit=10)
    for key, model, _, reason in failures:
        typer.echo(f"  No {model} forecast for {', '.join(key)}: {reason}")
    if run.failures > len(failures):
        typer.echo(f"  And {run.failures - len(failures):,} more, listed on the admin page.")
