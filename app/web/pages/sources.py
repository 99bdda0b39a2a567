"""The admin's pages for sources."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import Connection

from app.services.ingestion import source_management
from app.services.ingestion.source_config import INBOX_NAME
from app.sources.configuration import describe_source_kind, get_setting_schemas, get_source_class
from app.sources.kinds import get_source_kinds
from app.sources.states import STATES
from app.sources.suggestions import Location, build_suggestions
from app.store.observations.sources import SavedSource, list_saved_sources
from app.store.sites.sites import read_sites
from app.web.dependencies import Admin, Config, Db, Now, Store, Today
from app.web.fields import Id, Name
from app.web.forms.schema_form import SubmittedForm, build_source_controls, parse_source_settings
from app.web.rendering import build_redirect, render_page
from app.web.views.sources import to_source_state

router = APIRouter(prefix="/admin/sources")


Kind = Annotated[Name, Form()]
SavedId = Annotated[Id | None, Form()]


@router.get("")
def render_sources_page(
    request: Request, db: Db, database: Store, settings: Config, _: Admin, today: Today
) -> Response:
    return render_page(
        request,
        "admin/sources.html",
        sources=[to_source_state(database, source, today) for source in list_saved_sources(db)],
        kinds=get_source_kinds(),
        about=describe_source_kind,
        states=STATES,
        sites=read_sites(db),
        data_dir=settings.data_dir.resolve(),
        nightly_time=settings.nightly_time,
    )


@router.get("/suggestions")
def render_suggestions_page(
    request: Request, location: Annotated[Location, Query()], db: Db, _: Admin
) -> Response:
    return render_page(
        request,
        "admin/source_suggestions.html",
        place=location,
        suggestions=build_suggestions(location),
        added={source.name for source in list_saved_sources(db)},
        kinds=get_source_kinds(),
        about=describe_source_kind,
    )


@router.get("/new")
def render_new_source_page(
    request: Request, kind: Name, db: Db, _: Admin, name: Name | None = None
) -> Response:
    """The query may hold settings, as a suggestion's link does, but never an address."""
    query = request.query_params
    values = {
        setting: "\n".join(query.getlist(setting))
        for setting in get_setting_schemas(kind)
        if setting in query and not setting.endswith("address")
    }
    site = get_source_class(kind).model_fields.get("site")
    if site and site.is_required():
        values.setdefault("site", next(iter(read_sites(db)), ""))
    return _render_source_form(request, db, kind, name or get_source_class(kind).title, values)


@router.get("/{source_id}")
def render_source_page(request: Request, source_id: Id, db: Db, _: Admin) -> Response:
    source = source_management.get_source(db, source_id)
    return _render_source_form(request, db, source.kind, source.name, source.settings, source)


@router.post("")
def save_source(
    request: Request,
    form: SubmittedForm,
    kind: Kind,
    name: Annotated[Name, Form()],
    db: Db,
    settings: Config,
    principal: Admin,
    id: SavedId = None,
) -> Response:
    values = parse_source_settings(kind, form)
    enabled = "enabled" in form
    if id:
        source_management.update_source(
            db, principal, settings, id, name=name, kind=kind, values=values, enabled=enabled
        )
    else:
        source_management.create_source(
            db, principal, settings, name=name, kind=kind, values=values, enabled=enabled
        )
    suffix = " It will be pulled within a minute." if enabled else ""
    return build_redirect(request, router.prefix, f"Saved.{suffix}")


@router.post("/test")
def preview_source(
    request: Request,
    form: SubmittedForm,
    kind: Kind,
    database: Store,
    settings: Config,
    principal: Admin,
    id: SavedId = None,
) -> Response:
    values = parse_source_settings(kind, form)
    preview = source_management.preview_source(database, principal, settings, kind, values, id)
    return render_page(request, "admin/source_preview.html", preview=preview)


@router.post("/{source_id}/pull")
def pull_source(request: Request, source_id: Id, db: Db, principal: Admin, now: Now) -> Response:
    source = source_management.request_pull(db, principal, source_id, now)
    return build_redirect(request, router.prefix, f"{source.name} will be pulled within a minute.")


@router.post("/{source_id}/remove")
def remove_source(request: Request, source_id: Id, db: Db, principal: Admin) -> Response:
    source_management.delete_source(db, principal, source_id)
    return build_redirect(request, router.prefix, "Removed. What it loaded stays.")


def _render_source_form(
    request: Request,
    db: Connection,
    kind: str,
    name: str,
    values: dict[str, Any],
    source: SavedSource | None = None,
) -> Response:
    return render_page(
        request,
        "admin/source.html",
        kind=kind,
        model=get_source_class(kind),
        about=describe_source_kind(kind),
        name=name,
        saved=source,
        removable=source and source.name != INBOX_NAME,
        controls=build_source_controls(kind, values, source.secret_names if source else []),
        sites=read_sites(db),
    )
