"""Template rendering, URLs, redirects and cookies."""

import itertools
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from app.core import formatting
from app.core.templating import TEMPLATES
from app.web import assets
from app.web.navigation import build_navigation

_FLASH_COOKIE = "wardcast_flash"
# Counted across requests, since part of one page may be put into another.
_field_numbers = itertools.count(1)


def build_url(request: Request, path: str, /, **query: Any) -> str:
    """`path` under the prefix that Wardcast is served from. Query values of None are left out."""
    parameters = {name: value for name, value in query.items() if value is not None}
    suffix = f"?{urlencode(parameters, doseq=True)}" if parameters else ""
    return f"{request.scope['root_path']}{path}{suffix}"


def get_route_path(request: Request) -> str:
    """The requested path without the prefix."""
    return request.scope["path"].removeprefix(request.scope["root_path"])


def render_page(
    request: Request, template: str, /, status_code: int = 200, **context: Any
) -> Response:
    settings = request.app.state.settings
    flash = request.cookies.get(_FLASH_COOKIE)
    base_context = {
        "request": request,
        "root": request.scope["root_path"],
        "here": get_route_path(request),
        "build_navigation": build_navigation,
        "url": partial(build_url, request),
        "static": lambda name: build_url(
            request, f"/static/{name}", v=assets.compute_fingerprint(name)
        ),
        "next_id": lambda: f"field-{next(_field_numbers)}",
        "principal": getattr(request.state, "principal", None),
        "today": settings.get_today(),
        "zone": settings.zone,
        "demo": settings.demo,
        "flash": flash and unquote(flash),
    }
    response = HTMLResponse(
        TEMPLATES.get_template(template).render(base_context | context), status_code
    )
    if flash:
        set_cookie(request, response, _FLASH_COOKIE, "", max_age=0)
    return response


def build_redirect(
    request: Request, path: str, message: str | None = None, /, **query: Any
) -> Response:
    """Return the response to a form submission. `message` is flashed on the next page."""
    location = build_url(request, path, **query)
    response: Response
    if is_json_requested(request):
        response = JSONResponse({"location": location})
    else:
        response = RedirectResponse(location, 303)
    if message:
        set_cookie(request, response, _FLASH_COOKIE, quote(message[:400], safe=""), max_age=60)
    return response


def is_json_requested(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def set_cookie(
    request: Request, response: Response, name: str, value: str, max_age: int | None = None
) -> None:
    response.set_cookie(
        name,
        value,
        max_age=max_age,
        path=request.scope["root_path"] or "/",
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )


TEMPLATES.filters["moment"] = jinja2.pass_context(
    lambda context, value: formatting.format_timestamp(value, context["zone"])
)
