"""Previews what a file would import, and its unresolved ambiguities."""

from datetime import UTC, date, datetime

import pandas as pd
from pydantic import BaseModel

from app.core.errors import InputError
from app.core.series_key import FORECAST_MEASURES, HOSPITAL_COUNTS, SeriesKey
from app.patients.counts import count_stays
from app.patients.records import Records
from app.quality.validation import split_invalid_rows
from app.sources.files.ambiguity import AmbiguityError, Question
from app.sources.files.ambiguity_checks import MEASURE_CHOICES, SIGNAL_CHOICE
from app.sources.files.column_roles import (
    PERCENT_OCCUPANCY,
    ROLE_LABELS,
    SIGNALS,
    Roles,
    choose_roles,
)
from app.sources.files.decompression import FileSource
from app.sources.files.mapping import ColumnMapping
from app.sources.files.planning_tables import has_planning_rows
from app.sources.files.presets import detect_preset
from app.sources.files.reader import (
    MessageFile,
    ParsedFile,
    detect_patient_tables,
    open_file,
    read_counts,
    read_patients,
    select_sheets,
)
from app.sources.files.records.fields import FIELD_LABELS
from app.sources.files.synonyms import to_slug
from app.sources.files.table import Table
from app.sources.files.thresholds import has_thresholds

SAMPLE_ROWS = 5
MAX_LISTED_SERIES = 200

# The last three turn a file that was taken for counts into one of stays.
_COUNT_LABELS = (
    {role: label for role, label in ROLE_LABELS.items() if role != "day"}
    | {"staffed_icu_beds": "Staffed ICU beds"}
    | MEASURE_CHOICES
    | {PERCENT_OCCUPANCY: "Percent of staffed beds in use"}
    | {role: FIELD_LABELS[role] for role in ("stay", "admitted", "discharged")}
)
_ANSWER_LABELS = {"ignore": "Left out, as answered", "staffed_beds": "Staffed beds, as answered"}
_NOTHING_TO_FORECAST = Question(
    field="measure",
    text="Nothing in this file can be forecast: its numbers are read as signals. Say which column "
    "counts patients or, if every column does, what they count.",
    choices=[*(MEASURE_CHOICES | SIGNAL_CHOICE).items()],
)


class ColumnPreview(BaseModel):
    header: str
    role: str
    choices: list[tuple[str, str]]
    samples: list[str]


class SeriesPreview(BaseModel):
    site: str
    cohort: str
    measure: str
    first: date
    last: date
    count: int
    latest: float
    is_signal: bool


class Preview(BaseModel):
    kind: str = "observations"
    mapping: ColumnMapping
    columns: list[ColumnPreview] = []
    questions: list[Question] = []
    problem: str | None = None
    notes: list[str] = []
    series: list[SeriesPreview] = []
    series_count: int = 0
    row_count: int = 0
    ready: bool = False


def preview_file(source: FileSource, name: str, mapping: ColumnMapping | None = None) -> Preview:
    mapping = mapping or ColumnMapping()
    content = open_file(source, name, mapping)
    columns: list[ColumnPreview] = []
    try:
        if isinstance(content, MessageFile):
            return build_preview(read_patients([content], mapping))
        tables = select_sheets(content, mapping)
        if patients := detect_patient_tables(tables, mapping):
            columns = _build_column_previews(
                patients[0].rows.table, patients[0].rows.roles, FIELD_LABELS
            )
            file_preview = build_preview(read_patients(patients, mapping))
        elif has_thresholds(tables[0]) or has_planning_rows(tables[0]):
            file_preview = build_preview(read_counts(tables, mapping))
        else:
            roles = choose_roles(
                tables[0], mapping.apply_defaults(detect_preset(tables[0].headers))
            )
            columns = _build_column_previews(tables[0], roles, _COUNT_LABELS)
            for column in columns:
                if column.role == "ward" and mapping.labels.get(column.header) in _ANSWER_LABELS:
                    label = _ANSWER_LABELS[mapping.labels[column.header]]
                    column.choices = [*(dict(column.choices) | {"ward": label}).items()]
            parsed_file = read_counts(tables, mapping)
            file_preview = build_preview(parsed_file)
            if _has_only_signals(parsed_file):
                file_preview.questions.append(_NOTHING_TO_FORECAST)
            if tables[0].private and mapping.measure != SIGNALS:
                # Its "signals" may be record numbers.
                file_preview.series = [row for row in file_preview.series if not row.is_signal]
    except AmbiguityError as ambiguity:
        file_preview = Preview(mapping=mapping, questions=[ambiguity.question])
    except InputError as error:
        file_preview = Preview(mapping=mapping, problem=str(error))
    file_preview.columns = columns
    return file_preview


