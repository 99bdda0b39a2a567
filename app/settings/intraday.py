"""Hourly data and the HL7 listener."""

from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, FilePath, model_validator
from pydantic_settings import NoDecode

from app.settings.sources import split_hosts


class IntradaySettings(BaseModel):
    hourly_retention_days: int = Field(
        400,
        ge=28,
        le=3650,
        description="How long counts by time of day and ward reports are kept. "
        "The daily counts made from them are kept.",
    )
    mllp_port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="The port for HL7 ADT messages. When unset, nothing listens.",
    )
    mllp_host: str = Field("127.0.0.1", description="The address that the HL7 listener binds.")
    mllp_senders: Annotated[
        tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(split_hosts)
    ] = Field((), description="The addresses or networks that may send HL7, separated by commas.")
    mllp_certificate: FilePath | None = Field(
        None, description="A PEM file with the HL7 listener's TLS certificate and private key."
    )
    mllp_client_ca: FilePath | None = Field(
        None,
        description="A PEM file of authorities. When set, HL7 senders need a certificate from one.",
    )
    mllp_site: str | None = Field(
        None, description="The hospital of HL7 messages, as `--site` in an import."
    )
    mllp_max_bytes: int = Field(
        1_000_000, ge=1000, le=16_000_000, description="The largest HL7 message accepted."
    )

    @model_validator(mode="after")
    def _check_listener(self) -> Self:
        if self.mllp_port is None:
            return self
        if not self.mllp_senders:
            raise ValueError("WARDCAST_MLLP_PORT needs WARDCAST_MLLP_SENDERS")
        is_local = self.mllp_host in ("127.0.0.1", "::1", "localhost")
        if not self.mllp_certificate and (self.mllp_client_ca or not is_local):
            raise ValueError(
                "WARDCAST_MLLP_CERTIFICATE is required with WARDCAST_MLLP_CLIENT_CA, and unless "
                "WARDCAST_MLLP_HOST is 127.0.0.1"
            )
        return self
