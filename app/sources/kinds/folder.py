"""A watched directory of extracts. Its files are never changed, moved or deleted."""

import hashlib
import os
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from app.core.errors import InputError
from app.sources.errors import SourceError
from app.sources.fields import Line
from app.sources.files import SUFFIXES, read_file, read_files
from app.sources.source import Cursor, PullContext, SourceBatch, SourceBatches
from app.sources.tabular_source import TabularSource

INBOX = "inbox"
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".ndjson", ".hl7")
# Text that stops mid-line is more likely to have a stalled writer, so it waits this much longer.
MID_LINE_FACTOR = 4
BATCH_FILES = 2000
BATCH_BYTES = 50 * 2**20


class FileSignature(NamedTuple):
    modified_ns: int
    size: int

    @classmethod
    def from_path(cls, file: Path) -> FileSignature:
        status = file.stat()
        return cls(status.st_mtime_ns, status.st_size)


class PendingFile(NamedTuple):
    file: Path
    signature: FileSignature
    digest: str

    def to_cursor_entry(self) -> Cursor:
        return {"stamp": list(self.signature), "digest": self.digest}

    def is_unchanged(self) -> bool:
        return self.file.exists() and FileSignature.from_path(self.file) == self.signature


class Folder(TabularSource):
    """Loads each new or changed file in a folder on the server, within about a minute."""

    title = "Watched folder"
    watched = True
    time_limit_seconds = 1800

    path: Line = Field(title="Folder", description="A full path, or a name in the data folder.")
    pattern: Line = Field("*", title="File names", description="Such as census*.csv.")
    quiet_seconds: int = Field(
        15, ge=0, le=300, description="A file is loaded once it has not changed for this long."
    )

    def pull_batches(self, context: PullContext) -> SourceBatches:
        """The cursor has each file's signature and digest, and the error if it was rejected."""
        files = self._list_files(context)
        if context.preview:
            for file in list(files)[-1:]:
                yield SourceBatch(
                    read_file(file, file.name, self.build_column_mapping()), label=file.name
                )
            return
        file_states = {
            file.name: context.cursor[file.name] for file in files if file.name in context.cursor
        }
        changed = [f for f in files if file_states.get(f.name, {}).get("stamp") != list(files[f])]
        ready, read_errors, scanned_at = [], [], time.time()
        for file in changed:
            try:
                self._wait_until_stable(context, file, scanned_at)
                pending_file = PendingFile(file, files[file], _hash_file(file))
            except OSError as error:
                read_errors.append(f"{file.name} cannot be read: {error.strerror}.")
                continue
            if pending_file.digest == file_states.get(file.name, {}).get("digest"):
                file_states[file.name] = file_states[file.name] | pending_file.to_cursor_entry()
            else:
                ready.append(pending_file)
        for batch in _split_batches(ready):
            yield from self._load_batch(batch, file_states)
        if file_states != context.cursor:
            yield SourceBatch(None, file_states)
        errors = read_errors + [
            entry["error"] for entry in file_states.values() if "error" in entry
        ]
        if errors:
            suffix = f" {len(errors) - 1} more not loaded." if len(errors) > 1 else ""
            raise SourceError(errors[-1] + suffix)

    def _list_files(self, context: PullContext) -> dict[Path, FileSignature]:
        """List files oldest first, so that the newest extract takes precedence."""
        directory = context.data_dir / self.path
        try:
            if directory.resolve().parent == context.data_dir.resolve() and not context.preview:
                directory.mkdir(parents=True, exist_ok=True)
            files = {
                file: FileSignature.from_path(file)
                for file in directory.iterdir()
                if self._is_matching_file(file)
            }
        except OSError as error:
            raise SourceError(f"The folder {self.path} cannot be read: {error.strerror}.") from None
        ordered = sorted(files, key=lambda file: (files[file].modified_ns, file.name))
        return {file: files[file] for file in ordered if files[file].size}

    def _is_matching_file(self, file: Path) -> bool:
        name = file.name.lower()
        is_data = name.endswith(SUFFIXES) and not name.startswith((".", "~"))
        return is_data and fnmatch(name, self.pattern.lower()) and file.is_file()

    def _wait_until_stable(self, context: PullContext, file: Path, scanned_at: float) -> None:
        quiet_seconds = self.quiet_seconds * (
            MID_LINE_FACTOR if _has_partial_last_line(file) else 1
        )
        status = file.stat()
        # A copy may carry an old modification time, and a file server's clock may be wrong.
        changed_at = min(max(status.st_mtime, status.st_ctime), scanned_at)
        delay = max(changed_at + quiet_seconds, scanned_at + min(quiet_seconds, 1)) - time.time()
        if delay > 0:
            context.http_client.wait(delay)

    def _load_batch(self, pending_files: list[PendingFile], file_states: Cursor) -> SourceBatches:
        """Load the files together, since they may be parts of one history; bisect if that fails."""
        # A file that is still being written is left for the next scan.
        batch = [pending_file for pending_file in pending_files if pending_file.is_unchanged()]
        if not batch:
            return
        name, files = (
            batch[-1].file.name,
            [(pending_file.file, pending_file.file.name) for pending_file in batch],
        )
        loaded = {pending_file.file.name: pending_file.to_cursor_entry() for pending_file in batch}
        try:
            mapping = self.build_column_mapping(is_scheduled=True)
            parsed_files = [parsed_file for _, parsed_file in read_files(files, mapping)]
            if all(pending_file.is_unchanged() for pending_file in batch):
                label = f"{name} and {len(batch) - 1} more" if len(batch) > 1 else name
                yield SourceBatch(parsed_files, file_states | loaded, label)
                file_states |= loaded
        except InputError as error:
            if len(batch) > 1:
                for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                    yield from self._load_batch(half, file_states)
            elif batch[0].is_unchanged():
                cause = str(error) if name in str(error) else f"{name}: {error}"
                file_states[name] = loaded[name] | {"error": cause}


def _split_batches(pending_files: list[PendingFile]) -> Iterator[list[PendingFile]]:
    batch: list[PendingFile] = []
    size = 0
    for pending_file in pending_files:
        if size + pending_file.signature.size > BATCH_BYTES or len(batch) == BATCH_FILES:
            yield batch
            batch, size = [], 0
        batch.append(pending_file)
        size += pending_file.signature.size
    yield batch


def _hash_file(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _has_partial_last_line(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - 1, 0))
        return file.suffix.lower() in TEXT_SUFFIXES and stream.read() not in (b"\n", b"\r", b"\0")
