"""The protocol's one spelling of a time. Such strings sort in time order."""

import re
from datetime import UTC, datetime

TIMESTAMP_PATTERN = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}\.[0-9]{3}Z$"


def timestamp(moment: datetime) -> str:
    """`moment` in UTC as `YYYY-MM-DDTHH:MM:SS.mmmZ`."""
    if moment.utcoffset() is None:
        raise ValueError("a time needs a zone, as datetime.now(UTC) has")
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"


def check_timestamp(text: str) -> str:
    if not re.fullmatch(TIMESTAMP_PATTERN, text):
        raise ValueError("must be a UTC time written as YYYY-MM-DDTHH:MM:SS.mmmZ")
    datetime.fromisoformat(text)  # Refuses a date that the calendar lacks.
    return text
