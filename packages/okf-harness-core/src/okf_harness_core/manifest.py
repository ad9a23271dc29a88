"""The manifest: one row for each registered source."""

import posixpath
import re
from collections.abc import Mapping

from okf_harness_core.config import Config
from okf_harness_core.documents.page import SOURCE_ID
from okf_harness_core.errors import OkfError
from okf_harness_core.files import is_plain_path
from okf_harness_core.jsonl import read_rows
from okf_harness_core.records import Issue, Record

_SHA256 = re.compile(r"[0-9a-f]{64}")


class Source(Record, frozen=True, rename=None):
    """A registered file or URL. `sha256` is the digest of the bytes stored at `path`."""

    id: str
    kind: str
    original: str
    path: str
    sha256: str
    added_at: str
    mime: str | None = None
    title: str | None = None
    reference_concept: str | None = None
    notes: str | None = None
    status: str | None = None
    fetched_from: str | None = None
    """For a URL whose body is stored: the address at which its redirects ended."""
    folder: str | None = None
    """For a file from below the top of a folder that was added: its folder within that one."""

    @property
    def is_pointer(self) -> bool:
        """Whether only an address is stored."""
        return self.kind == "url" and self.fetched_from is None


class Manifest(Record, frozen=True):
    """The sound rows by ID, in the file's order, and an issue for each of the others."""

    sources: dict[str, Source]
    issues: list[Issue]


def read_manifest(config: Config) -> Manifest:
    def invalid(message: str, line: int | None = None) -> Issue:
        return Issue("MANIFEST_INVALID", "error", message, config.manifest, line)

    try:
        data = (config.root / config.manifest).read_bytes()
    except OSError as error:
        return Manifest({}, [invalid(f"{config.manifest} cannot be read: {error.strerror}.")])
    manifest = Manifest({}, [])
    paths: set[str] = set()
    for line, row in read_rows(data, Source):
        problem = row if isinstance(row, str) else _problem(row, config)
        if isinstance(row, Source) and not problem:
            if row.id not in manifest.sources and row.path not in paths:
                manifest.sources[row.id] = row
                paths.add(row.path)
                continue
            problem = f"{row.id if row.id in manifest.sources else row.path} is registered twice"
        manifest.issues.append(invalid(f"{config.manifest}, line {line}: {problem}.", line))
    return manifest


def registered_sources(config: Config) -> dict[str, Source]:
    """Every source by ID, for callers that cannot go on with a damaged manifest."""
    manifest = read_manifest(config)
    if manifest.issues:
        raise OkfError(
            "MANIFEST_INVALID",
            manifest.issues[0].message,
            {"issues": manifest.issues},
            f"Mend {config.manifest}, or take it back from Git; okfh check lists each bad row.",
        )
    return manifest.sources


def find_source(sources: Mapping[str, Source], name: str) -> Source:
    """The source with this ID or raw path, or the newest whose raw file has this name."""
    for source in reversed(list(sources.values())):
        if name in (source.id, source.path, posixpath.basename(source.path)):
            return source
    raise not_registered(name)


def not_registered(name: str) -> OkfError:
    return OkfError(
        "SOURCE_NOT_REGISTERED",
        f"No registered source is called {name}." if name else "A source ID is missing.",
        hint="okfh source list shows the IDs; okfh source add registers a new source.",
    )


def _problem(source: Source, config: Config) -> str | None:
    if not SOURCE_ID.fullmatch(source.id):
        return "id must look like src_20260131_0001"
    if source.kind not in ("file", "url"):
        return "kind must be file or url"
    if not source.original.strip() or not source.added_at.strip():
        return "original and added_at must not be blank"
    if not _is_under(source.path, config.raw_sources):
        return f"path must lie under {config.raw_sources}"
    if not _SHA256.fullmatch(source.sha256):
        return "sha256 must be 64 lower-case hexadecimal digits"
    if source.status not in (None, "registered"):
        return "status must be registered"
    page, references = source.reference_concept, f"{config.wiki_root}/references"
    if page is not None and not (_is_under(page, references) and page.endswith(".md")):
        return f"reference_concept must be a .md file under {references}"
    return None


def _is_under(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/") and is_plain_path(path)
