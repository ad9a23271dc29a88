"""The format's time values."""

from datetime import UTC, datetime


def parse_time(text: str | None) -> datetime | None:
    """An RFC 3339 time, or a date, which means its start in UTC. None for anything else."""
    if text is None or text[4:5] != "-" or text[7:8] != "-":
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        return None
    if moment.tzinfo:
        return moment
    return moment.replace(tzinfo=UTC) if len(text) == len("2026-01-31") else None


def is_stale(stale_after: str | None, now: datetime) -> bool:
    """A date that cannot be read is not fresh."""
    if stale_after is None:
        return False
    moment = parse_time(stale_after)
    return moment is None or now >= moment
