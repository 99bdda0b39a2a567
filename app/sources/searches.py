"""The settings that both of Google's services take."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from app.sources.fields import Line
from app.sources.public_source import PublicSource
from app.sources.topics import TOPICS, TopicName, map_entries_to_measures


class SearchSource(PublicSource):
    prefix: ClassVar[str]
    max_terms: ClassVar[int]

    region: Annotated[
        str,
        Field(
            pattern=r"^[A-Za-z]{2}(-[A-Za-z0-9]{1,3}(-[0-9]{3})?)?$",
            description="A country (US), a state (US-NC) or a media market (US-NC-517).",
        ),
        AfterValidator(lambda region: region.upper()),
    ]
    topic: TopicName = None
    terms: list[Line] = Field([], title="Your own terms", description="One on each line.")

    def get_measures(self) -> dict[str, str]:
        preset_terms = TOPICS[self.topic].terms if self.topic else ()
        return map_entries_to_measures(self.prefix, [*preset_terms, *self.terms], self.max_terms)

    @model_validator(mode="after")
    def _validate_terms(self) -> Self:
        self.get_measures()
        return self
