"""Parses CSV files, workbooks, HL7 messages and FHIR exports."""

from app.sources.files.decompression import SUFFIXES
from app.sources.files.inputs import read_inputs, read_observations
from app.sources.files.limits import MAX_FILE_BYTES
from app.sources.files.mapping import ColumnMapping
from app.sources.files.preview import Preview, preview_file
from app.sources.files.reader import (
    ParsedFile,
    read_file,
    read_files,
    read_table,
)

__all__ = [
    "MAX_FILE_BYTES",
    "SUFFIXES",
    "ColumnMapping",
    "ParsedFile",
    "Preview",
    "preview_file",
    "read_file",
    "read_files",
    "read_inputs",
    "read_observations",
    "read_table",
]
