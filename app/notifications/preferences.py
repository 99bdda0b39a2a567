"""A recipient's alert thresholds and briefing schedule. The fields are columns of `recipients`."""

from dataclasses import dataclass
from datetime import time


@dataclass(frozen=True)
class Preferences:
    alerts: bool = True
    chance: float = 0.3
    within_days: int = 3
    briefing_time: time | None = None
    """None for no briefing."""
    counts_due: time = time(9)
    """The briefing waits for the day's counts until then, and after it a feed is late."""
    hourly_alerts: bool = False
    """Whether `chance` also applies to the next 12 hours."""
