"""The API's reference, drawn from its OpenAPI document with nothing fetched from outside."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import iter_route_contexts

from app.web.dependencies import get_required_role
from app.web.rendering import render_page

router = APIRouter()

MAIN_GROUPS = ("Forecasts", "Capacity", "Data", "Refits")


@router.get("/docs")
def render_api_reference(request: Request) -> Response:
    document = request.app.openapi()
    roles = {
        route.name: get_required_role(route.dependant)
        for route in iter_route_contexts(request.app.routes)
        if route.path and route.path.startswith("/api/")
    }
    groups: dict[str, list[dict[str, Any]]] = defaultdict(list, {tag: [] for tag in MAIN_GROUPS})
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["Other"])[0]
            role = roles[operation["operationId"]]
            groups[tag].append(operation | {"path": path, "method": method.upper(), "role": role})
    return render_page(
        request,
        "reference.html",
        groups=groups,
        description=request.app.description,
        schemas=document["components"]["schemas"],
    )
