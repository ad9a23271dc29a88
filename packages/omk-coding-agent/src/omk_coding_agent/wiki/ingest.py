"""`omk wiki ingest`: from registration to a checkpoint, or else back to where it started."""

from functools import partial
from pathlib import Path

import anyio
from msgspec.structs import replace

from okf_harness_core import AbortedIngest, IngestPlan, IngestVerdict, OkfError, Registration
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolResult
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock, make_private_dir, write_atomic
from omk_coding_agent.tools.schema import arguments, count
from omk_coding_agent.wiki.host import Host
from omk_coding_agent.wiki.jobs import host_of, work_until_accepted
from omk_coding_agent.wiki.reading import in_thread, listed, read_on, wiki_tool

SOURCE_CHARS = 40_000

_PROMPT = """\
Ingest the source {id} into the wiki below {pages}/.

1. Read all of it with wiki_source, which also suggests where it belongs.
2. Write one page under references/ that sums it up. Its frontmatter has `type: Reference`, a \
`title`, and `okfh: {{source_id: {id}}}`.
3. Add to or create only the pages that it bears on. Each has a `type` and a `title`, and lists \
{id} under `okfh: {{sources: [...]}}`.
4. Link each new page from an index.md, and change at most {most} files.

Keep doubts and contradictions, quote exactly, and invent no claim or citation. When wiki_check \
lists nothing, say what you changed and what remains open."""


class Ingest(Record, frozen=True):
    registration: Registration
    verdict: IngestVerdict | None
    """Unset unless it was accepted."""


async def ingest(runtime: Runtime, location: str) -> tuple[PromptResult, Ingest]:
    """A file, or a URL, which is fetched. The source stays registered however the run ends."""
    host = host_of(runtime)
    if host.of_repository:
        raise ConfigError("A repository wiki takes no sources. Use omk wiki build.")
    workspace, marker = host.workspace, _marker(host)
    make_private_dir(marker.parent)
    with FileLock(marker.with_suffix(".lock"), timeout=0):
        _abort(host, "An earlier ingest was killed")
        added = await in_thread(partial(workspace.add_source, location, fetch=True))
        for warning in added.warnings:
            host.omk.ui.notify(warning.message, "warning")
        source = added.data.source
        await in_thread(partial(workspace.source_text, source.id, limit=1))  # a scan has none
        write_atomic(marker, source.id.encode())
        try:
            plan = await in_thread(partial(workspace.plan_ingest, source.id))
            if not plan.started:
                raise ConfigError(
                    "This workspace has no history, so an ingest could not be taken back. "
                    'Start one with okfh checkpoint --judgment "<text>".'
                )
            result, verdict = await _work(host, plan)
            if verdict:
                marker.unlink()
        finally:
            _abort(host, "The ingest did not finish")
    return result, Ingest(added.data, verdict)


def was_cut_short(host: Host) -> bool:
    marker = _marker(host)
    if not marker.exists() or FileLock(marker.with_suffix(".lock")).is_held():
        return False
    return _go_back(host, dry_run=True) is not None


def _marker(host: Host) -> Path:
    """Names the source for as long as its ingest is neither finished nor taken back."""
    return Places.find(host.workspace.root, host.omk.services.places.agent_dir).state_dir / "ingest"


def _go_back(host: Host, *, dry_run: bool = False) -> AbortedIngest | None:
    try:
        return host.workspace.abort_ingest(_marker(host).read_text(), dry_run=dry_run)
    except OkfError as error:
        if error.code == "INGEST_NOT_STARTED" or dry_run:  # the user has settled it since
            return None
        raise


def _abort(host: Host, why: str) -> None:
    """It never awaits, so no cancellation stops it half-way."""
    if not _marker(host).exists():
        return
    if undone := _go_back(host):
        kept = f" What it wrote is kept in {undone.backup}." if undone.backup else ""
        host.omk.ui.notify(f"{why}, and the wiki is as it was before.{kept}", "warning")
    _marker(host).unlink()


async def _work(host: Host, plan: IngestPlan) -> tuple[PromptResult, IngestVerdict | None]:
    workspace, id_ = host.workspace, plan.source.id
    config, reader = workspace.config(), _Reader(host, plan)

    async def problems() -> list[str]:
        verdict = (await in_thread(partial(workspace.finish_ingest, id_, dry_run=True))).data
        return [*reader.unread(), *listed(verdict.problems)]

    most, pages = config.max_files_changed_per_ingest, config.root / config.wiki_root
    prompt = _PROMPT.format(id=id_, pages=pages, most=most)
    tools: list[Tool | str] = [reader.tool(), "write", "edit"]
    result = await work_until_accepted(host, "ingest", prompt, tools, problems)
    if result.exit_code:
        return result, None
    with anyio.CancelScope(shield=True):
        verdict = (await in_thread(partial(workspace.finish_ingest, id_))).data
    if verdict.accepted:
        return result, verdict
    stop = Stop("verification", "\n  ".join(["Not accepted:", *listed(verdict.problems)]))
    return replace(result, outcome="failed", stop=stop, error=stop.message), None


class _Reader:
    """Serves the source in parts, and knows how far it has been read without a gap."""

    def __init__(self, host: Host, plan: IngestPlan) -> None:
        self._host = host
        self._plan = plan
        self._reached = 0
        self._is_done = False

    def tool(self) -> Tool:
        parameters = arguments({}, {"offset": count("In characters", minimum=0)})
        description = "Read the source that is being ingested, a part at a time."
        return wiki_tool(self._host, "wiki_source", description, parameters, self._read)

    def unread(self) -> list[str]:
        message = f"INGEST_SOURCE_UNREAD: wiki_source has not been read from {self._reached} on."
        return [] if self._is_done else [message]

    async def _read(self, args: JsonObject) -> ToolResult:
        plan, offset = self._plan, int(args.get("offset") or 0)
        text = self._host.workspace.source_text
        reply = await in_thread(partial(text, plan.source.id, offset=offset, limit=SOURCE_CHARS))
        content = reply.data.content
        if content.start_offset <= self._reached <= content.end_offset:
            self._reached, self._is_done = content.end_offset, not content.truncated
        lines = [
            f"Source: {plan.source.id} ({plan.source.title or plan.source.original})",
            f"Its reference page: {plan.recommended_reference_path}",
            *(f"Perhaps related, by name alone: {page.path}" for page in plan.candidate_concepts),
            *listed(reply.warnings),
        ]
        return ToolResult.of("\n".join([*lines, "", content.text, *read_on(content)]))
