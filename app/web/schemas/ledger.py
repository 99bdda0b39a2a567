"""Response models for the ledger's entries and for the consequences of a change."""

from collections.abc import Sequence
from datetime import date, datetime

from pydantic import BaseModel, Field

from app.services.ledger.history import ListedEntry
from app.services.ledger.projection import Difference

MAX_CONSEQUENCES = 1000


class LedgerEntry(BaseModel):
    id: int = Field(description="An import's `import_id`.")
    kind: str = Field(description="`import`, `correction`, `beds`, `unit_change` and the like.")
    recorded_at: datetime
    actor: str | None
    channel: str
    label: str = Field(description="The file or source, or a correction's reason.")
    summary: str
    sites: list[str]
    undone_by: str | None
    undone_at: datetime | None

    @classmethod
    def from_record(cls, record: ListedEntry) -> LedgerEntry:
        return cls.model_validate(record.entry._asdict() | {"sites": record.sites})


class Consequence(BaseModel):
    topic: str
    site: str
    item: str
    first_day: date | None
    last_day: date | None
    value_count: int = Field(description="How many values this line stands for.")
    old: float | str | None = Field(description="Null if there was none. Counts give `last_day`'s.")
    new: float | str | None


def to_consequences(differences: Sequence[Difference]) -> list[Consequence]:
    """Return at most MAX_CONSEQUENCES lines. Added counts come last, so they are cut first."""
    ordered = sorted(differences, key=lambda line: line.old is None and line.value_count > 1)
    return [
        Consequence(**line.key._asdict(), value_count=line.value_count, old=line.old, new=line.new)
        for line in ordered[:MAX_CONSEQUENCES]
    ]
