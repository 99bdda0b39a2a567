"""The ledger: its tables, and entries for the counts, beds and unit changes already stored."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import zip_longest
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


_KINDS = {"Opened": "open", "Closed": "close", "Reopened": "reopen"}


def upgrade() -> None:
    _create_entries()
    _add_columns()
    _create_tables()
    converter = _Converter()
    if converter.sites:
        converter.convert_counts()
        converter.link_quarantined_values()
        converter.convert_plan()
    for table in ("capacity", "undone_imports", "undone_observations"):
        op.drop_table(table)


def _create_entries() -> None:
    op.rename_table("imports", "ledger_entries")
    op.alter_column("ledger_entries", "loaded_at", new_column_name="recorded_at")
    for column in (
        sa.Column("kind", sa.Text(), server_default="import", nullable=False),
        sa.Column("summary", sa.Text(), server_default="", nullable=False),
        sa.Column("source_id", sa.Integer()),
        sa.Column("digest", sa.Text()),
        sa.Column("undone_by", sa.Text()),
        sa.Column("undone_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("ledger_entries", column)
    op.create_index("ix_ledger_entries_undone_at", "ledger_entries", ["undone_at"])
    for name in ("is_derived", "is_hidden"):
        op.add_column(
            "sites", sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False)
        )
    op.create_table(
        "ledger_entry_sites",
        sa.Column("entry_id", sa.Integer(), primary_key=True),
        sa.Column("site_id", sa.Integer(), primary_key=True),
        sa.ForeignKeyConstraint(["entry_id"], ["ledger_entries.id"]),
        sa.ForeignKeyConstraint(["site_id"], ["sites.id"]),
        sqlite_with_rowid=False,
    )
    op.execute(
        "UPDATE ledger_entries SET kind = channel WHERE channel IN ('correction', 'derived')"
    )
    undone = "FROM undone_imports WHERE import_id = ledger_entries.id"
    op.execute(
        f"UPDATE ledger_entries SET undone_by = (SELECT undone_by {undone}), "
        f"undone_at = (SELECT undone_at {undone})"
    )
    op.execute(
        "UPDATE ledger_entries SET source_id = (SELECT min(id) FROM sources WHERE label = name "
        "OR substr(label, 1, length(name) + 2) = name || ': ') WHERE channel = 'pull'"
    )


def _add_columns() -> None:
    for table, name in (
        ("series", "is_hidden"),
        ("site_aliases", "is_derived"),
        ("quarantined_values", "is_undone"),
        ("unit_changes", "is_waiting"),
    ):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False)
        )
    for table, name in (("sites", "closures"), ("quarantined_values", "entry_ids")):
        op.add_column(table, sa.Column(name, sa.JSON(), server_default="[]", nullable=False))
    op.add_column("stay_sites", sa.Column("recount_state", sa.JSON(none_as_null=True)))
    for column in (
        sa.Column("entry_id", sa.Integer(), server_default="0", nullable=False),
        sa.Column("kind", sa.Text(), server_default="note", nullable=False),
        sa.Column("target_id", sa.Integer()),
        sa.Column("beds", sa.Integer()),
        sa.Column("old_name", sa.Text()),
        sa.Column("old_parent_id", sa.Integer()),
        sa.Column("applied_on", sa.Date()),
    ):
        op.add_column("unit_changes", column)


def _build_bed_key() -> list[sa.Column]:
    return [
        sa.Column("site_id", sa.Integer(), sa.ForeignKey("sites.id"), primary_key=True),
        sa.Column("cohort", sa.Text(), primary_key=True),
        sa.Column("measure", sa.Text(), primary_key=True),
        sa.Column("entry_id", sa.Integer(), sa.ForeignKey("ledger_entries.id"), primary_key=True),
    ]


def _create_tables() -> None:
    op.create_table(
        "count_assertions",
        sa.Column("series_id", sa.Integer(), primary_key=True),
        sa.Column("origin", sa.SmallInteger(), primary_key=True),
        sa.Column("entry_id", sa.Integer(), primary_key=True),
        sa.Column("arrival", sa.Integer(), nullable=False),
        sa.Column("first_day", sa.Integer(), nullable=False),
        sa.Column("last_day", sa.Integer(), nullable=False),
        sa.Column("details", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bed_assertions",
        *_build_bed_key(),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("periods", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bed_figures",
        *_build_bed_key(),
        sa.Column("first_day", sa.Date(), primary_key=True),
        sa.Column("last_day", sa.Date(), nullable=False),
        sa.Column("beds", sa.Integer()),
        sa.Column("is_override", sa.Boolean(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "plan_settings",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("entry_id", sa.Integer(), sa.ForeignKey("ledger_entries.id"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("site_id", sa.Integer(), sa.ForeignKey("sites.id")),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
    )
    op.create_table(
        "record_chunks",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False, index=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("loaded_on", sa.Date(), nullable=False),
    )
    op.create_table(
        "record_batches",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("entry_id", sa.Integer(), nullable=False, index=True),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("chunk_ids", sa.LargeBinary(), nullable=False),
        sa.Column("extract_time", sa.BigInteger()),
    )
    op.create_index("ix_stays_site_id_end", "stays", ["site_id", "end"])
    op.create_index("ix_stays_patient", "stays", ["patient"])


def _pack_columns(*columns: Any) -> bytes:
    return zlib.compress(np.diff(np.array(columns, "<i8"), prepend=0).astype("<i8").tobytes())


class _Converter:
    """Turns the stored state into entries that produce the same state."""

    def __init__(self) -> None:
        self.connection, self.metadata = op.get_bind(), sa.MetaData()
        self.sites = {row.id: row for row in self.read_rows("sites")}
        self.schedules: dict[tuple[int, str, str], dict[date, int]] = defaultdict(dict)
        for *key, day, beds in self.read_rows("capacity"):
            self.schedules[key[0], key[1], key[2]][day] = beds

    def get_table(self, name: str) -> sa.Table:
        return sa.Table(name, self.metadata, autoload_with=self.connection)

    def read_rows(self, name: str) -> Sequence[sa.Row]:
        table = self.get_table(name)
        return self.connection.execute(sa.select(table).order_by(*table.primary_key)).all()

    def insert_rows(self, name: str, rows: list[tuple]) -> None:
        table = self.get_table(name)
        names = [column for column in table.c.keys() if column != "id"]  # noqa: SIM118
        if rows:
            values = [dict(zip(names, row, strict=True)) for row in rows]
            self.connection.execute(table.insert(), values)

    def update_rows(self, name: str, key: dict[str, Any], **values: Any) -> None:
        self.connection.execute(self.get_table(name).update().filter_by(**key).values(**values))

    def add_entry(self, kind: str, summary: str, site_ids: set[int]) -> int:
        table = self.get_table("ledger_entries")
        insert = table.insert().values(
            recorded_at=datetime.now(UTC), channel="upgrade", label="", added=0, revised=0
        )
        insert = insert.values(kind=kind, summary=summary).returning(table.c.id)
        entry_id = self.connection.execute(insert).scalar_one()
        self.insert_rows("ledger_entry_sites", [(entry_id, site_id) for site_id in site_ids])
        return entry_id

    def convert_counts(self) -> None:
        """Each import asserts the rows that it stored."""
        entries = {row.id: row for row in self.read_rows("ledger_entries")}
        hospitals = tuple(
            f"{self.sites[row.site_id].path} / " for row in self.read_rows("stay_sites")
        )
        links = set()
        for series in self.read_rows("series"):
            has_stays = f"{self.sites[series.site_id].path} / ".startswith(hospitals)
            rows_by_entry, assertions = defaultdict(list), []
            for name in ("observations", "undone_observations"):
                table = self.get_table(name)
                query = sa.select(*table.c["import_id", "day", "known_on", "value"])
                query = query.filter_by(series_id=series.id).order_by("day", "known_on")
                for entry_id, day, known_on, value in self.connection.execute(query):
                    rows_by_entry[entry_id].append((day.toordinal(), known_on.toordinal(), value))
            for entry_id in rows_by_entry.keys() & entries.keys():
                entry = entries[entry_id]
                days, known_on, values = np.array(rows_by_entry[entry_id], float).T
                is_explicit = np.full(len(days), entry.undone_at is not None)
                bits = np.where(is_explicit, values, 0.0).view(np.int64)
                details = _pack_columns(days.astype(int), known_on.astype(int), is_explicit, bits)
                origin = 1 if entry.kind == "correction" else 2 if has_stays else 0
                ordinals = map(int, (known_on.max(), days[0], days[-1]))
                assertions.append((series.id, origin, entry_id, *ordinals, details))
                links.add((entry_id, series.site_id))
            self.insert_rows("count_assertions", assertions)
        self.insert_rows("ledger_entry_sites", sorted(links))

    def link_quarantined_values(self) -> None:
        """A value came with the import that followed its arrival, if that has its label."""
        labels = {row.id: row.label for row in self.read_rows("ledger_entries")}
        arrivals = {(row.after_import, row.label) for row in self.read_rows("quarantined_values")}
        for entry_id, label in arrivals:
            if labels.get(entry_id + 1) == label:
                key = {"after_import": entry_id, "label": label}
                self.update_rows("quarantined_values", key, entry_ids=[entry_id + 1])

    def convert_plan(self) -> None:
        """Beds and settings form one baseline entry, and each unit change an entry of its own."""
        baseline_id = self.add_entry("baseline", "", set())
        members = defaultdict(list)
        for site_id, pool in self.read_rows("pool_members"):
            members[pool].append(site_id)
        settings = [
            *(("threshold", *row[:3], list(row[3:])) for row in self.read_rows("thresholds")),
            *(("pool", None, "", name, site_ids) for name, site_ids in members.items()),
            *(("nurse_ratio", row[0], "", "", row[1]) for row in self.read_rows("nurse_ratios")),
        ]
        self.insert_rows("plan_settings", [(baseline_id, *setting) for setting in settings])
        self.convert_unit_changes(baseline_id)
        for key, schedule in self.schedules.items():
            if steps := sorted(schedule.items()):
                ordinals = [day.toordinal() for day, _ in steps]
                periods = _pack_columns(ordinals, ordinals, [beds for _, beds in steps])
                self.insert_rows("bed_assertions", [(*key, baseline_id, "usual", periods)])
                figures = [(*key, baseline_id, day, day, beds, False) for day, beds in steps]
                self.insert_rows("bed_figures", figures)

    def convert_unit_changes(self, baseline_id: int) -> None:
        """The kind of a change is known only from its description."""
        changes = self.read_rows("unit_changes")
        values: dict[int, dict[str, Any]] = {change.id: {} for change in changes}
        # Newest first, to take back the copies of beds in the reverse of the order that made them.
        for change, following in reversed(list(zip_longest(changes, changes[1:]))):
            text, site = change.description, self.sites[change.site_id]
            if change.new_name or change.new_parent_id:
                values[change.id] = {
                    "kind": "rename" if change.new_name else "move",
                    "old_name": site.path.rpartition(" / ")[2],
                    "old_parent_id": site.parent_id,
                    "is_waiting": True,
                }
            elif text.startswith("Merged into ") and following:
                is_exact = self.subtract_merged_beds(change.site_id, following.site_id, change.day)
                kind = "merge" if is_exact and site.closed_on == change.day else "close"
                values[change.id] = {"kind": kind, "target_id": following.site_id}
            elif text.startswith("Split from ") and following:
                beds = self.restore_split_beds(following.site_id, change.site_id, change.day)
                values[change.id] = {"kind": "open"}
                values[following.id] = {"kind": "split", "target_id": change.site_id, "beds": beds}
            elif text in _KINDS:
                values[change.id] = {"kind": _KINDS[text]}
        self.drop_superseded_closures(changes, values)
        self.convert_reopenings(changes, values)
        entry_id = baseline_id
        for change in changes:
            change_values, text = values[change.id], change.description
            if text.startswith(("Renamed from ", "Moved from ")):
                entry_id = baseline_id
            elif not text.startswith(("Took in ", "Split off ", "Lost ", "Gained ")):
                summary = f"{self.sites[change.site_id].path}: {text}, from {change.day}"
                entry_id = self.add_entry("unit_change", summary, {change.site_id})
            elif text.startswith(("Took in ", "Split off ")):
                self.insert_rows("ledger_entry_sites", [(entry_id, change.site_id)])
            self.update_rows("unit_changes", {"id": change.id}, entry_id=entry_id, **change_values)

    def drop_superseded_closures(
        self, changes: Sequence[sa.Row], values: dict[int, dict[str, Any]]
    ) -> None:
        """A closure that was cancelled or given another day becomes a note."""
        closure_ids: dict[int, int] = {}
        for change in changes:
            is_closure = values[change.id].get("kind") in ("close", "merge")
            if is_closure or change.description in ("Closure cancelled", "Reopened"):
                earlier_id = closure_ids.pop(change.site_id, None)
                if earlier_id and change.description != "Reopened":
                    values[earlier_id] = {}
            if is_closure:
                closure_ids[change.site_id] = change.id

    def convert_reopenings(
        self, changes: Sequence[sa.Row], values: dict[int, dict[str, Any]]
    ) -> None:
        """A reopening had overwritten the site's opening day, and erased its closure."""
        for site_id in {change.site_id for change in changes if change.description == "Reopened"}:
            days, closures = {}, []
            for change in changes:
                if change.site_id == site_id:
                    days[kind := values[change.id].get("kind")] = change.day
                    if kind == "reopen" and "close" in days:
                        closures.append([days.pop("close").isoformat(), change.day.isoformat()])
            self.update_rows(
                "sites", {"id": site_id}, opened_on=days.get("open"), closures=closures
            )

    def subtract_merged_beds(self, source_id: int, target_id: int, day: date) -> bool:
        """Take the source's beds out of the target's. Change nothing unless that is exact."""
        if self.sites[source_id].closed_on != day:
            return False
        replacements = {}
        for key in [key for key in self.schedules if key[0] == source_id]:
            target_key = (target_id, key[1], key[2])
            source, target = self.schedules[key], self.schedules.get(target_key, {})
            own = {start: beds for start, beds in target.items() if start < day}
            for start in sorted(start for start in {day, *source, *target} if start >= day):
                total = _get_beds(target, start)
                if total is None or (beds := total - (_get_beds(source, start) or 0)) < 0:
                    return False
                if beds != _get_beds(own, start):
                    own[start] = beds
            replacements[target_key] = own
        self.schedules |= replacements
        return True

    def restore_split_beds(self, source_id: int, target_id: int, day: date) -> int | None:
        """Return the beds that the new unit took, after giving them back to the source."""
        source = self.schedules[source_id, "all", "census"]
        target = self.schedules[target_id, "all", "census"]
        if day not in source or day not in target:
            return None
        beds = target.pop(day)
        source |= {start: count + beds for start, count in source.items() if start >= day}
        if source[day] == _get_beds(source, day - timedelta(1)):
            del source[day]
        return beds


def _get_beds(schedule: dict[date, int], day: date) -> int | None:
    return schedule.get(max((start for start in schedule if start <= day), default=date.min))
