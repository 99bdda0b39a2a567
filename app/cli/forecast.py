"""`forecast` and `backtest`: the nightly models, run on files with no database."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from app.cli._durations import parse_horizon, parse_interval, require_whole_days
from app.core.series_key import DEFAULT_HORIZON_DAYS, MAX_HORIZON_HOURS

commands = typer.Typer()

Files = Annotated[
    list[Path],
    typer.Argument(
        exists=True, dir_okay=False, metavar="FILE...", help="Counts, signals or stays."
    ),
]
Measure = Annotated[str, typer.Option(help="What to forecast, such as census or admissions.")]
Horizon = Annotated[str, typer.Option(help="Days ahead, or hours such as 48h.")]
Models = Annotated[
    list[str] | None, typer.Option(help="A model's name; repeat for several. [default: ensemble]")
]
Options = Annotated[
    list[str] | None, typer.Option("--set", help="A model's setting, such as vecm.rank=2.")
]
Output = Annotated[Path | None, typer.Option(dir_okay=False, help="Write hubverse CSV here.")]
Site = Annotated[str | None, typer.Option(help="The site of files that name none.")]
Cohort = Annotated[str | None, typer.Option(help="The cohort of files that name none.")]
Mapping = Annotated[list[str] | None, typer.Option(help="How to read the columns, as for import.")]


def _make_date_option(help_text: str) -> typer.models.OptionInfo:
    return typer.Option(
        formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M"], metavar="YYYY-MM-DD[THH:MM]", help=help_text
    )


@commands.command()
def forecast(
    files: Files,
    measure: Measure,
    as_of: Annotated[
        datetime | None, _make_date_option("Use only what was known then. [default: today]")
    ] = None,
    horizon: Horizon = str(DEFAULT_HORIZON_DAYS),
    model: Models = None,
    options: Options = None,
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write an HTML chart here.")
    ] = None,
    site: Site = None,
    cohort: Cohort = None,
    mapping: Mapping = None,
) -> None:
    """Forecast from files, with no database."""
    duration = parse_horizon(horizon)
    if duration.is_hourly:
        from app.cli._hourly_runs import HourlyRun

        hourly_run = HourlyRun(
            files, measure, model, options, site, cohort, mapping, [output, plot]
        )
        hourly_run.run_forecast(as_of, duration.count, output, plot)
        return
    require_whole_days(as_of)
    from app.cli._file_runs import FileRun

    run = FileRun(files, measure, model, options, site, cohort, mapping, [output, plot])
    run.run_forecast(as_of.date() if as_of else None, duration.count, output, plot)


@commands.command()
def backtest(
    files: Files,
    measure: Measure,
    start: Annotated[
        datetime | None, _make_date_option("The first origin. [default: 26 weeks back]")
    ] = None,
    end: Annotated[
        datetime | None, _make_date_option("The last origin. [default: the last count]")
    ] = None,
    every: Annotated[str, typer.Option(help="Days between origins, or hours such as 6h.")] = "7",
    horizon: Annotated[
        str | None, typer.Option(help="Days ahead, or hours such as 48h. [default: 14, or 48h]")
    ] = None,
    model: Models = None,
    options: Options = None,
    output: Output = None,
    site: Site = None,
    cohort: Cohort = None,
    mapping: Mapping = None,
    attributes: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Facts by site, to regress errors on."),
    ] = None,
) -> None:
    """Forecast from past days, each with only what was known then, and print the scores."""
    interval = parse_interval(every)
    default_horizon = f"{MAX_HORIZON_HOURS}h" if interval.is_hourly else str(DEFAULT_HORIZON_DAYS)
    duration = parse_horizon(horizon or default_horizon)
    if duration.is_hourly or interval.is_hourly:
        if attributes or duration.hours > MAX_HORIZON_HOURS:
            raise typer.BadParameter(
                f"By the hour, --horizon is at most {MAX_HORIZON_HOURS}h, with no --attributes."
            )
        from app.cli._hourly_runs import HourlyRun

        hourly_run = HourlyRun(files, measure, model, options, site, cohort, mapping, [output])
        hourly_run.run_backtest(start, end, interval.hours, duration.hours, output)
        return
    require_whole_days(start, end)
    from app.cli._file_runs import FileRun

    run = FileRun(files, measure, model, options, site, cohort, mapping, [output])
    run.run_backtest(
        start.date() if start else None,
        end.date() if end else None,
        interval.count,
        duration.count,
        output,
        attributes,
    )
