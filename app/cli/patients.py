"""`wardcast evaluate`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.core.errors import InputError
from app.settings.weights import read_weights_directory

if TYPE_CHECKING:
    from app.forecasting.models.patient_forest.report import Report
    from app.patients.panel_builder import PanelCache

commands = typer.Typer()


@commands.command(name="evaluate")
def evaluate_patient_forest(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            exists=True,
            dir_okay=False,
            metavar="[FILE]...",
            help="Stays and patient records. [default: those stored]",
        ),
    ] = None,
    site: Annotated[str | None, typer.Option(help="The hospital, if there are several.")] = None,
    cohort: Annotated[str | None, typer.Option(help="The cohort, if not all patients.")] = None,
    first_wave: Annotated[
        bool, typer.Option("--first-wave", help="Train once, not monthly.")
    ] = False,
    split: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The first day to test."),
    ] = None,
    mapping: Annotated[
        list[str] | None, typer.Option(help="How to read the columns, as for import.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Test the patient forest on a hospital's past, against the paper's three baselines."""
    from rich.console import Console
    from rich.progress import track

    from app.forecasting.models.patient_forest import evaluation

    panels = (
        _load_panels_from_files(files, site, mapping or [])
        if files
        else _load_panels_from_database(site)
    )
    cohorts = panels.list_cohorts()
    if len({hospital for hospital, _ in cohorts}) > 1:
        cohorts = [
            site_cohort
            for site_cohort in cohorts
            if site_cohort[0].rpartition(" / ")[2] == site or site_cohort[0] == site
        ]
    if not cohorts:
        raise InputError("Give stays of one hospital, or name one that has stays with --site.")
    panel = panels.get_panel(cohorts[0][0], (cohort or cohorts[0][1]).lower())
    console = Console(stderr=True)
    report = evaluation.evaluate_panel(
        panel,
        "first-wave" if first_wave else "monthly",
        split.date() if split else None,
        lambda periods: track(periods, "Evaluating", console=console, transient=True),
        weights_directory=read_weights_directory(),
    )
    if as_json:
        typer.echo(report.model_dump_json(indent=1))
    else:
        _print_report(report)


def _load_panels_from_files(files: list[Path], site: str | None, options: list[str]) -> PanelCache:
    from app.patients.census_clock import CensusClock
    from app.patients.panel_builder import PanelCache
    from app.patients.records import Records
    from app.settings import load_settings
    from app.sources.files import ColumnMapping, read_files

    settings, mapping = load_settings(), ColumnMapping.from_options(options).merge_fields(site=site)
    parsed_files = read_files([(file, file.name) for file in files], mapping)
    records = Records.concat_parts(
        parsed_file.records for _, parsed_file in parsed_files if parsed_file.records
    )
    return PanelCache(
        records, lambda _: CensusClock(settings.timezone), datetime.now(settings.zone)
    )


def _load_panels_from_database(path: str | None) -> PanelCache:
    from app.services.ingestion.patient_records import load_panels
    from app.settings import load_settings
    from app.store.db.connection import open_database
    from app.store.patients.records import get_stay_cohorts
    from app.store.sites.sites import find_site

    settings = load_settings()
    with open_database(settings).read() as connection:
        hospitals = list(get_stay_cohorts(connection))
        path = path or (hospitals[0] if len(hospitals) == 1 else None)
        site = find_site(connection, path) if path else None
        if site is None or site.path not in hospitals:
            stored = "; ".join(hospitals) or "none"
            raise InputError(f"Give files, or a hospital with --site. Those with stays: {stored}.")
        return load_panels(connection, settings, site)


def _print_report(report: Report) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from app.forecasting.models.patient_forest.report import FOCUS_HORIZONS

    typer.echo(
        f"Forecasts from {report.first_day} to {report.last_day}: {report.patients:,} patients, "
        f"{report.snapshots:,} snapshots. Brackets hold 95% intervals."
    )
    for outcome in report.outcomes:
        typer.echo(f"\n{outcome.name}. {outcome.verdict}")
        columns = outcome.format_table((1, *FOCUS_HORIZONS))
        table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in zip(*columns.values(), strict=True):
            table.add_row(*row)
        Console(width=120).print(table)
        for ranking in outcome.rankings:
            typer.echo(ranking.verdict)
        top_features = [
            f"{name} {importance:.0%}" for name, importance in list(outcome.importance.items())[:5]
        ]
        typer.echo(f"The forest relies most on: {', '.join(top_features)}.")
