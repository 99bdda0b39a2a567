"""Where data is kept, and when and how forecasts are refitted."""

import os
import secrets
from datetime import date, datetime, time
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from filelock import FileLock
from pydantic import AfterValidator, BaseModel, DirectoryPath, Field, SecretStr
from tzlocal import get_localzone_name

from app.core.series_key import DEFAULT_HORIZON_DAYS, MAX_HORIZON_DAYS
from app.settings.regions import validate_country, validate_timezone


class CoreSettings(BaseModel):
    data_dir: Path = Field(
        Path("wardcast-data"), description="Holds the secret key and the SQLite database."
    )
    database_url: SecretStr | None = Field(
        None, description="A Postgres URL, such as `postgresql://user:password@host/wardcast`."
    )
    secret_key: SecretStr | None = Field(
        None,
        min_length=32,
        description="Encrypts credentials and keys the hashes of patient identifiers. "
        "When unset, one is made and kept in the data folder.",
    )
    timezone: Annotated[str, AfterValidator(validate_timezone)] = Field(
        default_factory=lambda: get_localzone_name() or "UTC",
        description="The time zone of the schedule and of sites that name none. "
        "When unset, the machine's.",
    )
    country: Annotated[str, AfterValidator(validate_country)] | None = Field(
        None, description="Whose public holidays apply to sites that name none: `US`, `GB-ENG`."
    )
    nightly_time: time = Field(time(2), description="When to pull and refit, in local time.")
    horizon: int = Field(
        DEFAULT_HORIZON_DAYS,
        ge=7,
        le=MAX_HORIZON_DAYS,
        description=f"Days ahead to forecast, from 7 to {MAX_HORIZON_DAYS}.",
    )
    backtest_weeks: int = Field(
        26, ge=0, le=156, description="Past weeks to forecast for a new series' track record."
    )
    weights: DirectoryPath | None = Field(
        None, description="A folder of other weights for `pretrained`."
    )
    workers: int | None = Field(
        None,
        ge=0,
        description="Processes that fit models. When unset, one for each core. "
        "With 0 they are fitted in the job's own process, where the next two limits do not apply.",
    )
    fit_seconds: float = Field(300, gt=0, description="How long one series' models may run.")
    fit_megabytes: int = Field(
        1500, gt=0, description="The memory that one series' models may use."
    )
    dask_address: str | None = Field(
        None, description="A Dask scheduler to fit on, such as `tcp://dask:8786`."
    )
    keep_days: int = Field(
        730, ge=30, description="How long runs and their forecasts are kept once replaced."
    )
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`.")

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def get_today(self) -> date:
        return datetime.now(self.zone).date()

    def get_data_path(self, name: str) -> Path:
        """Return the path of `name` in `data_dir`, creating that directory with mode 0700."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir / name

    def get_secret_key(self) -> bytes:
        """The installation's secret. Derive a key for each purpose from it with HMAC."""
        if self.secret_key:
            return self.secret_key.get_secret_value().encode()
        path = self.get_data_path("secret.key")
        if not path.exists():
            with FileLock(self.get_data_path("secret.lock")):
                if not path.exists():
                    self.save_secret_key(secrets.token_urlsafe(32).encode())
        return path.read_bytes().strip()

    def save_secret_key(self, key: bytes) -> None:
        # Atomic rename, so that a crash never leaves a partial key.
        temporary_path = self.get_data_path("secret.draft")
        temporary_path.touch(mode=0o600)
        with temporary_path.open("wb", buffering=0) as file:
            file.write(key)
            os.fsync(file.fileno())
        temporary_path.replace(self.get_data_path("secret.key"))
