"""What the commands that change pages return. Paths are relative to the workspace."""

import msgspec

from okf_harness_core.records import Notice, Record


class Edit(Record, frozen=True):
    """One thing done to a file. `line` counts in the file as it was."""

    code: str
    path: str
    line: int | None = None
    before: str | None = None
    after: str | None = None


class Renaming(Record, frozen=True):
    origin: str = msgspec.field(name="from")
    to: str


class Move(Record, frozen=True):
    """`unresolved` names the links that could not be mended."""

    dry_run: bool
    moved: list[Renaming]
    changes: list[Edit]
    unresolved: list[Notice]


class Repair(Record, frozen=True):
    """`unresolved` names the files that needed a repair and could not be given it."""

    dry_run: bool
    changes: list[Edit]
    unresolved: list[Notice]


class Import(Record, frozen=True):
    """The counts are of what is new. A renaming starts from a path in the imported folder."""

    dry_run: bool
    into: str
    pages: int
    attachments: int
    already_present: int
    frontmatter_added: int
    links_converted: int
    renamed: list[Renaming]
    files: list[str]
    unresolved: list[Notice]
