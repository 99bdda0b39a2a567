"""Imports data sent as JSON rows or as a file."""

from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, FailFast, Field

from app.core.series_key import ALL_PATIENTS, OBSERVATION_COLUMNS
from app.services.ingestion.importer import ImportResult, import_as_principal
from app.sources.files import Preview, read_table
from app.web.dependencies import Config, Planner, Store
from app.web.fields import Day, Name, Schema, SitePath
from app.web.schemas.ledger import Consequence, to_consequences
from app.web.uploads import UPLOAD_LIMITS, UploadedFile

router = APIRouter(tags=["Data"])

MAX_PUSHED_ROWS = 50_000
MAX_PUSHED_BYTES = 10_000_000

TIMESTAMP_PATTERN = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:?\d\d)?$"

DryRun = Annotated[bool, Query(description="Check and count, but store nothing.")]


class NewObservation(Schema):
    date: Annotated[
        Annotated[str, Field(pattern=TIMESTAMP_PATTERN)] | Day,
        Field(description="A day, or a time such as 2027-01-31T14:00 on the site's clock."),
    ]
    site: SitePath
    cohort: Name = ALL_PATIENTS
    measure: Name
    value: Annotated[float, Field(strict=True, ge=-1e15, le=1e15)]
    known_on: Day | None = Field(None, description="By default, the day that it arrives.")


class Loaded(BaseModel):
    import_id: int | None = Field(description="Null when nothing was stored.")
    added: int
    revised: int
    unchanged: int
    held: int = Field(description="Impossible values, kept out until someone reviews them.")
    summary: str = Field(description="All that was loaded, in a sentence or two.")
    notes: list[str] = Field(description="What was assumed or left out.")
    changes: list[Consequence] = Field(description="On a dry run, the old against the new values.")

    @classmethod
    def from_result(cls, result: ImportResult, dry_run: bool) -> Loaded:
        import_id = None if dry_run else result.import_id
        return cls.model_validate(
            vars(result)
            | {
                "import_id": import_id,
                "held": result.quarantined,
                "summary": result.format_summary(),
                "changes": to_consequences(result.differences),
            }
        )


@router.post("/observations", max_body_size=MAX_PUSHED_BYTES)
def push_observations(
    rows: Annotated[list[NewObservation], Body(max_length=MAX_PUSHED_ROWS), FailFast()],
    database: Store,
    settings: Config,
    principal: Planner,
    dry_run: DryRun = False,
) -> Loaded:
    """Load rows, all or none. Sending them again changes nothing. Changed sites are refitted."""
    table = pd.DataFrame(map(vars, rows), columns=list(OBSERVATION_COLUMNS))
    parsed_file = read_table(table, "The request")
    result = import_as_principal(
        database,
        principal,
        settings,
        [parsed_file],
        channel="api",
        label="Pushed rows",
        dry_run=dry_run,
    )
    return Loaded.from_result(result, dry_run)


@router.post("/imports", **UPLOAD_LIMITS)
def import_file(
    upload: UploadedFile,
    database: Store,
    settings: Config,
    principal: Planner,
    dry_run: DryRun = False,
) -> Loaded:
    """Load a file of counts, signals, capacity or stays, whole or not at all."""
    parsed_file = upload.parse_file()
    result = import_as_principal(
        database,
        principal,
        settings,
        [parsed_file],
        channel="api",
        label=upload.name,
        dry_run=dry_run,
    )
    return Loaded.from_result(result, dry_run)


@router.post("/imports/preview", **UPLOAD_LIMITS)
def preview_file(upload: UploadedFile) -> Preview:
    """How a file would be read, and the questions that its mapping must answer first."""
    return upload.build_preview()
