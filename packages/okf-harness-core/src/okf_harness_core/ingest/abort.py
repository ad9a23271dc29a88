"""Going back to where an ingest started. All that it discards is copied aside first.

The start is forgotten last, so an abort that was killed can simply be run again.
"""

import os
import posixpath
import shutil
from pathlib import Path

from okf_harness_core.clock import backup_folder
from okf_harness_core.config import CONFIG_FILE, Config, ConfigError, load_config, parse_config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import empty_staging, inside, move_into_place, remove_empty_folders
from okf_harness_core.ingest.pending import own_changes
from okf_harness_core.ingest.start import Start, forget, read_starts
from okf_harness_core.manifest import find_source, registered_sources
from okf_harness_core.records import Record
from okf_harness_core.recovery.commits import place_of
from okf_harness_core.recovery.git import Git
from okf_harness_core.recovery.trees import Change, aside, export, snapshot


class AbortedIngest(Record, frozen=True):
    """`backup` is the folder that holds each added or modified file as the ingest left it."""

    source_id: str
    discarded: list[Change]
    dry_run: bool
    backup: str | None = None


def abort(git: Git, name: str | None, dry_run: bool) -> AbortedIngest:
    """Without a name, the ingest that started last. Those that started after it go too."""
    current, _ = read_starts(git)
    start = _choose(git.root, current, name)
    # The ingest may have broken the configuration, so the one from its start is used.
    text = git.run("cat-file", "blob", f"{start.commit}:{CONFIG_FILE}").decode("utf-8-sig")
    config = parse_config(git.root, text)
    discarded = _pending(git, config, start)
    if dry_run:
        return AbortedIngest(start.source_id, discarded, dry_run)
    backup, rules = backup_folder("ingest"), []
    # A changed .gitignore makes older files look added or deleted, so those go back first.
    while changed := [c for c in discarded if _is_rule(c) and c not in rules]:
        _undo(git, start, changed, backup)
        rules += changed
        discarded = _pending(git, config, start)
    _undo(git, start, discarded, backup)
    forget(git, (later.source_id for later in current[current.index(start) :]))
    kept = backup if (git.root / backup).exists() else None
    return AbortedIngest(start.source_id, rules + discarded, dry_run, kept)


def _choose(root: Path, current: list[Start], name: str | None) -> Start:
    if name is not None and all(start.source_id != name for start in current):
        try:
            name = find_source(registered_sources(load_config(root)), name).id
        except ConfigError:
            name = ""
    if matching := [start for start in current if name in (None, start.source_id)]:
        return matching[-1]
    raise OkfError(
        "INGEST_NOT_STARTED",
        f"No ingest{f' of {name}' if name else ''} is under way, so nothing was discarded.",
        hint="An ingest starts with okfh ingest plan and ends at the next checkpoint. "
        "okfh diff shows the changes since the last one.",
    )


def _pending(git: Git, config: Config, start: Start) -> list[Change]:
    with aside(git) as private:
        trees = start.commit, snapshot(private, start.left_out)
        # A reconciliation vouches for pages, so it goes when they do.
        return own_changes(private, config, trees, with_reconciliations=True)


def _is_rule(change: Change) -> bool:
    return posixpath.basename(change.path) == ".gitignore"


def _undo(git: Git, start: Start, changed: list[Change], backup: str) -> None:
    root, staging = git.root, empty_staging(git.root)
    returning = [change.path for change in changed if change.change != "added"]
    with aside(git) as private:
        export(private, start.commit, staging, returning)
    for change in changed:
        if change.change == "added":
            place = place_of(root, change.path)
            move_into_place(place, _kept(root, backup, change.path))
            remove_empty_folders(place.parent, root.resolve())
    for path in returning:
        place = place_of(root, path)
        if place.is_dir() and not place.is_symlink():  # What is left in it is ignored by Git.
            shutil.copytree(place, _kept(root, backup, path), symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(place)
        elif os.path.lexists(place):
            shutil.copy2(place, _kept(root, backup, path), follow_symlinks=False)
        move_into_place(staging / path, place)
    empty_staging(root)


def _kept(root: Path, backup: str, path: str) -> Path:
    """Where a discarded file goes. Git ignores the folder, so no checkpoint takes it in."""
    folder = inside(root, backup)
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    if not (ignore := folder.parent / ".gitignore").exists():
        ignore.write_bytes(b"*\n")
    return folder / path
