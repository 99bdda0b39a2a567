"""The single entry point for imports from commands, the API, uploads and pulls."""

from dataclasses import dataclass, field
from datetime import date

import pandas as pd
from sqlalchemy import Connection

from app.core.errors import ForbiddenError
from app.patients.records import Records
from app.quality.validation import split_invalid_rows
from app.services.accounts.principal import COMMAND_LINE, Principal
from app.services.ingestion.patient_records import import_patient_records
from app.services.ingestion.readings import import_readings
from app.services.ingestion.trends_rescaling import rescale_relative_values
from app.services.ledger.beds import assert_bed_table, assert_thresholds
from app.services.ledger.counts import ObservationChanges, assert_observations
from app.services.ledger.projection import Difference, compare_states, list_differences, read_states
from app.services.ledger.projections.sites import read_site_list
from app.services.ledger.recording import link_sites, record_entry
from app.services.ledger.undone_pulls import compute_digest, drop_undone_rows, unlink_undone_sites
from app.services.planning.options import (
    import_planning_rows,
    link_planning_sites,
    require_planning_sites,
)
from app.settings import Settings
from app.sources.files import ColumnMapping, ParsedFile
from app.store.db.connection import Database, LockName, acquire_transaction_lock
from app.store.db.secret_key_check import require_same_key
from app.store.forecasts.runs import Kind, request_run
from app.store.intraday.readings import delete_entry_readings
from app.store.ledger.entries import (
    IMPORT,
    Provenance,
    find_entry,
    read_entry_sites,
    read_undone_pulls,
    update_entry,
)
from app.store.observations.quarantine import quarantine_values
from app.store.sites.sites import resolve_paths
from app.timeseries.assertions import Origin


@dataclass
class ImportResult(ObservationChanges):
    quarantined: int = 0
    """The number of invalid values that were quarantined for review."""
    capacity: int = 0
    """The number of staffed-bed entries that were added."""
    thresholds: int = 0
    options: int = 0
    rostered_shifts: int = 0
    records: int = 0
    """Rows of stays and patient records that were read."""
    notes: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    """What the import would change. Set only by a dry run."""

    def format_summary(self) -> str:
        counts = {
            "added": self.added,
            "revised": self.revised,
            "unchanged": self.unchanged,
            "held back for review": self.quarantined,
        }
        count_text = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        sentences = [f"Patient records read: {self.records:,}."] if self.records else []
        if count_text:
            sentences.append(f"Values: {count_text}.")
        if self.capacity:
            sentences.append(f"New figures for staffed beds: {self.capacity:,}.")
        if self.thresholds:
            sentences.append(f"New thresholds: {self.thresholds:,}.")
        if self.options:
            sentences.append(f"Options: {self.options:,}.")
        if self.rostered_shifts:
            sentences.append(f"Rostered shifts: {self.rostered_shifts:,}.")
        return " ".join(sentences) or "Nothing new."


def import_as_principal(
    database: Database,
    principal: Principal,
    settings: Settings,
    parsed_files: list[ParsedFile],
    *,
    channel: str,
    label: str,
    dry_run: bool = False,
) -> ImportResult:
    """Import in one transaction, with the site permissions and audit entry of `principal`."""
    principal.require_role("planner")
    # An import by a command is listed under its channel, with no actor.
    provenance = Provenance(channel, label, None if principal is COMMAND_LINE else principal.actor)
    with database.write() as connection:
        if principal.sites is not None:
            acquire_transaction_lock(connection, LockName.DATA)
            for parsed_file in parsed_files:
                _require_site_access(connection, principal, parsed_file)
        result = import_data(connection, settings, parsed_files, provenance, dry_run=dry_run)
        result.differences = [
            line for line in result.differences if principal.can_access_site(line.key.site)
        ]
        if not dry_run:
            principal.record_audit(connection, "data.import", f"{label}: {result.format_summary()}")
    return result


def request_update_run(database: Database, principal: Principal) -> int:
    """Queue a refit of the sites whose data has changed, and return the run's id."""
    principal.require_role("planner")
    with database.write() as connection:
        return request_run(connection, Kind.UPDATE, principal.actor).id


def import_data(
    connection: Connection,
    settings: Settings,
    data: pd.DataFrame | ParsedFile | list[ParsedFile],
    provenance: Provenance,
    *,
    today: date | None = None,
    dry_run: bool = False,
) -> ImportResult:
    """Import a table of observations or parsed files atomically.

    Files passed together are one import, so a history split by year counts as one first load.
    """
    if isinstance(data, pd.DataFrame):
        data = ParsedFile("observations", ColumnMapping(), [], data)
    parsed_files = list(
        rescale_relative_values(connection, [data] if isinstance(data, ParsedFile) else data)
    )
    acquire_transaction_lock(connection, LockName.DATA)
    digest, undone_pulls = None, {}
    if provenance.source_id:
        digest = compute_digest(parsed_files)
        undone_pulls = read_undone_pulls(connection, provenance.source_id)
        if digest in undone_pulls.values():
            return ImportResult(notes=["This was undone, so it is not loaded again."])
    with connection.begin_nested() as savepoint:
        old_sites = read_site_list(connection) if dry_run or undone_pulls else {}
        entry_id = record_entry(connection, IMPORT, provenance, _list_site_names(parsed_files), "")
        link_planning_sites(connection, entry_id, [file.planning for file in parsed_files])
        entry = find_entry(connection, entry_id) if dry_run else None
        old_states = read_states(connection, entry) if entry else []
        result = _apply_files(
            connection, settings, entry_id, provenance, parsed_files, list(undone_pulls), today
        )
        if undone_pulls:
            unlink_undone_sites(connection, entry_id, undone_pulls, {key.site for key in old_sites})
        counts = {"added": result.added, "revised": result.revised}
        update_entry(connection, entry_id, summary=result.format_summary(), digest=digest, **counts)
        if entry:
            differences = list_differences(old_states, read_states(connection, entry))
            new_sites = compare_states(old_sites, read_site_list(connection))
            result.differences = list(dict.fromkeys([*new_sites, *differences]))
        if dry_run or not (result.records or read_entry_sites(connection, [entry_id])[entry_id]):
            savepoint.rollback()
            result.import_id = None
    return result


