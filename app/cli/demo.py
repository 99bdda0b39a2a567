"""`wardcast demo`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command(name="demo")
def run_demo(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    folder: Annotated[
        Path, typer.Option(file_okay=False, help="Where the demo keeps its data.")
    ] = Path("wardcast-demo"),
    browser: Annotated[bool, typer.Option(help="Open the sign-in link in a browser.")] = True,
) -> None:
    """Serve a simulated health system from its own data folder."""
    from datetime import datetime
    from threading import Thread

    from app.demo.hourly import load_hourly_data
    from app.demo.loading import (
        load_demo_settings,
        load_health_system,
        load_new_data,
        run_load_loop,
    )
    from app.store.db.connection import open_database
    from app.store.forecasts.runs import Kind
    from app.web.server import run_server
    from app.worker.runner import run_now

    settings = load_demo_settings(folder)
    now = datetime.now(settings.zone)
    system = load_health_system(settings, now.date())
    database = open_database(settings)
    typer.echo(f"Simulating three hospitals in {folder}. None of their data is real.")
    has_new_days = load_new_data(database, settings, system, now)
    load_hourly_data(database, settings, system, now)
    if has_new_days:
        # The quick models take less time than starting processes for them would.
        run_now(database, settings.model_copy(update={"workers": 0}), Kind.PREVIEW)
    Thread(target=run_load_loop, args=(database, settings, system), daemon=True).start()
    run_server(settings, "127.0.0.1", port, open_browser=browser)
