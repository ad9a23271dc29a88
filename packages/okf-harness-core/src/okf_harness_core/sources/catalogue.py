"""The sources during a registration: which one an input already is, or which it becomes."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress

from okf_harness_core.config import Config
from okf_harness_core.errors import OkfError
from okf_harness_core.ledger import read_ledger
from okf_harness_core.manifest import Source, registered_sources
from okf_harness_core.sources.inputs import Input
from okf_harness_core.sources.names import numbered, same_on_any_disk

MAX_SOURCES_A_DAY = 9999


class Catalogue:
    """Reads the manifest once, so that each further input costs the same however many there are."""

    def __init__(self, config: Config, now: str) -> None:
        self.now = now
        self.sources = registered_sources(config)
        self.ledger = read_ledger(config)
        self._root = config.root
        year, month, day = now[:10].split("-")
        self._prefix = f"src_{year}{month}{day}_"
        today = (int(id_[-4:]) for id_ in self.sources if id_.startswith(self._prefix))
        self._number = max(today, default=0)
        self._folder = f"{config.raw_sources}/{year}/{month}"
        self._taken = {same_on_any_disk(source.path) for source in self.sources.values()}
        with suppress(FileNotFoundError):
            on_disk = os.listdir(config.root / self._folder)
            self._taken.update(same_on_any_disk(f"{self._folder}/{name}") for name in on_disk)
        self._paths: dict[tuple[str, str], Iterator[str]] = {}
        self._by_digest: dict[str, Source] = {}
        self._by_original: dict[tuple[str, str], list[Source]] = {}
        for source in self.sources.values():
            self._file(source)

    def by_address(self, address: str) -> Source | None:
        """The newest source for a URL that is not to be fetched, and not retracted if possible."""
        versions = self._by_original.get(("url", address), [])
        return next(reversed(self._standing(versions) or versions), None)

    def by_content(self, item: Input, digest: str) -> Source | None:
        if not item.fetched_from:
            return self._by_digest.get(digest)
        # A page that goes back to what it once said has changed too, so only the last one counts.
        versions = [s for s in self._by_original.get(("url", item.original), ()) if s.fetched_from]
        candidates = self._standing(versions)[-1:]
        candidates += (source for source in versions if source.id in self.ledger.retractions)
        same_bytes = next((source for source in candidates if source.sha256 == digest), None)
        return same_bytes or next((s for s in candidates if self._same_text(item, s)), None)

    def add(self, item: Input, digest: str) -> Source:
        self._number += 1
        if self._number > MAX_SOURCES_A_DAY:
            raise OkfError(
                "SOURCE_REGISTRATION_FAILED",
                f"Today's source IDs end at {self._prefix}{MAX_SOURCES_A_DAY}, so none was added.",
                hint="Numbering starts again at midnight UTC.",
            )
        paths = numbered(f"{self._folder}/{item.slug}", item.extension)
        paths = self._paths.setdefault((item.slug, item.extension), paths)
        source = Source(
            id=f"{self._prefix}{self._number:04}",
            kind="file" if item.file and not item.fetched_from else "url",
            original=item.original,
            path=next(path for path in paths if same_on_any_disk(path) not in self._taken),
            sha256=digest,
            added_at=self.now,
            mime=item.mime,
            title=item.title,
            fetched_from=item.fetched_from,
            folder=self._folder_of(item) or None,
        )
        self.sources[source.id] = source
        self._taken.add(same_on_any_disk(source.path))
        self._file(source)
        return source

    def _file(self, source: Source) -> None:
        self._by_original.setdefault((source.kind, source.original), []).append(source)
        if source.kind == "file":
            self._by_digest.setdefault(source.sha256, source)

    def _standing(self, versions: list[Source]) -> list[Source]:
        return [source for source in versions if source.id not in self.ledger.retractions]

    def _folder_of(self, item: Input) -> str | None:
        """A file added alone takes the folder of the namesake that came from the same place."""
        if item.folder is not None or not item.file:
            return item.folder
        place = item.file.absolute().parent.as_posix()
        known = (s.folder for s in self._by_original.get(("file", item.original), ()) if s.folder)
        return max((f for f in known if place.endswith(f"/{f}")), key=len, default=None)

    def _same_text(self, item: Input, source: Source) -> bool:
        """Many pages differ at every visit, in tokens and scripts that no reader sees."""
        from okf_harness_core.content.convert import MAX_BYTES, convert, format_of
        from okf_harness_core.content.stored import text_of

        if item.file and posixpath.splitext(source.path)[1] == item.extension:
            with suppress(OkfError):
                before = text_of(self._root, source)
                if before.text and not before.blank_pages and item.size <= MAX_BYTES:
                    now = convert(item.file.read_bytes(), format_of(item.extension), item.mime)
                    return now == before
        return False
