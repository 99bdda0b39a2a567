"""Pagination and file downloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import quote

import pandas as pd
from fastapi import Depends, Query, Response
from pydantic import BaseModel, Field

from app.core.csv_export import to_safe_csv
from app.core.errors import InputError
from app.web.dependencies import AuditTrail

MAX_PAGE_SIZE = 10_000
MAX_CSV_ROWS = 1_000_000


class Page[Item](BaseModel):
    items: list[Item]
    total: int = Field(description="Items on all pages together.")
    offset: int
    limit: int
    next_offset: int | None = Field(description="The next page's `offset`; null on the last page.")


@dataclass(frozen=True)
class Pagination:
    offset: int
    limit: int

    def slice_items[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset : self.offset + self.limit]

    def build_page[Item](self, items: Sequence[Item], total: int | None = None) -> Page[Item]:
        """Slice `items` to this page, unless `total` is given for already sliced items."""
        if total is None:
            items, total = self.slice_items(items), len(items)
        end = self.offset + self.limit
        return Page(
            items=list(items),
            total=total,
            offset=self.offset,
            limit=self.limit,
            next_offset=end if end < total else None,
        )


Offset = Annotated[int, Query(ge=0, le=10**9, description="Items to skip.")]


async def _parse_pagination(
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE, description="Items on a page.")] = 1000,
) -> Pagination:
    return Pagination(offset, limit)


Paging = Annotated[Pagination, Depends(_parse_pagination)]
Format = Annotated[Literal["json", "csv"], Query(description="CSV comes whole, not in pages.")]
CSV_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}


def build_download_response(
    content: bytes, filename: str, media_type: str, audit: AuditTrail
) -> Response:
    audit.record_export(filename)
    name = quote(filename, safe="")
    disposition = f'filename="{name}"' if name == filename else f"filename*=UTF-8''{name}"
    headers = {"Content-Disposition": f"attachment; {disposition}"}
    return Response(content, headers=headers, media_type=media_type)


def build_csv_response(table: pd.DataFrame, filename: str, audit: AuditTrail) -> Response:
    text = to_safe_csv(table)
    # Excel reads UTF-8 only after a byte order mark, which other readers are better off without.
    content = text.encode("ascii" if text.isascii() else "utf-8-sig")
    return build_download_response(content, filename, "text/csv", audit)


def to_dataframe(schema: type[BaseModel], items: Sequence[BaseModel]) -> pd.DataFrame:
    rows = [item.model_dump(mode="json") for item in items]
    return pd.DataFrame(rows, columns=list(schema.model_fields), dtype=object)


def build_list_response[Item: BaseModel](
    schema: type[Item],
    items: Sequence[Item],
    filename: str,
    format: str,
    paging: Pagination,
    audit: AuditTrail,
) -> Page[Item] | Response:
    if format == "json":
        return paging.build_page(items)
    table = to_dataframe(schema, items).map(
        lambda cell: "; ".join(cell) if isinstance(cell, list) else cell
    )
    return build_csv_response(table, filename, audit)


def check_csv_size(row_count: int) -> None:
    if row_count > MAX_CSV_ROWS:
        raise InputError(
            f"That is {row_count:,} rows, and a CSV holds {MAX_CSV_ROWS:,} at most. Ask for less."
        )
