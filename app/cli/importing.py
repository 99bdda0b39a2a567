"""`wardcast import`."""

from pathlib import Path
from typing import Annotated

import typer

from app.core.series_key import FORECAST_MEASURES

commands = typer.Typer()
MAX_LISTED_SERIES = 12
MAX_LISTED_CHANGES = 30


@commands.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, show_default=False)],
    site: Annotated[
        str | None, typer.Option(help="The site of a file that names none, else its sites' parent.")
    ] = None,
    cohort: Annotated[str | None, typer.Option(help="Which patients, such as covid.")] = None,
    mapping: Annotated[
        list[str] | None,
        typer.Option(help="How to read the columns: key=value, a ready name or a JSON file."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, but store nothing.")] = False,
) -> None:
    """Load counts, signals, capacity or stays. If any file is refused, none is loaded."""
    from app.services.accounts.principal import COMMAND_LINE
    from app.services.ingestion.importer import import_as_principal
    from app.settings import load_settings
    from app.sources.files import ColumnMapping, read_files
    from app.store.db.connection import open_database

    settings = load_settings()
    column_mapping = ColumnMapping.from_options(mapping or []).merge_fields(
        site=site, cohort=cohort
    )
    parsed_files = [
        parsed_file
        for _, parsed_file in read_files([(path, path.name) for path in files], column_mapping)
    ]
    label = ", ".join(path.name for path in files)
    result = import_as_principal(
        open_database(settings),
        COMMAND_LINE,
        settings,
        parsed_files,
        channel="command",
        label=label,
        dry_run=dry_run,
    )
    typer.echo(result.format_summary())
    for key in result.series[:MAX_LISTED_SERIES]:
        typer.echo(f"  {', '.join(key)}")
    if len(result.series) > MAX_LISTED_SERIES:
        typer.echo(f"  and {len(result.series) - MAX_LISTED_SERIES:,} more series")
    for note in result.notes:
        typer.echo(note)
    if result.series and not any(key.measure in FORECAST_MEASURES for key in result.series):
        typer.echo(
            "These are signals, which are not forecast. If a column counts patients, say so with "
            '--mapping "columns.HEADER=census".'
        )
    for (topic, path, item, first_day, last_day), old, new, _ in result.differences[
        :MAX_LISTED_CHANGES
    ]:
        period = f", {first_day} to {last_day or 'further notice'}" if first_day else ""
        values = (
            "none" if value is None else f"{value:g}" if isinstance(value, float) else value
            for value in (old, new)
        )
        typer.echo(f"{topic}: {f'{path} {item}'.strip()}{period}: {' -> '.join(map(str, values))}")
    if dry_run:
        typer.echo("This was a dry run: nothing was stored.")