def build_preview(parsed_file: ParsedFile) -> Preview:
    """Patients appear in numbers only, counted at midnight from these records alone."""
    valid_rows, invalid_rows = split_invalid_rows(parsed_file.observations)
    if len(readings := parsed_file.readings[~parsed_file.readings["is_daily"]]):
        readings = readings.sort_values("time").assign(known_on=pd.NaT)
        valid_rows = pd.concat([valid_rows, readings]) if len(valid_rows) else readings
    records = parsed_file.records or Records()
    counts = {
        "Impossible values, to be held for review": len(invalid_rows),
        "Changes in staffed beds": parsed_file.capacity["is_change"].sum(),
        "Thresholds": len(parsed_file.thresholds),
        "Options": len(parsed_file.planning.options),
        "Rostered shifts": len(parsed_file.planning.roster),
        "Stays": records.stays["stay"].nunique() + records.movements["stay"].nunique(),
        "Facts about patients": len(records.events),
        "Days with bookings": len(records.bookings),
    }
    stay_counts = count_stays(records, now=datetime.now(UTC))
    observations = stay_counts.rows if len(stay_counts.rows) else valid_rows
    sorted_rows = observations.sort_values(["date", "known_on"], kind="stable")
    series = sorted_rows.groupby(list(SeriesKey._fields), as_index=False).agg(
        first=("date", "first"),
        last=("date", "last"),
        count=("date", "size"),
        latest=("value", "last"),
    )
    series["is_signal"] = ~series["measure"].isin(HOSPITAL_COUNTS)
    notes = [f"{label}: {count:,}." for label, count in counts.items() if count]
    return Preview(
        kind=parsed_file.kind,
        mapping=parsed_file.mapping,
        notes=[*notes, *parsed_file.notes, *stay_counts.notes],
        series=[SeriesPreview(**row) for row in series[:MAX_LISTED_SERIES].to_dict("records")],
        series_count=len(series),
        row_count=len(valid_rows)
        + len(parsed_file.capacity)
        + len(parsed_file.thresholds)
        + parsed_file.planning.row_count
        + len(records),
        ready=True,
    )


def _has_only_signals(parsed_file: ParsedFile) -> bool:
    has_counts = any(
        table["measure"].isin(FORECAST_MEASURES).any()
        for table in (parsed_file.observations, parsed_file.readings)
    )
    return (
        parsed_file.kind == "observations"
        and not has_counts
        and parsed_file.mapping.measure != SIGNALS
    )


def _build_column_previews(
    table: Table, roles: Roles, labels: dict[str, str]
) -> list[ColumnPreview]:
    columns = []
    for position, (header, role) in enumerate(roles.items()):
        choices = dict(labels)
        if labels is _COUNT_LABELS:
            choices.setdefault(to_slug(header) or role, "A signal, under this name")
        choices.setdefault(role, role)
        samples = [
            "" if table.private else cell[:60] for cell in table.cells[:SAMPLE_ROWS, position]
        ]
        if role != "day":
            columns.append(
                ColumnPreview(header=header, role=role, choices=[*choices.items()], samples=samples)
            )
    return columns
