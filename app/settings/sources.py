"""How sources are fetched."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, FilePath
from pydantic_settings import NoDecode


def split_hosts(hosts: object) -> object:
    return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts


class SourceSettings(BaseModel):
    ca_bundle: FilePath | None = Field(
        None, description="A PEM file of private certificate authorities for sources to trust."
    )
    source_hosts: Annotated[tuple[str, ...] | None, NoDecode, BeforeValidator(split_hosts)] = Field(
        None,
        description="The only hosts that sources may contact, separated by commas. "
        "When unset, any that an admin enters.",
    )
