"""Opens a file, unpacking it if need be, within the stated limits."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes

from app.core.errors import InputError
from app.runtime.sandbox import ResourceLimits, Sandbox, SandboxTerminatedError
from app.sources.files import limits
from app.sources.files.limits import MEGABYTE
from app.sources.workbook_worker import read_sheets_as_json

type FileSource = bytes | Path

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".gz", ".zip"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".hl7", ".ndjson"),
)

_GZIP, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_ENCODING_SAMPLE_BYTES = 16 * MEGABYTE
_MAX_LINE_LENGTH = 100_000
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    LZMAError,
    EOFError,
    NotImplementedError,
)


@contextmanager
def open_decompressed(source: FileSource, name: str) -> Iterator[IO[bytes]]:
    """The file's bytes; for gzip its content, and for a zip the one data file inside."""
    try:
        with ExitStack() as stack:
            raw = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
            stream: IO[bytes] = stack.enter_context(raw)
            if not stream.seekable():
                stream = io.BytesIO(stream.read(limits.MAX_FILE_BYTES + 1))
            prefix = peek_bytes(stream, 4)
            if prefix.startswith(_GZIP):
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
            elif prefix == _ZIP:
                stream = _open_zip_member(stream, name)
            yield stream
    except _CORRUPTION_ERRORS:
        raise InputError(f"{name} is damaged or cut short.") from None
    except UnicodeError:
        raise InputError(f"{name} mixes text encodings. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or 'it is damaged'}.") from None


def peek_bytes(stream: IO[bytes], size: int) -> bytes:
    prefix = stream.read(size)
    stream.seek(0)
    return prefix


def is_workbook(stream: IO[bytes]) -> bool:
    return peek_bytes(stream, 4) in (_ZIP, _OLD_EXCEL)


def read_workbook_sheets(stream: IO[bytes], name: str) -> dict[str, list[list[str]]]:
    """The text of each visible sheet."""
    data = stream.read(limits.MAX_FILE_BYTES + 1)
    if len(data) > limits.MAX_FILE_BYTES:
        raise build_too_large_error(name)
    max_memory_bytes = limits.MAX_WORKBOOK_MEMORY
    sandbox_limits = ResourceLimits(limits.MAX_WORKBOOK_SECONDS, max_memory_bytes // MEGABYTE)
    try:
        # Not a pooled sandbox: the address-space limit would persist into model fits.
        with closing(Sandbox()) as sandbox:
            sheets_json = sandbox.call_function(
                sandbox_limits, read_sheets_as_json, data, max_memory_bytes
            )
    except SandboxTerminatedError, RuntimeError:
        raise InputError(
            f"{name} cannot be opened as a workbook: it is damaged, has a password, or its used "
            f"range needs over {max_memory_bytes // MEGABYTE:,} MB. Save it as CSV."
        ) from None
    return cast(dict[str, list[list[str]]], json.loads(sheets_json))


class BoundedText(io.TextIOBase):
    """A file's text, refused once it passes the size limit."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        # The sample must not end in the middle of a character.
        sample = peek_bytes(stream, _ENCODING_SAMPLE_BYTES)
        if len(sample) == _ENCODING_SAMPLE_BYTES:
            sample = sample.rstrip(bytes(range(128, 256)))
        match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if match is None:
            raise _build_not_text_error(name)
        encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
        self._text = io.TextIOWrapper(stream, encoding)
        self._name = name
        self._size = 0
        self._size_limit = limits.MAX_FILE_BYTES
        self.last_line = ""
        """What has been read since the last line end."""

    def read(self, size: int | None = -1) -> str:
        text = self._text.read(self._size_limit + 1 if size is None or size < 0 else size)
        self._size += len(text)
        if self._size > self._size_limit:
            raise build_too_large_error(self._name)
        if "\0" in text:
            raise _build_not_text_error(self._name)
        self.last_line = (self.last_line + text).rpartition("\n")[2][-_MAX_LINE_LENGTH:]
        return text

    def peek_text(self, size: int) -> str:
        """Return the first `size` characters and rewind."""
        text = self.read(size)
        self._text.seek(0)
        self._size, self.last_line = 0, ""
        return text

    def extend_size_limit(self) -> None:
        """Allow another `MAX_FILE_BYTES`, up to `MAX_FILTERED_BYTES`, for readers that discard most
        rows.
        """
        self._size_limit = min(self._size + limits.MAX_FILE_BYTES, limits.MAX_FILTERED_BYTES)


def build_too_large_error(name: str) -> InputError:
    return InputError(
        f"{name} is too large. The limits are {limits.MAX_FILE_BYTES // MEGABYTE} MB, "
        f"{limits.MAX_ROWS:,} rows, {limits.MAX_COLUMNS:,} columns and {limits.MAX_CELLS:,} cells. "
        'Split it, or keep only some rows with the mapping "where.COLUMN=TEXT".'
    )


def _build_not_text_error(name: str) -> InputError:
    return InputError(f"{name} is not a CSV file or a workbook.")


def _open_zip_member(stream: IO[bytes], name: str) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    if _WORKBOOK_PARTS & set(archive.namelist()):
        if sum(part.file_size for part in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            limit = limits.MAX_WORKBOOK_BYTES // MEGABYTE
            raise InputError(f"{name} expands to more than {limit} MB. Save it as CSV.")
        stream.seek(0)
        return stream
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/")
        and not Path(member.filename).name.lower().startswith((".", "readme"))
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise InputError(f"{name} must hold exactly one data file, with no password. Unzip it.")
    if members[0].header_offset < 0:
        raise zipfile.BadZipFile
    return archive.open(members[0])
