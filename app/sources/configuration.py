"""A source's settings as an admin enters them and as they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import ValidationError

from app.core.errors import InputError
from app.sources.credentials import resolve_secret
from app.sources.kinds import get_source_kinds
from app.sources.source import Source


def get_source_class(kind: str) -> type[Source]:
    if kind not in get_source_kinds():
        raise InputError(f"The kinds of source are {', '.join(get_source_kinds())}.")
    return get_source_kinds()[kind]


def describe_source_kind(kind: str) -> str:
    return " ".join((get_source_class(kind).__doc__ or "").split())


@cache
def get_setting_schemas(kind: str) -> dict[str, dict[str, Any]]:
    """Each setting's JSON schema, with "or null" flattened away and a title in sentence case."""
    model = get_source_class(kind)
    return {
        name: next(iter(schema.get("anyOf", [{}])))
        | schema
        | {"title": model.model_fields[name].title or name.replace("_", " ").capitalize()}
        for name, schema in model.model_json_schema()["properties"].items()
    }


def get_secret_names(kind: str) -> set[str]:
    return {name for name, schema in get_setting_schemas(kind).items() if schema.get("writeOnly")}


@dataclass(frozen=True)
class SourceConfig:
    kind: str
    settings: dict[str, Any]
    """Safe to show."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_input(
        cls, kind: str, values: Mapping[str, Any], previous: SourceConfig | None = None
    ) -> Self:
        """Validate `values` and fill in defaults. An omitted secret keeps its `previous` value;
        None removes it.
        """
        names = get_secret_names(kind)
        entered_secrets = {name: value for name, value in values.items() if name in names}
        if not all(isinstance(value, str | None) for value in entered_secrets.values()):
            raise InputError("A credential must be text.")
        retained_secrets = (
            {n: v for n, v in previous.secrets.items() if n not in entered_secrets}
            if previous
            else {}
        )
        secrets = retained_secrets | {
            name: value.strip() for name, value in entered_secrets.items() if value
        }
        plain_settings = {name: value for name, value in values.items() if name not in names}
        source = cls(kind, plain_settings, secrets).build_source()
        config = cls(kind, source.model_dump(mode="json", exclude=names), secrets)
        if retained_secrets and previous and config._get_urls() != previous._get_urls():
            raise InputError("The address has changed, so enter the credentials again.")
        return config

    def build_source(self) -> Source:
        secrets = {name: resolve_secret(secret) for name, secret in self.secrets.items()}
        try:
            return get_source_class(self.kind).model_validate(self.settings | secrets)
        except ValidationError as error:
            raise InputError(" ".join(map(self._format_error, error.errors()[:5]))) from None

    def _format_error(self, error: Mapping[str, Any]) -> str:
        cause = error["msg"].removeprefix("Value error, ").rstrip(".")
        if not error["loc"]:
            return f"{cause}."
        if error["type"] == "string_pattern_mismatch":
            cause = "Not in the expected form"
        name = error["loc"][0]
        title = get_setting_schemas(self.kind).get(name, {}).get("title", ascii(name[:100]))
        return f"{title}: {cause}."

    def _get_urls(self) -> dict[str, str]:
        return {
            name: value
            for name, value in self.settings.items()
            if isinstance(value, str) and value.lower().startswith(("http:", "https:"))
        }
