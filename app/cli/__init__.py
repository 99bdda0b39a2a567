"""The `wardcast` command.

Each public module defines a Typer named `commands`. Commands import their dependencies lazily, so
that `--help` is fast.
"""

import os
import pkgutil
import sys
from importlib import import_module

import typer

from app.core.errors import OUT_OF_MEMORY_MESSAGE, InputError


def build_cli() -> typer.Typer:
    cli = typer.Typer(
        help="Will we run out of staffed beds, when, and by how many?",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            cli.add_typer(import_module(f"{__name__}.{module.name}").commands)
    return cli


def main() -> None:
    # The matrices are small and series run in parallel, so BLAS threads only add overhead.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        build_cli()(prog_name="wardcast")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit(f"Error: {OUT_OF_MEMORY_MESSAGE}")
    except Exception as error:
        # Imported lazily, so that commands without a database start faster.
        from sqlalchemy.exc import OperationalError

        from app.store.db.connection import get_error_cause

        if not isinstance(error, OperationalError):
            raise
        sys.exit(f"Error: The database failed: {get_error_cause(error)}")
