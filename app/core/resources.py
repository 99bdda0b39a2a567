"""Locations of the templates, static files and migrations."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel carries these directories inside the package; a checkout has them beside it.
_ROOT = (
    _PACKAGE_DIRECTORY
    if (_PACKAGE_DIRECTORY / "migrations").is_dir()
    else _PACKAGE_DIRECTORY.parent
)

TEMPLATE_DIRECTORY = _ROOT / "templates"
STATIC_DIRECTORY = _ROOT / "static"
MIGRATION_DIRECTORY = _ROOT / "migrations"
