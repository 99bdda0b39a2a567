"""Settings, read from `WARDCAST_*` variables. Each module here declares one area's."""

import os
from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from app.core.errors import InputError
from app.settings.access import AccessSettings
from app.settings.core import CoreSettings
from app.settings.intraday import IntradaySettings
from app.settings.mail import MailSettings
from app.settings.patients import PatientSettings
from app.settings.sources import SourceSettings

PREFIX = "WARDCAST_"


class Settings(
    CoreSettings,
    AccessSettings,
    MailSettings,
    SourceSettings,
    PatientSettings,
    IntradaySettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True
    )


def load_settings(**overrides: object) -> Settings:
    """Load the settings. An error names the invalid setting but never includes its value."""
    known_names = [f"{PREFIX}{name.upper()}" for name in Settings.model_fields]
    for name in map(str.upper, os.environ):
        # A misspelled WARDCAST_DATABASE_URL would silently start an empty installation.
        if name not in known_names and (
            close_matches := get_close_matches(name, known_names, 1, cutoff=0.93)
        ):
            raise InputError(f"There is no setting {name}. Did you mean {close_matches[0]}?")
    try:
        return Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        first_error = error.errors()[0]
        name = f"{PREFIX}{first_error['loc'][0]}".upper() if first_error["loc"] else "Settings"
        raise InputError(f"{name}: {first_error['msg'].removeprefix('Value error, ')}") from None
    except SettingsError as error:
        field = str(error).split('"')[1]
        raise InputError(f"{PREFIX}{field.upper()} is not valid JSON.") from None
