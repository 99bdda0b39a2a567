"""A message, whichever way it is sent."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Message:
    kind: Literal["alert", "briefing", "test"]
    subject: str
    text: str
    html: str | None = None
    workbook: bytes | None = None
    data: dict[str, Any] = field(default_factory=dict)
    """The JSON payload that a webhook receives with the text."""

    def add_simulation_label(self, *, simulated: bool) -> Self:
        return replace(self, subject=f"[Simulated data] {self.subject}") if simulated else self


TEST_MESSAGE = Message(
    "test", "Wardcast test", "This is a test. Messages from Wardcast can reach you.\n"
)
