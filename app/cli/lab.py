"""`signals`: the signal lab's report, from files and with no database."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.forecast import Cohort, Files, Mapping, Measure, Options

commands = typer.Typer()


@commands.command(name="signals")
def report_signals(
    files: Files,
    measure: Measure,
    output: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path(
        "signals.html"
    ),
    site: Annotated[
        str | None, typer.Option(help="Which site, or its name if the files give none.")
    ] = None,
    cohort: Cohort = None,
    options: Options = None,
    mapping: Mapping = None,
) -> None:
    """Find which signals lead a count, and write a report with the models' inner workings."""
    from app.cli._signal_report import write_report

    write_report(files, measure.lower(), site, cohort, options or [], mapping or [], output)
