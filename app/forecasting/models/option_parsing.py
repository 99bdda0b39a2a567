"""Models' settings as they are typed on the command line."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from app.core.errors import InputError
from app.forecasting.models.registry import build_model


def parse_settings(options: Iterable[str]) -> dict[str, dict[str, object]]:
    """From texts such as `vecm.rank=2`. A list or a mapping is written as JSON."""
    settings: dict[str, dict[str, object]] = defaultdict(dict)
    for option in options:
        name, equals, text = option.partition("=")
        model, dot, setting = name.partition(".")
        if not (equals and dot):
            raise InputError(f"--set takes MODEL.SETTING=VALUE, as in vecm.rank=2, not {option!r}.")
        settings[model][setting] = text
        with suppress(ValueError):
            settings[model][setting] = json.loads(text)
    for model, model_settings in settings.items():
        build_model(model, model_settings)
    return settings
