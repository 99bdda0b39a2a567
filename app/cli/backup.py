"""`wardcast backup` and `wardcast restore`."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, show_default=False)],
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite FILE.")] = False,
) -> None:
    """Write everything, the secret key included, to one archive. The server may keep running."""
    from app.services.accounts.principal import COMMAND_LINE
    from app.services.backup import create_backup_file
    from app.settings import load_settings
    from app.store.db.connection import Database

    settings = load_settings()
    row_count = create_backup_file(Database(settings), settings, COMMAND_LINE, file, replace)
    typer.echo(f"Backed up {row_count:,} rows to {file}. It holds the secret key: keep it safe.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, show_default=False)],
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete what the database holds now.")
    ] = False,
) -> None:
    """Load a backup into an empty SQLite or Postgres database. Stop the server first."""
    from app.services.accounts.principal import COMMAND_LINE
    from app.services.backup import restore_backup_file
    from app.settings import load_settings
    from app.store.db.connection import Database

    settings = load_settings()
    row_count = restore_backup_file(Database(settings), settings, COMMAND_LINE, file, replace)
    typer.echo(f"Restored {row_count:,} rows from {file}.")
