"""`wardcast state`: load and forecast a US state's public CDC data."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command(name="state")
def forecast_state(
    name: Annotated[str, typer.Argument(metavar="STATE", help="Such as NC or 'North Carolina'.")],
    address: Annotated[
        str | None, typer.Option(help="A mirror to ask instead of data.cdc.gov.")
    ] = None,
) -> None:
    """Load a US state's public CDC data and forecast its weekly admissions."""
    import logging

    from app.cli._tables import print_forecast
    from app.core.errors import InputError
    from app.core.logging_config import configure_logging
    from app.services.ingestion.pull import pull_sources
    from app.services.ingestion.source_config import ensure_state_sources
    from app.settings import load_settings
    from app.sources.states import get_statewide_site, parse_state_code
    from app.store.db.connection import open_database
    from app.store.forecasts.forecasts import read_latest_forecasts
    from app.store.forecasts.runs import Kind
    from app.worker.runner import run_now

    code, settings = parse_state_code(name), load_settings()
    configure_logging(settings.log_format, logging.ERROR)
    database = open_database(settings)
    with database.write() as connection:
        sources = ensure_state_sources(connection, settings, code, address)
    typer.echo("Asking CDC…", err=True)
    for pull_result in pull_sources(database, settings, sources):
        typer.echo(
            f"{pull_result.name}: {pull_result.error or f'{pull_result.added:,} new values.'}",
            err=True,
        )
    run = run_now(database, settings, Kind.UPDATE)
    with database.read() as connection:
        stored_forecasts = read_latest_forecasts(
            connection, get_statewide_site(code), measure="admissions"
        )
    if run.error or not stored_forecasts:
        raise InputError(run.error or "There are no hospital figures to forecast.")
    for stored_forecast in stored_forecasts:
        print_forecast(stored_forecast.forecast, settings.get_today())
    typer.echo("`wardcast serve` shows these with inpatients and ICU, and keeps them up to date.")
