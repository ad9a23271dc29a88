"""Finding and reading the Markdown files of skills and of templates."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.settings.files import ConfigError, read_text
from omk_coding_agent.settings.path_lists import expand_path_list, is_excluded, missing_entries
from omk_coding_agent.skills.front_matter import split_front_matter


class Document(Record, frozen=True):
    path: Path
    fields: dict[str, str]
    body: str


def read_document(path: Path) -> Document:
    text = read_text(path)
    if text is None:
        raise ConfigError(f"{path} does not exist.")
    return Document(path, *split_front_matter(text))


def find_documents(
    omk: Extension,
    search: Callable[[Path], Iterable[Path]],
    named: Sequence[Path],
    folders: Sequence[Path],
    listed: Sequence[str],
    added: Sequence[Path | str],
) -> Iterator[Document]:
    """Those named by flag, in the usual folders, listed in settings, then added by extensions.

    `search` gives a folder's files. The list's exclusions hold for all but the named ones.
    """
    roots = [*named, *folders, *expand_path_list(listed, omk.cwd), *missing_entries(listed), *added]
    seen: set[tuple[int, int]] = set()
    for position, written in enumerate(roots):
        root = omk.cwd / os.path.expanduser(written)
        for path in search(root) if os.path.isdir(root) else [root]:
            if listed and position >= len(named) and is_excluded(path, listed):
                continue
            try:
                document, stat = read_document(path), path.stat()
            except ConfigError as error:
                omk.ui.notify(f"{error} It is left out.", "warning")
                continue
            if (stat.st_dev, stat.st_ino) not in seen:
                seen.add((stat.st_dev, stat.st_ino))
                yield document


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """By name, without hidden ones. A folder that cannot be read is empty."""
    try:
        with os.scandir(folder) as entries:
            return sorted((e for e in entries if e.name[0] != "."), key=lambda e: e.name)
    except OSError:
        return []


def markdown_among(entries: Iterable[os.DirEntry[str]]) -> list[Path]:
    return [Path(e) for e in entries if e.name.lower().endswith(".md") and not os.path.isdir(e)]
