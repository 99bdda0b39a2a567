"""The shared Jinja environment for pages, emails and files. Text is escaped by default."""

import jinja2

from app.core import formatting
from app.core.resources import TEMPLATE_DIRECTORY

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
    autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(formatting.FILTERS)
