"""Entry points for parsing one file, several files or a query result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from app.core.errors import InputError
from app.core.series_key import OBSERVATION_COLUMNS
from app.patients.records import TEST, Records
from app.sources.files import decompression
from app.sources.files.ambiguity import AmbiguityError
from app.sources.files.column_roles import choose_roles, find_headers, is_value_role
from app.sources.files.counts import read_cells
from app.sources.files.decompression import FileSource
from app.sources.files.deduplication import CAPACITY_COLUMNS, clean_rows, deduplicate_rows
from app.sources.files.mapping import ALL_SHEETS, SHEETS_AS_UNITS, ColumnMapping
from app.sources.files.planning_tables import PlanningRows, has_planning_rows, read_planning_rows
from app.sources.files.presets import detect_preset, parse_trends_terms
from app.sources.files.readings import create_empty_readings, split_readings
from app.sources.files.records import hl7
from app.sources.files.records.extracts import check_feed_for_lost_discharges
from app.sources.files.records.fhir import FhirExport
from app.sources.files.records.fields import has_personal_columns
from app.sources.files.records.tables import PatientTable, detect_patient_table, read_patient_tables
from app.sources.files.table import Table
from app.sources.files.table_parser import convert_frame, parse_csv, parse_workbook
from app.sources.files.thresholds import SiteThreshold, has_thresholds, read_thresholds


@dataclass(frozen=True)
class ParsedFile:
    """A file's parsed content. `observations` includes invalid values, to be quarantined."""

    kind: str
    mapping: ColumnMapping
    notes: list[str]
    observations: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=OBSERVATION_COLUMNS)
    )
    capacity: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CAPACITY_COLUMNS))
    records: Records | None = None
    """Stays and patient records. Their identifiers are raw, and are hashed when stored."""
    relative: bool = False
    """Scaled to its own peak, as a Google Trends export is."""
    thresholds: Sequence[SiteThreshold] = ()
    planning: PlanningRows = field(default_factory=PlanningRows)
    readings: pd.DataFrame = field(default_factory=create_empty_readings)
    """Values with a time of day."""

    @classmethod
    def from_records(cls, records: Records, mapping: ColumnMapping, notes: list[str]) -> ParsedFile:
        # Of events at one moment the last is kept, and negative for flu B must not undo flu A.
        positive = (records.events["kind"] == TEST) & (records.events["value"] == 1)
        records = replace(records, events=records.events.iloc[positive.argsort(kind="stable")])
        records = records.shift_dates(mapping.shift_days) if mapping.shift_days else records
        has_stays = len(records.stays) or len(records.movements) or len(records.cancelled)
        kind = "stays" if has_stays else "bookings" if len(records.bookings) else "patient records"
        return cls(kind, mapping, notes, records=records)


@dataclass(frozen=True)
class MessageFile:
    """A file that is no table: HL7 messages or FHIR resources."""

    name: str
    text: str = field(repr=False)


def read_file(source: FileSource, name: str, mapping: ColumnMapping | None = None) -> ParsedFile:
    ((_, parsed_file),) = read_files([(source, name)], mapping)
    return parsed_file


def read_files(
    files: Iterable[tuple[FileSource, str]], mapping: ColumnMapping | None = None
) -> Iterator[tuple[str, ParsedFile]]:
    """Each file's name and content. Files about patients refer to each other, so come as one."""
    mapping = mapping or ColumnMapping()
    patient_parts: dict[str, list[PatientTable | MessageFile]] = {}
    for source, name in files:
        content = open_file(source, name, mapping)
        if isinstance(content, MessageFile):
            patient_parts.setdefault(name, []).append(content)
            continue
        tables = select_sheets(content, mapping)
        if patients := detect_patient_tables(tables, mapping):
            patient_parts.setdefault(name, []).extend(patients)
        else:
            yield name, read_counts(tables, mapping)
    if patient_parts:
        parts = [part for parts in patient_parts.values() for part in parts]
        yield ", ".join(patient_parts)[:200], read_patients(parts, mapping)


def read_table(frame: pd.DataFrame, name: str, mapping: ColumnMapping | None = None) -> ParsedFile:
    """A query may rightly find nothing new, so an empty one is no error."""
    mapping = mapping or ColumnMapping()
    table = _mark_private(convert_frame(frame, name, mapping))
    if not len(table):
        return ParsedFile("observations", mapping, [])
    patients = detect_patient_tables([table], mapping)
    return read_patients(patients, mapping) if patients else read_counts([table], mapping)


def open_file(source: FileSource, name: str, mapping: ColumnMapping) -> list[Table] | MessageFile:
    with decompression.open_decompressed(source, name) as stream:
        if decompression.is_workbook(stream):
            tables = parse_workbook(stream, name, mapping)
        else:
            text = decompression.BoundedText(stream, name)
            prefix = text.peek_text(100)
            if hl7.HEADER_PATTERN.match(prefix) or prefix.lstrip().startswith("{"):
                return MessageFile(name, text.read())
            tables = parse_csv(text, name, mapping)
    if not tables:
        raise InputError(
            f"{name} has no header near its top. It needs a row that names its columns, such "
            "as: date,census."
        )
    return [_mark_private(table) for table in tables]


