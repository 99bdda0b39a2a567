"""Reading and exporting the audit log."""

from datetime import datetime
from functools import partial
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from app.services.accounts import audit as audit_service
from app.store.auth.audit_log import AuditRecord
from app.web.dependencies import Admin, Audit, Config, Db
from app.web.fields import Day
from app.web.responses import (
    CSV_RESPONSES,
    MAX_CSV_ROWS,
    Format,
    Page,
    Paging,
    build_csv_response,
    check_csv_size,
)

router = APIRouter(tags=["Accounts"])


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str
    address: str | None = Field(description="The caller's network address.")
    action: str = Field(description="Such as `sign_in`, `user.create` or `export`.")
    detail: str


@router.get("/audit", response_model=Page[AuditEntry], responses=CSV_RESPONSES)
def list_audit_entries(
    db: Db,
    principal: Admin,
    settings: Config,
    paging: Paging,
    audit: Audit,
    start: Annotated[Day | None, Query(description="The first day wanted.")] = None,
    end: Annotated[Day | None, Query(description="The last day wanted.")] = None,
    format: Format = "json",
) -> Page[AuditEntry] | Response:
    """Sign-ins, changes and exports, newest first."""
    read_entries = partial(audit_service.list_audit_entries, db, principal, settings, start, end)
    if format == "json":
        entries, total = read_entries(paging.limit, paging.offset)
        return paging.build_page([AuditEntry(**entry._asdict()) for entry in entries], total)
    _, total = read_entries(limit=0)
    check_csv_size(total)
    entries, _ = read_entries(limit=MAX_CSV_ROWS)
    return build_csv_response(
        pd.DataFrame(entries, columns=list(AuditRecord._fields)), "audit.csv", audit
    )
