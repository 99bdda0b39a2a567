"""Validation of time zones and holiday calendars, for the installation and for sites."""

from zoneinfo import ZoneInfo

from app.core.errors import InputError


def validate_timezone(name: str) -> str:
    try:
        return ZoneInfo(name.strip()).key
    except KeyError, ValueError, OSError:
        raise InputError("That is not a time zone. Use a name such as America/New_York.") from None


def validate_country(code: str) -> str:
    import holidays

    code = code.strip().upper()
    country, _, region = code.partition("-")
    try:
        if country.isalpha() and len(country) in (2, 3):
            holidays.country_holidays(country, subdiv=region or None)
            return code
    except NotImplementedError:
        pass
    raise InputError("No holidays are known for that place. Use a code such as US or GB-ENG.")
