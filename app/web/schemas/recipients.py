"""Field types shared by the recipient and alert routes and forms."""

from datetime import time
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from app.core.series_key import DEFAULT_HORIZON_DAYS
from app.planning.risk import POSSIBLE
from app.web.fields import SINGLE_LINE_PATTERN

MAX_SITES = 500

Address = Annotated[str, Field(min_length=3, max_length=2000, pattern=SINGLE_LINE_PATTERN)]
Probability = Annotated[float, Field(ge=POSSIBLE, le=0.95, description="Of running out.")]
WithinDays = Annotated[int, Field(ge=1, le=DEFAULT_HORIZON_DAYS, description="Days after today.")]
# Times are site-local, so a UTC offset is dropped. JSON Schema's `time` format requires one.
LocalTime = Annotated[
    time,
    AfterValidator(lambda value: time(value.hour, value.minute)),
    WithJsonSchema({"type": "string", "pattern": "^([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}$"}),
]
