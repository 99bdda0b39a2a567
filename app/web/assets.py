"""Style sheets, scripts and Plotly, served from memory, compressed once and cached for good."""

import gzip
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from app.core.resources import STATIC_DIRECTORY

# The `mimetypes` module believes the Windows registry, which may call a script plain text.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter()


@cache
def _list_asset_paths() -> dict[str, Path]:
    files = {
        path.relative_to(STATIC_DIRECTORY).as_posix(): path
        for path in STATIC_DIRECTORY.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    return files | {"plotly.min.js": Path(plotly.origin).parent / "package_data" / "plotly.min.js"}


@cache
def compute_fingerprint(name: str) -> str:
    """Return a content hash for the asset's URL, for cache busting."""
    return hashlib.sha256(_list_asset_paths()[name].read_bytes()).hexdigest()[:12]


@cache
def _compress_asset(name: str) -> bytes:
    return gzip.compress(_list_asset_paths()[name].read_bytes(), compresslevel=5)


@router.get("/static/{name:path}")
def serve_asset(request: Request, name: str) -> Response:
    if name not in _list_asset_paths():
        raise HTTPException(404, "There is no such file.")
    path = _list_asset_paths()[name]
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(path.read_bytes(), headers=headers, media_type=_MEDIA_TYPES[path.suffix])
    headers["Content-Encoding"] = "gzip"
    return Response(_compress_asset(name), headers=headers, media_type=_MEDIA_TYPES[path.suffix])
