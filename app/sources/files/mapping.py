"""How a file's columns are to be read. Saved with sources, so its JSON is a stored format."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from app.core.errors import InputError
from app.sources.files.limits import MAX_COLUMNS
from app.sources.files.presets import PRESET_MAPPINGS

Text = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00-\x1f]*$")]
NonEmptyText = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalSeparator = Literal[".", ","]

# Values of `sheet`. No real sheet name may hold an asterisk.
ALL_SHEETS = "*"
SHEETS_AS_UNITS = "*units"


class ColumnMapping(BaseModel):
    """Whatever is left unset is worked out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    site: NonEmptyText | None = Field(
        default=None, description="The file's site, or the parent of those it names."
    )
    cohort: NonEmptyText | None = Field(
        default=None, description="The cohort of rows that name none."
    )
    measure: NonEmptyText | None = Field(
        default=None, description="What a value column or ward columns count."
    )
    columns: dict[Text, NonEmptyText] = Field(
        default={},
        max_length=MAX_COLUMNS,
        description="Each header's role, or the measure it holds.",
    )
    other_columns: Literal["guess", "ignore"] = Field(
        default="guess", description="What to do with numbers in columns that are not listed."
    )
    names: dict[Text, NonEmptyText] = Field(
        default={}, description="Our names for its sites, units and measures."
    )
    where: dict[Text, Text] = Field(default={}, description="Keep only rows with these cells.")
    broadest: list[Text] = Field(
        default=[], description="Keep rows where these are blank, if any are."
    )
    sheet: Text | None = Field(
        default=None, description="A sheet's name, * for all, *units for one each."
    )
    date_order: DateOrder | None = None
    decimal: DecimalSeparator | None = None
    repeats: Literal["sum", "mean", "max", "last"] | None = Field(
        default=None, description="How to combine several rows for one day."
    )
    totals: Literal["keep", "ignore"] | None = Field(
        default=None, description="What to do with a total that differs from its units."
    )
    labels: dict[Text, Literal["unit", "staffed_beds", "ignore"]] = Field(
        default={}, description="What a name that stands among the units is."
    )
    skip_rows: list[NonEmptyText] = Field(
        default=[], description="Leave out rows that have these texts instead of a date."
    )
    occupancy: Literal["percent", "patients"] | None = Field(
        default=None, description="What a column of occupancy holds."
    )
    zeros: Literal["keep", "missing", "empty_days"] | None = Field(
        default=None, description="Which zeros are days not filled in: none, all, or whole days."
    )
    weekly_totals: Literal["spread", "keep"] | None = Field(
        default=None, description="What to do with weekly totals that follow daily counts."
    )
    shift_days: int = Field(default=0, ge=-100_000, le=366, description="Days to add to each date.")
    shifted: list[NonEmptyText] = Field(
        default=[], description="The measures to shift, if not all."
    )
    icu_units: list[NonEmptyText] = Field(
        default=[], description="Intensive care units whose names do not say so."
    )
    classes: list[NonEmptyText] = Field(
        default=[], description="The patient classes that occupy a bed."
    )
    open_stays: Literal["snapshot", "admissions"] | None = Field(
        default=None, description="Whether a file with no discharges lists everyone in a bed."
    )
    long_stays: Literal["count", "end"] | None = Field(
        default=None, description="What to do with open stays far longer than the finished ones."
    )

    @field_validator("skip_rows", "broadest", "shifted", "icu_units", "classes", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    def map_name(self, text: str) -> str:
        """Our name for a site, unit or measure as the file spells it."""
        folded_text = text.casefold()
        return next((new for old, new in self.names.items() if old.casefold() == folded_text), text)

    def merge_fields(self, /, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied. None is ignored, and dictionaries are
        merged.
        """
        fields = self.model_dump(exclude_defaults=True)
        for name, value in changes.items():
            if isinstance(value, dict) and isinstance(fields.get(name), dict):
                fields[name] |= value
            elif value is not None:
                fields[name] = value
        try:
            return self.model_validate(fields)
        except ValidationError as error:
            first_error = error.errors()[0]
            field = ".".join(map(str, first_error["loc"]))
            raise InputError(f"The mapping's {field!r} is wrong: {first_error['msg']}.") from None

    def apply_defaults(self, defaults: dict[str, Any]) -> Self:
        return (
            type(self)()
            .merge_fields(**defaults)
            .merge_fields(**self.model_dump(exclude_defaults=True))
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls().merge_fields(**_parse_json_fields(text))

    @classmethod
    def from_lines(cls, lines: Iterable[str]) -> Self:
        """Each line is a ready mapping's name, a JSON object or `field=value`; later ones win."""
        mapping = cls()
        for line in filter(None, map(str.strip, lines)):
            mapping = mapping.merge_fields(**_parse_line(line))
        return mapping

    @classmethod
    def from_options(cls, options: Iterable[str] | None) -> Self:
        """Like `from_lines`, but on the command line an option may also name a JSON file."""
        return cls.from_lines(map(_expand_file_option, options or []))


class ScheduledMapping(ColumnMapping):
    """The mapping of a scheduled pull, which a question stops until someone answers it."""


def _expand_file_option(option: str) -> str:
    if not option.lower().endswith(".json"):
        return option
    try:
        return Path(option).read_text("utf-8-sig")
    except OSError, UnicodeError:
        raise InputError(f"The mapping file {option} cannot be read as UTF-8 text.") from None


def _parse_line(line: str) -> dict[str, Any]:
    if line in PRESET_MAPPINGS:
        return PRESET_MAPPINGS[line]
    if line.startswith("{"):
        return _parse_json_fields(line)
    if "=" not in line:
        raise InputError(
            f"The mapping {line[:60]!r} is not a field=value pair, JSON or one of "
            f"{', '.join(PRESET_MAPPINGS)}."
        )
    target, value = map(str.strip, line.split("=", 1))
    field, is_entry, key = target.partition(".")
    return {field: {key: value} if is_entry else value}


def _parse_json_fields(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The mapping is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InputError('A mapping is a JSON object, such as {"date_order": "dmy"}.')
    return fields
