"""`backtest --attributes`: each model's error by site, regressed on facts about the sites."""

from pathlib import Path

import numpy as np
import pandas as pd
import typer

from app.core.errors import InputError
from app.forecasting.evaluation.error_regression import regress_errors
from app.forecasting.evaluation.scores import summarize_scores
from app.sources.files import ColumnMapping
from app.sources.files.number_parser import infer_decimal_separator, is_numeric, read_numbers
from app.sources.files.reader import MessageFile, open_file


def read_attributes(path: Path) -> pd.DataFrame:
    """The numeric columns of a table with a row for each site."""
    tables = open_file(path, path.name, ColumnMapping())
    if isinstance(tables, MessageFile) or not tables:
        raise InputError(f"{path.name} is not a table.")
    table = tables[0]
    header = table.find_header("site")
    if header is None:
        raise table.build_missing_error("column “site”")
    columns = [table[name] for name in table.headers if name != header and is_numeric(table[name])]
    if not columns:
        raise table.build_missing_error("column of numbers")
    sites = pd.Index(table[header].get_cells())
    if sites.has_duplicates:
        raise table[header].build_error(sites[sites.duplicated()][0], "has more than one row")
    decimal_separator = infer_decimal_separator(
        [(column, np.zeros(len(table), bool)) for column in columns], None
    )
    return pd.DataFrame(
        {column.header: read_numbers(column, decimal_separator) for column in columns}, sites
    )


def print_site_errors(cases: pd.DataFrame, attributes: pd.DataFrame) -> None:
    for model, model_cases in cases.groupby("model", sort=False):
        regression = regress_errors(summarize_scores(model_cases, ["site"])["rmse"], attributes)
        typer.echo(
            f"\n{model}: RMSE across {regression.site_count} sites, "
            f"for one standard deviation more of each "
            f"attribute. Adjusted R² {regression.adjusted_r_squared:.2f}, "
            f"p {regression.p_value:.3f}."
        )
        typer.echo(regression.effects.to_string(float_format="{:,.3f}".format))
