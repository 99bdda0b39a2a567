"""Request schemas for notes."""

from typing import Annotated

from pydantic import Field

from app.web.fields import SINGLE_LINE_PATTERN, Day, Schema, SitePath


class NewNote(Schema):
    site: SitePath
    day: Day
    text: Annotated[str, Field(min_length=1, max_length=300, pattern=SINGLE_LINE_PATTERN)]
