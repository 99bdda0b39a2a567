"""The reader's window and risk level: from the query string, or else from their last choice."""

import re
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from app.core.series_key import DEFAULT_HORIZON_DAYS
from app.planning.criteria import DEFAULT_CRITERIA, RiskCriteria
from app.web.rendering import set_cookie

_COOKIE_NAME = "wardcast_criteria"
_COOKIE_PATTERN = re.compile(r"([0-9]|1[0-4])-([1-4][0-9]|50)")
_COOKIE_MAX_AGE_SECONDS = 365 * 86_400


async def _parse_criteria(
    request: Request,
    within_days: Annotated[int | None, Query(ge=0, le=DEFAULT_HORIZON_DAYS)] = None,
    percent: Annotated[int | None, Query(ge=10, le=50)] = None,
) -> RiskCriteria:
    """`within_days=0` selects the whole forecast."""
    saved = _COOKIE_PATTERN.fullmatch(request.cookies.get(_COOKIE_NAME, ""))
    if saved and within_days is None:
        within_days = int(saved[1])
    if saved and percent is None:
        percent = int(saved[2])
    return RiskCriteria(within_days or None, percent / 100 if percent else DEFAULT_CRITERIA.chance)


ReaderCriteria = Annotated[RiskCriteria, Depends(_parse_criteria)]


def save_criteria(request: Request, response: Response, criteria: RiskCriteria) -> Response:
    """Set the cookie on `response` if the query string has a criterion, and return `response`."""
    if request.query_params.keys() & {"within_days", "percent"}:
        value = f"{criteria.within_days or 0}-{round(100 * criteria.chance)}"
        set_cookie(request, response, _COOKIE_NAME, value, _COOKIE_MAX_AGE_SECONDS)
    return response
