"""The settings of sources whose data comes as a table to be read through a column mapping."""

from typing import Self

from pydantic import Field, model_validator

from app.sources.fields import Cohort, LongText, SiteName
from app.sources.files import ColumnMapping
from app.sources.files.mapping import ScheduledMapping
from app.sources.source import Source


class TabularSource(Source):
    site: SiteName | None = Field(
        None, title="Site", description="For rows that name no site, or the parent of those named."
    )
    cohort: Cohort | None = Field(None, description="For rows that name no cohort.")
    mapping: LongText = Field(
        "",
        title="Column mapping",
        description="Only if Test asks for one. A setting on each line, such as date_order=dmy, "
        "columns.Occupied=census or shift_days=-1.",
    )

    def build_column_mapping(self, is_scheduled: bool = False) -> ColumnMapping:
        lines = [self.mapping] if self.mapping.startswith("{") else self.mapping.splitlines()
        mapping_class = ScheduledMapping if is_scheduled else ColumnMapping
        return mapping_class.from_lines(lines).merge_fields(site=self.site, cohort=self.cohort)

    @model_validator(mode="after")
    def _validate_mapping(self) -> Self:
        self.build_column_mapping()
        return self
