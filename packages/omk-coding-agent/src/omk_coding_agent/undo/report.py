"""What an undo did, and what it left."""

import json

from omk_agent_core.records import Record

_MOST_LISTED = 20


class UndoError(Exception):
    """Nothing was undone. The message says why."""


class UndoReport(Record, frozen=True):
    """Paths are relative to the workspace."""

    prompt: str
    restored: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed_since: tuple[str, ...] = ()
    """Left as they are, because something has changed them since."""
    not_restored: dict[str, str] = {}
    """The reason for each."""
    copies: str | None = None
    """A folder with what the files in `changed_since` would have become."""
    not_covered: tuple[str, ...] = ()
    """Large ignored folders, in which a change may have gone unseen."""
    head_moved: bool = False
    """The prompt committed or switched branches, and that stays."""
    redone: bool = False

    @property
    def complete(self) -> bool:
        return not (self.changed_since or self.not_restored)

    def describe(self) -> str:
        """For a terminal."""
        lines = [f"{'Redid' if self.redone else 'Undid'}: {_plain(self.prompt)}"]
        unrestored = [f"{path} ({reason})" for path, reason in self.not_restored.items()]
        for heading, paths in (
            ("Restored", self.restored),
            ("Removed", self.removed),
            ("Changed since, so left as they are", self.changed_since),
            ("Could not be restored", unrestored),
            ("Ignored folders that undo does not cover", self.not_covered),
        ):
            if paths:
                lines += [f"{heading}:", *(f"  {_plain(path)}" for path in paths[:_MOST_LISTED])]
            if len(paths) > _MOST_LISTED:
                lines.append(f"  and {len(paths) - _MOST_LISTED} more")
        if self.copies:
            lines.append(f"The versions that were not put back are in {self.copies}")
        if self.head_moved:
            lines.append("The prompt also moved git's HEAD. Commits and branches are unchanged.")
        return "\n".join(lines)


def _plain(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)
