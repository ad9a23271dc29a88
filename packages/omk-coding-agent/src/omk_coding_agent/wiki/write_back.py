"""Writing an answer back: with the evidence's permission and the user's yes, one page."""

import re
from functools import partial
from pathlib import Path

import anyio

from okf_harness_core.sources.names import slug
from omk_agent_core import untimed
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolError, ToolResult
from omk_coding_agent.tools.schema import arguments, string
from omk_coding_agent.wiki.citations import cited
from omk_coding_agent.wiki.corpus import findings
from omk_coding_agent.wiki.host import SERVED, Host
from omk_coding_agent.wiki.pages import index_entry, leaks, page_text
from omk_coding_agent.wiki.reading import (
    in_thread,
    listed,
    require_not_denied,
    wiki_tool,
)
from omk_coding_agent.workspace.disk import open_file, replace_file

_NOT_PERMITTED = (
    "Write-back is not permitted. It is only when wiki_evidence finds no page on the question, and "
    "nothing was served or withheld."
)


def write_back_tool(host: Host) -> Tool:
    return wiki_tool(
        host,
        "wiki_write_back",
        "Keep an answer as one new page, if wiki_evidence permitted it. The user sees the page and "
        "decides. It comes from the conversation, so it cites nothing.",
        arguments({"title": string(non_empty=True), "body": string("Markdown", non_empty=True)}),
        partial(_write_back, host),
        writing=True,
    )


async def _write_back(host: Host, args: JsonObject) -> ToolResult:
    prompt, layout = host.prompt, host.layout
    if not prompt.may_write_back:
        raise ToolError(_NOT_PERMITTED)
    title = " ".join(args["title"].split())
    page = layout.pages / "questions" / f"{slug(title)}.md"
    shown = f"{host.workspace.config().wiki_root}/questions/{page.name}"
    text = page_text({"type": "Question", "title": title}, args["body"])
    require_not_denied(host, shown, writing=True)
    _require_fit(host, page, text)
    with untimed():
        agreed = await host.omk.ui.confirm(f"Add {shown} to the wiki?", text)
    if not agreed:
        prompt.may_write_back = prompt.offered_write_back = False
        raise ToolError("Nothing was written: write-back needs the user's yes.")
    with anyio.CancelScope(shield=True):
        await in_thread(partial(_add, host, page, text, title))
    prompt.may_write_back = prompt.offered_write_back = False
    return ToolResult.of(f"Wrote {shown}, and linked it from the index.", {SERVED: {shown: []}})


def _require_fit(host: Host, page: Path, text: str) -> None:
    if page.exists() or page.name in ("index.md", "log.md"):
        raise ToolError(f"The name {page.name} is taken. Choose another title.")
    if found := list(leaks(text, host.omk.services.redactor)):
        raise ToolError(f"The page holds {' and '.join(found)}.")
    names = cited(text, (), host.layout)[1]
    if invented := [name for name in names if re.search(r"^src_|\b(references|raw)/", name)]:
        raise ToolError(f"No source supports this page, so it cannot cite {', '.join(invented)}.")


def _add(host: Host, page: Path, text: str, title: str) -> None:
    """The page and its link, or neither if the check finds anything new."""
    index = page.with_name("index.md")
    if not index.exists():
        index = host.layout.pages / "index.md"
    with open_file(index) as file:
        before = file.read()
    known = set(findings(host.workspace.check()))
    ending = b"\r\n" if b"\r\n" in before else b"\n"
    entry = index_entry(title, page.relative_to(index.parent).as_posix())
    kept = False
    try:
        replace_file(page, text.encode())
        line = entry.encode().replace(b"\n", ending)
        replace_file(index, before + (b"" if before.endswith(b"\n") else ending) + line)
        new = [issue for issue in findings(host.workspace.check()) if issue not in known]
        if new:
            raise ToolError("\n".join(["Nothing was written.", *listed(new)]))
        if any(f"questions/{page.stem}" in seal.sealed for seal in host.workspace.seals()):
            raise ToolError("Nothing was written: the page cites one that is sealed.")
        kept = True
    finally:
        if not kept:
            page.unlink(missing_ok=True)
            replace_file(index, before)
