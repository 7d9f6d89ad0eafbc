"""Moments are UTC timestamps such as `2024-06-01T12:00:00Z`, so they sort as text and uv reads them."""

import re
from datetime import UTC, datetime, timedelta


def moment(when: datetime) -> str:
    utc = when.astimezone(UTC) if when.tzinfo else when
    return utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def now() -> str:
    return moment(datetime.now(UTC))


def shifted(start: str, **by: float) -> str:
    return moment(datetime.fromisoformat(start) + timedelta(**by))


def end_of_day(start: str) -> str:
    return f"{start[:10]}T23:59:59Z"


def parse_moment(text: str) -> str | None:
    """The moment that a user means; a bare date includes its whole day, in UTC."""
    if not re.match(r"\d{4}-\d\d-\d\d($|[T ])", text):
        return None
    try:
        parsed = moment(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None
    return end_of_day(parsed) if len(text) == 10 else parsed
