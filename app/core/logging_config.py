"""One line for each event on standard error, as text or JSON. `extra=` adds named fields."""

import json
import logging
from datetime import UTC, datetime

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class EventFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        fields = {
            name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES
        }
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        base_fields = {"time": timestamp, "level": record.levelname, "logger": record.name}
        if self.as_json:
            return json.dumps(
                base_fields | {"event": record.getMessage()} | fields | trace, default=str
            )
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        line = " ".join([timestamp, record.levelname, record.getMessage(), *pairs])
        return "\n".join([line, *trace.values()])


def configure_logging(log_format: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(EventFormatter(as_json=log_format == "json"))
    # Libraries stay at WARNING: below that httpx logs URLs, which may contain keys.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("app").setLevel(level)
    # It warns each time that a job is skipped because the last is still running, as intended.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
