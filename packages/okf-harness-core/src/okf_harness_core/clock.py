"""Times as workspace files spell them."""

from datetime import UTC, datetime


def timestamp() -> str:
    """Now, as `2026-01-31T09:30:00.000Z`."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def backup_folder(kind: str) -> str:
    """A new place for files that a command is about to replace."""
    return f".okfh/backups/{kind}/{timestamp().replace(':', '')}"
