"""Reads the files for `signals`, prints each signal's evaluation and writes the report."""

from collections.abc import Sequence
from pathlib import Path

import typer

from app.charts import lab as figures
from app.charts.html_export import write_page
from app.core.errors import InputError, ModelFitError
from app.core.series_key import SeriesKey
from app.forecasting.engine import build_current_snapshot
from app.forecasting.inspection.models import INSPECTABLE_MODELS, inspect_model
from app.forecasting.inspection.section import Section
from app.forecasting.models.option_parsing import parse_settings
from app.forecasting.models.registry import build_model
from app.forecasting.preprocessing.cleaning import clean_snapshot
from app.settings import load_settings
from app.signals.analysis import SignalAnalysis
from app.sources.files import ColumnMapping, read_observations
from app.sources.files.sites import DEFAULT_SITE
from app.timeseries.archive import Archive


def write_report(
    files: Sequence[Path],
    measure: str,
    site: str | None,
    cohort: str | None,
    options: Sequence[str],
    mapping: list[str],
    output: Path,
) -> None:
    if output.suffix.lower() not in (".html", ".htm") or not output.parent.is_dir():
        raise InputError(f"{output} must be an .html file in a folder that exists.")
    settings, columns = parse_settings(options), ColumnMapping.from_options(mapping)
    rows = read_observations(files, None, cohort, columns)
    if site and (rows["site"] == DEFAULT_SITE).all():
        rows = rows.assign(site=site)
    archive = Archive.from_rows(rows)
    key = _select_series(archive, measure, site, cohort)
    snapshot = build_current_snapshot(archive.build_inputs(key), load_settings().get_today())
    if snapshot is None:
        raise InputError(f"No count of {measure} is known yet.")

    analysis = SignalAnalysis(snapshot)
    survey = analysis.build_survey()
    for finding in survey.findings:
        typer.echo(f"{finding.signal}: {finding.verdict.kind}. {finding.verdict.reading}")
    inspections: dict[str, list[Section] | str] = {}
    for name in INSPECTABLE_MODELS:
        try:
            model = build_model(name, settings.get(name))
            inspections[name] = inspect_model(model, clean_snapshot(snapshot)[0])
        except ModelFitError as error:
            inspections[name] = str(error)
    write_page(
        output,
        "lab/report.html",
        study=analysis,
        figures=figures,
        survey=survey,
        profiles={name: analysis.build_profile(name) for name in survey.matrix.names[1:]},
        inspections=inspections,
    )
    typer.echo(f"The report is in {output}.")


def _select_series(
    archive: Archive, measure: str, site: str | None, cohort: str | None
) -> SeriesKey:
    keys = sorted(key for key in archive.histories if key.measure == measure)
    if not keys:
        measures = ", ".join(sorted({key.measure for key in archive.histories})) or "none"
        raise InputError(f"There is no measure {measure!r} in the input. It has: {measures}.")
    matching_keys = [
        key for key in keys if site in (None, key.site) and cohort in (None, key.cohort)
    ]
    if len(matching_keys) != 1:
        choices = "; ".join(f"{key.site} ({key.cohort})" for key in keys[:20])
        raise InputError(f"Choose one series with --site and --cohort. There are: {choices}.")
    return matching_keys[0]
