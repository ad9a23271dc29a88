"""A workspace at a glance, and the one thing to do next."""

from pathlib import Path

from okf_harness_core.config import ConfigError, is_workspace, load_config
from okf_harness_core.manifest import read_manifest
from okf_harness_core.reading.check import survey
from okf_harness_core.reading.results import CheckStatus, Progress, Survey
from okf_harness_core.records import Record

_CAPABILITIES = ("evidence", "search", "read", "graph")


class Verdict(Record, frozen=True):
    status: CheckStatus
    okf_version: str


class Status(Record, frozen=True):
    initialized: bool
    wiki_files: int
    concepts: int
    check: Verdict
    capabilities: dict[str, str]
    name: str | None = None


def status(root: Path, progress: Progress | None) -> Status:
    if not is_workspace(root):
        verdict = Verdict("needs_attention", "0.1")
        return Status(False, 0, 0, verdict, dict.fromkeys(_CAPABILITIES, "available"))
    return summarise(root, survey(root, progress=progress))


def summarise(root: Path, found: Survey) -> Status:
    try:
        name = load_config(root).name
    except ConfigError:
        name = None
    verdict = Verdict(found.check.status, found.check.okf_version)
    capabilities = dict.fromkeys(_CAPABILITIES, "available")
    return Status(True, found.wiki_files, found.concepts, verdict, capabilities, name)


def next_step(root: Path, state: Status) -> str:
    """The first of these that applies."""
    if not state.initialized:
        return "Create the workspace: okfh init <folder> --name <name> --agents <client>"
    if state.check.status == "blocked":
        return "Mend the conformance findings of okfh check; there is no evidence until then."
    if state.check.status == "needs_attention":
        return "Deal with the findings of okfh check before you rely on the pages they name."
    if not is_workspace(root):
        return 'Ask the pages: okfh evidence --folder <folder> "<question>"'
    sources = read_manifest(load_config(root)).sources.values()
    if not sources:
        return "Register a source: okfh source add <path-or-url>"
    if all(source.is_pointer for source in sources):
        return "Register a file too, or add a URL with --fetch: only addresses are stored so far."
    if not state.concepts:
        return "Write wiki pages from the sources; okfh ingest plan <source-id> says where."
    return (
        "Ask what a source is about, what it concludes and where that comes from: "
        'okfh evidence "<question>"'
    )