def select_sheets(tables: list[Table], mapping: ColumnMapping) -> list[Table]:
    """Select the sheets with data. Raise AmbiguityError if there are several and `mapping.sheet` is
    unset.
    """
    if tables[0].sheet and mapping.sheet not in (None, ALL_SHEETS, SHEETS_AS_UNITS):
        matching_tables = [table for table in tables if table.sheet == mapping.sheet]
        if not matching_tables:
            raise InputError(f"{tables[0].name} has no sheet of data named “{mapping.sheet}”.")
        tables = matching_tables
    if len(tables) > 1:
        tables = [table for table in tables if _has_data(table, mapping)] or tables[:1]
    if len(tables) > 1 and mapping.sheet is None:
        choices = {ALL_SHEETS: "All sheets", SHEETS_AS_UNITS: "A unit on each sheet"}
        choices |= {str(table.sheet): f"Only “{table.sheet}”" for table in tables}
        raise AmbiguityError("sheet", f"{tables[0].name} has several sheets of data.", choices)
    if not len(tables[0]):
        qualifier = " that the mapping's “where” chooses" if mapping.where else " below its header"
        raise InputError(f"{tables[0].title} has no rows{qualifier}.")
    return tables


def detect_patient_tables(tables: list[Table], mapping: ColumnMapping) -> list[PatientTable]:
    """Empty if the sheets hold counts."""
    detected_tables = list(filter(None, (detect_patient_table(table, mapping) for table in tables)))
    if 0 < len(detected_tables) < len(tables):
        raise InputError(f"{tables[0].name} has both counts and patient records. Choose a sheet.")
    return detected_tables


def read_counts(tables: list[Table], mapping: ColumnMapping) -> ParsedFile:
    if any(map(has_planning_rows, tables)):
        planning = read_planning_rows(tables, mapping)
        return ParsedFile(planning.kind, mapping, [], planning=planning)
    if any(map(has_thresholds, tables)):
        if len(tables) > 1:
            raise InputError(f"{tables[0].name} has thresholds among other sheets. Choose a sheet.")
        return ParsedFile("capacity", mapping, [], thresholds=read_thresholds(tables[0], mapping))
    mapping = mapping.apply_defaults(detect_preset(tables[0].headers))
    sheets = [read_cells(table, choose_roles(table, mapping), mapping) for table in tables]
    rows = pd.concat(
        [sheet.rows.assign(table=table_index) for table_index, sheet in enumerate(sheets)],
        ignore_index=True,
    )
    if rows.empty:
        raise InputError(f"{tables[0].title} has no values: every cell for one is blank.")
    notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    sheet_tables = [sheet.table for sheet in sheets]
    rows, readings = split_readings(clean_rows(rows, sheet_tables, mapping, notes), mapping, notes)
    observations, capacity = deduplicate_rows(rows, sheet_tables, mapping, notes)
    kind = "observations" if len(observations) or len(readings) else "capacity"
    relative = bool(parse_trends_terms(tables[0].headers, tables[0].name))
    return ParsedFile(
        kind, sheets[0].mapping, notes, observations, capacity, relative=relative, readings=readings
    )


def read_patients(
    parts: Sequence[PatientTable | MessageFile], mapping: ColumnMapping
) -> ParsedFile:
    notes: list[str] = []
    tables = [part for part in parts if isinstance(part, PatientTable)]
    batches, export = [read_patient_tables(tables, notes)], FhirExport(mapping)
    for part in parts:
        if isinstance(part, MessageFile) and hl7.HEADER_PATTERN.match(part.text):
            batches.append(hl7.read_hl7(part.text, part.name, mapping, notes))
        elif isinstance(part, MessageFile):
            lines = part.text.strip().encode().splitlines()
            is_one_resource = lines[0].strip() == b"{"
            export.add_lines([b"".join(lines)] if is_one_resource else lines, part.name)
    records = Records.concat_parts([*batches, export.build_records(notes)])
    if names := [part.name for part in parts if isinstance(part, MessageFile)]:
        check_feed_for_lost_discharges(records, names[-1], mapping)
    if len(tables) == 1:
        mapping = mapping.merge_fields(
            columns=tables[0].rows.roles, date_order=tables[0].rows.date_order
        )
    return ParsedFile.from_records(records, mapping, notes)


def _mark_private(table: Table) -> Table:
    return replace(table, private=has_personal_columns(table))


def _has_data(table: Table, mapping: ColumnMapping) -> bool:
    any_sheet = mapping.merge_fields(sheet=ALL_SHEETS)
    if not len(table) or detect_patient_table(table, any_sheet) or has_thresholds(table):
        return bool(len(table))
    if has_planning_rows(table):
        return bool(len(table))
    roles = choose_roles(table, any_sheet)
    return any(map(is_value_role, roles.values())) and bool(find_headers(roles, "date", "day"))
