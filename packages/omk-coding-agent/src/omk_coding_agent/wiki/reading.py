"""The tools that read a wiki. The host puts what they return inside the data fence."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

import anyio.to_thread

from okf_harness_core import EvidenceItem, Issue, Notice, OkfError, Source
from okf_harness_core.reading.results import Content
from omk_agent_core import untimed
from omk_agent_core.claims import reads, writes
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.tools.schema import arguments, count, string
from omk_coding_agent.wiki.corpus import findings
from omk_coding_agent.wiki.host import SERVED, Host
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.path_rules import PathRules

T = TypeVar("T")

EVIDENCE_CHARS = 24_000
READ_CHARS = 12_000
MAX_FINDINGS = 50

_WITHHELD = "The pages on this subject are withheld: what they rest on no longer supports them."
_ONE_FOLLOW_UP = (
    "An answer follows one cue unasked, and you have. Answer from what you were served, and offer "
    "to read further."
)


def wiki_tool(
    host: Host,
    name: str,
    description: str,
    parameters: JsonObject,
    run: Callable[[JsonObject], Awaitable[ToolResult]],
    *,
    writing: bool = False,
) -> Tool:
    async def execute(args: JsonObject, _: ToolContext) -> ToolResult:
        if distrust := host.distrust:
            raise ToolError(distrust)
        try:
            return await run(args)
        except (OkfError, DeniedError, OSError) as error:
            raise ToolError(str(error)) from None

    claim = (writes if writing else reads)(host.workspace.root)
    return Tool(name, description, parameters, execute, resource_claims=lambda *_: [claim])


async def in_thread(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work)


def reading_tools(host: Host) -> list[Tool]:
    define = partial(wiki_tool, host)
    return [
        define(
            "wiki_evidence",
            "Get the passages of the wiki that answer a question, with their sources. Start every "
            "answer here. After it you may call wiki_read once; further reads ask the user.",
            arguments({"question": string(non_empty=True)}),
            partial(_evidence, host),
        ),
        define(
            "wiki_search",
            "List the wiki's pages that hold any of these words. A listed page is not yet served.",
            arguments({"query": string(non_empty=True)}),
            partial(_search, host),
        ),
        define(
            "wiki_read",
            "Read a page of the wiki, or follow a cue. The page index lists the others.",
            arguments(
                {"page": string("Its path or ID", non_empty=True)},
                {"section": string("A heading"), "offset": count("In characters", minimum=0)},
            ),
            partial(_read, host),
        ),
        define(
            "wiki_check",
            "Check the wiki's links, indexes and sources.",
            arguments({}),
            partial(_check, host),
        ),
    ]


def listed(issues: Iterable[Issue | Notice]) -> list[str]:
    lines = [f"{issue.code}: {issue.message}" for issue in issues]
    rest = len(lines) - MAX_FINDINGS
    return lines[:MAX_FINDINGS] + ([f"And {rest} more."] if rest > 0 else [])


def read_on(content: Content) -> list[str]:
    return [f"More follows at offset {content.end_offset}."] if content.truncated else []


def require_not_denied(host: Host, path: str, *, writing: bool = False) -> None:
    """The user's deny rules hold for these tools as for the file tools."""
    if _is_denied(host, path, writing=writing):
        raise ToolError(f"The user's settings deny access to {path}.")


def _is_denied(host: Host, path: str, *, writing: bool = False) -> bool:
    rules = PathRules(host.omk.services.permissions, host.omk.services.bounds.workspace)
    real = real_path(host.layout.root / path)
    return rules.denies("read", real) or (writing and rules.denies("write", real))


async def _evidence(host: Host, args: JsonObject) -> ToolResult:
    ask = partial(host.workspace.evidence, args["question"], max_chars=EVIDENCE_CHARS)
    prompt = host.prompt
    prompt.may_write_back = False
    found = (await in_thread(ask)).data
    prompt.has_evidence = True
    if any(limit.code == "NO_MATCHES" for limit in found.limits):
        offer = not (prompt.was_served or host.job or host.of_repository)
        prompt.may_write_back = prompt.offered_write_back = offer
        permission = " wiki_write_back is permitted for this question." if offer else ""
        return ToolResult.of(f"No page of the wiki covers the question.{permission}")
    prompt.was_served, prompt.may_write_back = True, False
    items = [item for item in found.evidence if not _is_denied(host, item.path)]
    if not items:
        return ToolResult.of(_WITHHELD)
    parts = [*map(_item, items), *listed(found.limits)]
    if others := [
        f"{c.path} ({c.title})" for c in found.candidates if not _is_denied(host, c.path)
    ]:
        parts.append(f"Related, and not served: {'; '.join(others)}")
    if found.seals:
        parts.append("Some pages of the wiki are withheld, so this may be incomplete.")
    served = {item.path: _names(item.provenance.sources) for item in items}
    return ToolResult.of("\n\n".join(parts), {SERVED: served})


def _item(item: EvidenceItem) -> str:
    cues = (
        f"Cue: wiki_read {cue.target} at offset {cue.offset}." for cue in item.continuation_cues
    )
    heading = _heading(item.path, item.title, item.provenance.sources)
    return "\n".join([heading, *listed(item.warnings), "", item.excerpt, *cues])


def _heading(path: str, title: str, sources: Iterable[Source]) -> str:
    named = ", ".join(f"{source.id} ({source.title or source.original})" for source in sources)
    return f"Page: {path} ({title})\nRegistered sources: {named or 'none'}"


def _names(sources: Iterable[Source]) -> list[str]:
    return [name for source in sources for name in (source.id, source.path, source.original)]


async def _search(host: Host, args: JsonObject) -> ToolResult:
    reply = await in_thread(partial(host.workspace.search, args["query"]))
    hits = (hit for hit in reply.data.results if not _is_denied(host, hit.path))
    lines = [f"{hit.path} ({hit.title}) {hit.description or ''}".rstrip() for hit in hits]
    return ToolResult.of("\n".join([*(lines or ["No page matches."]), *listed(reply.warnings)]))


async def _read(host: Host, args: JsonObject) -> ToolResult:
    read = partial(host.workspace.read, args["page"], section=args.get("section") or None)
    reply = await in_thread(partial(read, offset=int(args.get("offset") or 0), limit=READ_CHARS))
    page, prompt = reply.data, host.prompt
    path, content = page.target.path, page.content
    require_not_denied(host, path)
    if prompt.answering:
        prompt.was_served, prompt.may_write_back = True, False
    if page.withheld:
        raise ToolError("\n".join(listed(reply.warnings)))
    if content.returned_chars > READ_CHARS:
        raise ToolError(f"That section is long. Read it from offset {content.start_offset}.")
    if prompt.answering:
        prompt.follow_ups += 1
        if prompt.follow_ups > 1:
            with untimed():
                if not await host.omk.ui.confirm("Read further?", f"The model wants {path}."):
                    raise ToolError(_ONE_FOLLOW_UP)
    cited = (page.source, *(citation.source for citation in page.citations))
    sources = dict.fromkeys(filter(None, cited))
    lines = [_heading(path, page.metadata.title, sources), *listed(reply.warnings), ""]
    text = "\n".join([*lines, content.text, *read_on(content)])
    return ToolResult.of(text, {SERVED: {path: _names(sources)}})


async def _check(host: Host, _: JsonObject) -> ToolResult:
    report = await in_thread(host.workspace.check)
    return ToolResult.of("\n".join([f"Status: {report.status}", *listed(findings(report))]))
