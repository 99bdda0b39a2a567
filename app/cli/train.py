"""`train`: rebuilds the weights of the pretrained networks and their combination."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from app.core.errors import InputError

commands = typer.Typer()


class Fold(StrEnum):
    europe = "europe"
    america = "america"


@commands.command(name="train")
def train_weights(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The folder of public data sets.")
    ],
    output: Annotated[Path, typer.Option(file_okay=False, help="The folder to write weights in.")],
    without: Annotated[Fold | None, typer.Option(help="Leave out these places.")] = None,
) -> None:
    """Train the networks' and the combination's weights. Use them by setting WARDCAST_WEIGHTS."""
    if not find_spec("optax"):
        raise InputError('Training needs the "neural" extra: pip install ".[neural]".')
    from rich.progress import Progress

    from app.training.config import TRAINING_CONFIGS
    from app.training.pipeline import TrainingRun

    with Progress() as progress:
        task = progress.add_task("Training", total=len(TRAINING_CONFIGS) + 1)
        TrainingRun(data, output, without).train_all(on_file_written=lambda: progress.advance(task))
