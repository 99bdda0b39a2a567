"""The window and risk level by which a reader judges an outlook."""

from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from app.planning.risk import POSSIBLE, Risk


class RiskCriteria(NamedTuple):
    within_days: int | None = None
    """Days after today. None means the whole forecast."""
    chance: float = POSSIBLE
    """The lowest probability that has a warning status."""

    def apply_to_risk(self, risk: Risk, today: date) -> Risk:
        if self == DEFAULT_CRITERIA:
            return risk
        last_day = date.max if self.within_days is None else today + timedelta(self.within_days)
        return replace(
            replace(risk, pools=()).truncate_after(last_day),
            warning_probability=self.chance,
            pools=tuple(self.apply_to_risk(pool, today) for pool in risk.pools),
        )


DEFAULT_CRITERIA = RiskCriteria()
