"""Builds form controls from the JSON Schema of model or source settings, and parses the form."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData

from app.core.errors import InputError
from app.sources.configuration import get_setting_schemas, get_source_class

SETTING_PREFIX = "setting."
REMOVE_PREFIX = "remove."
_INPUT_TYPES = {"boolean": "checkbox", "integer": "number", "number": "number"}

type JsonSchema = Mapping[str, Any]


@dataclass(frozen=True)
class Control:
    name: str
    label: str
    hint: str | None
    json_type: str
    input_type: str
    """An HTML input type, "textarea" or "select"."""
    value: Any
    default: Any
    options: list[tuple[str, str]]
    """The value and label of each option."""
    minimum: float | None
    maximum: float | None
    is_secret: bool
    is_required: bool = False
    is_saved: bool = False
    """Whether a secret is stored for this setting."""


async def _read_form(request: Request) -> FormData:
    return await request.form(max_files=0)


SubmittedForm = Annotated[FormData, Depends(_read_form)]


def build_controls(
    properties: Mapping[str, JsonSchema], values: Mapping[str, Any]
) -> list[Control]:
    """Return a control for each property. One that is absent from `values` shows its default."""
    return [_build_control(name, schema, values) for name, schema in properties.items()]


def build_source_controls(
    kind: str, values: Mapping[str, Any], saved_secret_names: list[str]
) -> list[Control]:
    """Return the controls of a source kind, marking required settings and saved secrets."""
    controls = []
    for name, schema in get_setting_schemas(kind).items():
        field = get_source_class(kind).model_fields[name]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        value = values.get(name, default)
        text = "\n".join(value) if isinstance(value, list) else value
        control = _build_control(name, {**schema, "default": default}, {name: text})
        is_saved = name in saved_secret_names
        controls.append(
            copy.replace(
                control,
                hint="Saved. Leave it blank to keep it." if is_saved else control.hint,
                is_required=field.is_required() and not is_saved,
                is_saved=is_saved,
            )
        )
    # `mapping` is inherited, so it comes early in the schema, but it is filled in last.
    return sorted(controls, key=lambda control: control.name == "mapping")


def parse_model_settings(properties: Mapping[str, JsonSchema], form: FormData) -> dict[str, Any]:
    """Omit blank controls, which take their defaults. Numbers stay text for pydantic to parse."""
    settings: dict[str, Any] = {}
    for control in build_controls(properties, {}):
        texts = [text for value in form.getlist(control.name) if (text := str(value).strip())]
        if texts and control.json_type == "object":
            settings[control.name] = _parse_pairs(control.name, texts[0])
        elif texts:
            settings[control.name] = texts if control.json_type == "array" else texts[0]
    return settings


def parse_source_settings(kind: str, form: FormData) -> dict[str, Any]:
    """Omit blank controls, which take their defaults or keep their saved secrets."""
    settings: dict[str, Any] = {}
    for control in build_controls(get_setting_schemas(kind), {}):
        text = str(form.get(SETTING_PREFIX + control.name, "")).replace("\r\n", "\n").strip()
        if control.json_type == "boolean":
            settings[control.name] = bool(text)
        elif control.json_type == "array":
            settings[control.name] = [line.strip() for line in text.splitlines() if line.strip()]
        elif text:
            settings[control.name] = text
        elif REMOVE_PREFIX + control.name in form:
            settings[control.name] = None
    return settings


def _build_control(name: str, schema: JsonSchema, values: Mapping[str, Any]) -> Control:
    # An optional setting is `anyOf: [type, null]`; null is rendered as a blank.
    schema = {**schema, **schema.get("anyOf", [{}])[0]}
    is_secret = bool(schema.get("writeOnly"))
    value = None if is_secret else values.get(name, schema.get("default"))
    if isinstance(value, dict):
        value = ", ".join(f"{key}={choice}" for key, choice in value.items())
    options = schema.get("labels") or {option: option for option in schema.get("enum", ())}
    return Control(
        name=name,
        label=schema.get("title", name),
        hint=schema.get("description"),
        json_type=schema.get("type", ""),
        input_type="select" if options else _get_input_type(schema),
        value=value,
        default=schema.get("default"),
        options=list(options.items()),
        minimum=schema.get("minimum"),
        maximum=schema.get("maximum"),
        is_secret=is_secret,
    )


def _get_input_type(schema: JsonSchema) -> str:
    if schema.get("multiline") or schema.get("type") == "array":
        return "textarea"
    if schema.get("format") in ("password", "date"):
        return schema["format"]
    return _INPUT_TYPES.get(schema.get("type", ""), "text")


def _parse_pairs(name: str, text: str) -> dict[str, str]:
    pairs = [part.split("=") for part in text.split(",") if part.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"Write {name} as name=choice, with commas between.")
    return {key.strip(): choice.strip() for key, choice in pairs}
