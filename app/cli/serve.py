"""`wardcast serve`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Migrate the database, then run the server and the scheduler."""
    from app.settings import load_settings
    from app.web import server

    server.run_server(load_settings(), host, port)
