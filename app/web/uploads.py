"""The dependency that receives an uploaded file and its column mapping."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, File, Form, Request, UploadFile

from app.sources.files import (
    MAX_FILE_BYTES,
    ColumnMapping,
    ParsedFile,
    Preview,
    preview_file,
    read_file,
)
from app.web.dependencies import Planner
from app.web.fields import Name, SitePath

# The spare megabyte is for the form around the file.
UPLOAD_LIMITS: dict[str, Any] = {
    "max_body_size": MAX_FILE_BYTES + 2**20,
    "form_limits": {"max_files": 1, "max_fields": 20},
}
# One thread, because the allocator retains freed memory per thread: about one file's size each.
_PARSER_EXECUTOR = ThreadPoolExecutor(1)


@dataclass(frozen=True)
class Upload:
    content: bytes
    name: str
    mapping: ColumnMapping

    def parse_file(self) -> ParsedFile:
        return _PARSER_EXECUTOR.submit(read_file, self.content, self.name, self.mapping).result()

    def build_preview(self) -> Preview:
        return _PARSER_EXECUTOR.submit(preview_file, self.content, self.name, self.mapping).result()


async def _receive_upload(
    request: Request,
    principal: Planner,
    file: Annotated[UploadFile, File(description="CSV or Excel; CSV may be compressed.")],
    site: Annotated[SitePath | None, Form(description="The file's site, or their parent.")] = None,
    cohort: Annotated[Name | None, Form(description="The cohort of rows that name none.")] = None,
    mapping: Annotated[
        str, Form(description="A column mapping as JSON, or a ready one's name.")
    ] = "",
) -> AsyncIterator[Upload]:
    column_mapping = ColumnMapping.from_lines([mapping])
    name = "".join(filter(str.isprintable, file.filename or ""))[-200:] or "upload"
    # Files are read one at a time, which bounds the memory that they take.
    async with request.app.state.upload_lock:
        yield Upload(await file.read(), name, column_mapping.merge_fields(site=site, cohort=cohort))


UploadedFile = Annotated[Upload, Depends(_receive_upload, scope="function")]