def import_bed_table(connection: Connection, table: pd.DataFrame) -> int:
    """Import rows of `from, site, measure, staffed_beds`. Return the number that are new."""
    entry_id = record_entry(connection, IMPORT, Provenance("command", "Staffed beds"), (), "")
    return assert_bed_table(connection, entry_id, table)


def _apply_files(
    connection: Connection,
    settings: Settings,
    entry_id: int,
    provenance: Provenance,
    parsed_files: list[ParsedFile],
    undone_ids: list[int],
    today: date | None,
) -> ImportResult:
    """Apply all that the files hold, except what the entries in `undone_ids` delivered."""
    notes = list(dict.fromkeys(note for parsed_file in parsed_files for note in parsed_file.notes))
    rows = _concat_tables([parsed_file.observations for parsed_file in parsed_files])
    rows, quarantined_count = _quarantine_invalid_rows(
        connection, entry_id, provenance.label, rows, undone_ids
    )
    rows, derived_rows, reading_changes = import_readings(
        connection, settings, entry_id, parsed_files, rows, undone_ids
    )
    if provenance.source_id and not reading_changes.first_times:
        # A source that is pulled every few minutes mostly repeats itself.
        delete_entry_readings(connection, entry_id)
    rows_by_origin = {
        Origin.REPORTED: drop_undone_rows(connection, rows, undone_ids),
        Origin.HOURLY: derived_rows,
    }
    if records := [file.records for file in parsed_files if file.records is not None]:
        require_same_key(connection, settings.get_secret_key())
        stay_counts = import_patient_records(
            connection,
            settings,
            Records.concat_parts(records),
            entry_id=entry_id,
            undone_ids=undone_ids,
        )
        rows_by_origin[Origin.COUNTED] = stay_counts.rows
        notes += stay_counts.notes
    changes = assert_observations(connection, settings, entry_id, rows_by_origin, today)
    changes.added += reading_changes.added
    changes.revised += reading_changes.revised
    changes.unchanged += reading_changes.unchanged
    if changes.corrected:
        notes.append(
            f"Values left out because a planner has corrected them: {changes.corrected:,}."
        )
        changes.unchanged -= changes.corrected
    beds = _concat_tables([parsed_file.capacity for parsed_file in parsed_files])
    threshold_rows = [row for parsed_file in parsed_files for row in parsed_file.thresholds]
    planning = import_planning_rows(
        connection, entry_id, [file.planning for file in parsed_files], undone_ids
    )
    return ImportResult(
        **vars(changes),
        options=len(planning.options),
        rostered_shifts=len(planning.roster),
        quarantined=quarantined_count,
        capacity=assert_bed_table(connection, entry_id, beds, undone_ids),
        thresholds=assert_thresholds(connection, entry_id, threshold_rows, undone_ids),
        records=sum(map(len, records)),
        notes=notes,
    )


def _require_site_access(
    connection: Connection, principal: Principal, parsed_file: ParsedFile
) -> None:
    if parsed_file.planning.row_count:
        require_planning_sites(connection, principal, parsed_file.planning)
    elif parsed_file.kind not in ("observations", "capacity"):
        # A stay can move between hospitals, and importing it again replaces it at every site.
        raise ForbiddenError("Patient records need an account that sees every site.")
    site_names = {
        *parsed_file.observations["site"].unique(),
        *parsed_file.capacity["site"].unique(),
        *parsed_file.readings["site"].unique(),
        *(row.site for row in parsed_file.thresholds),
    }
    for site_name, path in resolve_paths(connection, site_names).items():
        if not principal.can_access_site(path):
            raise ForbiddenError(f"{site_name} is not among your sites, so nothing was loaded.")


def _quarantine_invalid_rows(
    connection: Connection, entry_id: int, label: str, rows: pd.DataFrame, undone_ids: list[int]
) -> tuple[pd.DataFrame, int]:
    """Return the valid rows and the count of the others."""
    valid_rows, invalid_rows = split_invalid_rows(rows.reset_index(drop=True))
    if len(invalid_rows):
        sites = link_sites(connection, entry_id, invalid_rows["site"].unique())
        site_ids = invalid_rows["site"].map({name: site.id for name, site in sites.items()})
        quarantine_values(
            connection, entry_id, label, invalid_rows.assign(site_id=site_ids), undone_ids
        )
    return valid_rows, len(invalid_rows)


def _list_site_names(parsed_files: list[ParsedFile]) -> set[str]:
    tables = [
        table
        for file in parsed_files
        for table in (file.observations, file.capacity, file.readings)
    ]
    for records in (file.records for file in parsed_files if file.records is not None):
        tables += [records.stays, records.movements, records.bookings]
    return {name for table in tables if len(table) for name in table["site"].dropna().unique()}


def _concat_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    # Empty tables are skipped: their untyped columns would change the result's dtypes.
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
