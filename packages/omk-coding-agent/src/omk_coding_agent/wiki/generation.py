"""`omk wiki build` and `update`. The model has no tool that writes a file: it hands over a page's
text and names its spans, and this code computes the digests and chooses the path."""

import re
from functools import partial
from pathlib import Path
from typing import Literal

from okf_harness_core import Anchor, Folder, SourceFile, StoredPage, anchors_block
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolError, ToolResult
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock
from omk_coding_agent.tools.files.seen import stamp_of_file
from omk_coding_agent.tools.schema import arguments, string
from omk_coding_agent.wiki import LAST_UPDATE, REPOSITORY_WIKI, find_workspace
from omk_coding_agent.wiki.attaching import attach
from omk_coding_agent.wiki.corpus import (
    MAX_PAGE_BYTES,
    MAX_PAGES,
    content_issues,
    git_head,
    open_corpus,
)
from omk_coding_agent.wiki.host import Host
from omk_coding_agent.wiki.jobs import work_until_accepted
from omk_coding_agent.wiki.last_update import LastUpdate, read_last_update, write_last_update
from omk_coding_agent.wiki.pages import index_entry, leaks, page_text
from omk_coding_agent.wiki.reading import in_thread, listed, require_not_denied, wiki_tool
from omk_coding_agent.workspace.disk import open_file, real_path, replace_file

_WORD = "[a-z0-9][a-z0-9_-]{0,63}"
_PAGE_ID = re.compile(rf"(?:{_WORD}/){{0,3}}(?!(?:index|log|readme)\Z){_WORD}")

_HOW = """\
Read the code before you describe it. Anchor each page to every span that its claims rest on, and \
no more: a change to any of them seals the page. Prefer symbols to lines, and lines to whole \
files. Link pages by relative paths, such as [Storage](storage.md). The index is made for you. \
Write no credential and no path of this machine. Stop when wiki_check lists nothing."""
_PROMPTS = {
    "build": "Write a wiki of this repository for a programmer who is new to it, with wiki_page: a "
    "page `quickstart` on what it is and how to run and test it, then a page for each main part. "
    f"Pages that exist stay unless you replace or remove them. {_HOW}",
    "update": "Some pages of this repository's wiki are sealed, because the code under them has "
    "changed. wiki_check lists them. Write each anew with wiki_page, or remove it if its subject "
    f"is gone. {_HOW}",
}
_RESUMED = "An earlier run was cut short, so the pages that exist may cover only part of the work."


class Generated(Record, frozen=True):
    written: list[str]
    removed: list[str]


def needs_update(corpus: Folder) -> bool:
    last = read_last_update(corpus.root)
    if last is None or (last.status == "interrupted" and last.command != "update"):
        raise ConfigError("There is no finished wiki to update. Run omk wiki build.")
    return last.status == "interrupted" or any(page.seal for page in corpus.pages())


async def generate(
    runtime: Runtime, command: Literal["build", "update"], wishes: str = ""
) -> tuple[PromptResult, Generated]:
    """The wiki counts as interrupted from before the first write until its check has passed."""
    places, redactor = runtime.services.places, runtime.services.redactor
    corpus = open_corpus(places)
    if find_workspace(places.cwd):
        raise ConfigError("This is an OKF workspace, whose pages come from omk wiki ingest.")
    if real_path(corpus.root) != corpus.root:
        raise ConfigError(f"{corpus.root} is a link. The wiki must be a folder of the repository.")
    if (
        corpus.root.exists()
        and any(corpus.root.iterdir())
        and not (corpus.root / LAST_UPDATE).exists()
    ):
        raise ConfigError(f"{corpus.root} holds files that were not generated. Move it away first.")
    with FileLock(Places(corpus.repository, places.agent_dir).state_dir / "wiki.lock", timeout=0):
        head, before = await git_head(corpus), read_last_update(corpus.root)
        # An update leaves most pages as they were, so it does not bring the wiki up to HEAD.
        head = before.git_head if before and command == "update" else head
        under_way = LastUpdate("interrupted", head, command)
        if before is None:
            write_last_update(corpus.root, under_way)
        host = runtime.ports.get(Host) or attach(Extension(runtime, None, set()), None)
        sealed = {page.id for page in await in_thread(corpus.pages) if page.seal}
        writer = _Writer(host, corpus, under_way, sealed if command == "update" else None)
        await in_thread(writer.write_index)

        async def problems() -> list[str]:
            issues = await in_thread(partial(content_issues, corpus, redactor))
            pages = await in_thread(corpus.pages)
            return [*listed(issues), *(_briefing(page) for page in pages if page.seal)]

        resumed = _RESUMED if before and before.status == "interrupted" else ""
        prompt = "\n\n".join(filter(None, (_PROMPTS[command], resumed, wishes)))
        result = await work_until_accepted(host, command, prompt, writer.tools(), problems)
        if not result.exit_code:
            write_last_update(corpus.root, LastUpdate("complete", head, command))
    return result, Generated(sorted(writer.written), sorted(writer.removed))


def _briefing(page: StoredPage) -> str:
    """Enough to write it again, and none of its prose."""
    spans = ", ".join(map(str, page.spans))
    return f"PAGE_SEALED: {page.id} ({_title(page)}) rests on {spans}."


def _title(page: StoredPage) -> str:
    return str(page.frontmatter.get("title") or page.id)


class _Writer:
    def __init__(
        self, host: Host, corpus: Folder, under_way: LastUpdate, only: set[str] | None
    ) -> None:
        self._host = host
        self._corpus = corpus
        self._under_way = under_way
        self._only = only
        self.written: set[str] = set()
        self.removed: set[str] = set()

    def tools(self) -> list[Tool]:
        page = string("Its ID, such as quickstart or storage/journal", non_empty=True)
        anchors = {
            "type": "array",
            "items": string("PATH::SYMBOL, PATH:FIRST-LAST or PATH, from the repository's root"),
            "minItems": 1,
            "maxItems": 100,
        }
        text = {"title": string(non_empty=True), "body": string("Markdown", non_empty=True)}
        define = partial(wiki_tool, self._host, writing=True)
        return [
            define(
                "wiki_page",
                "Write or replace a page. Each anchored file must be one that you have read.",
                arguments({"page": page, **text, "anchors": anchors}, {"description": string()}),
                self._write,
            ),
            define("wiki_remove", "Remove a page.", arguments({"page": page}), self._remove),
        ]

    def write_index(self) -> None:
        pages = sorted(self._corpus.pages(), key=lambda page: (page.id != "quickstart", page.id))
        entries = "".join(index_entry(_title(page), f"{page.id}.md") for page in pages)
        note = "omk wiki generates these pages. The source and the tests outrank them."
        text = page_text({"okf_version": "0.3"}, f"# Repository wiki\n\n{note}\n\n{entries}")
        replace_file(self._corpus.root / "index.md", text.encode())

    async def _write(self, args: JsonObject) -> ToolResult:
        id_, path = self._place(args["page"])
        keys = {"type": "Topic", "title": " ".join(args["title"].split())}
        keys |= {"description": args["description"]} if args.get("description") else {}
        anchors = [await self._bind(Anchor.parse(span)) for span in args["anchors"]]
        text = page_text(keys, args["body"], anchors_block(list(dict.fromkeys(anchors))))
        if found := list(leaks(text, self._host.omk.services.redactor)):
            raise ToolError(f"Nothing was written: the page holds {' and '.join(found)}.")
        if len(data := text.encode(errors="replace")) > MAX_PAGE_BYTES:
            raise ToolError(f"A page has at most {MAX_PAGE_BYTES >> 10} KiB. Split it.")
        if not path.exists() and len(await in_thread(self._corpus.pages)) >= MAX_PAGES:
            raise ToolError(f"The wiki has {MAX_PAGES} pages, which is the most.")
        write_last_update(self._corpus.root, self._under_way)
        replace_file(path, data)
        self.written.add(id_)
        self.removed.discard(id_)
        await in_thread(self.write_index)
        return ToolResult.of(f"Wrote {id_}, anchored to {', '.join(map(str, anchors))}.")

    async def _remove(self, args: JsonObject) -> ToolResult:
        id_, path = self._place(args["page"])
        links = await in_thread(partial(self._corpus.links, id_))
        fixed = {link.concept_id for link in links.data.backlinks} - {"index"}
        if self._only is not None and (fixed := fixed - self._only):
            raise ToolError(f"{', '.join(sorted(fixed))} links to it. Write it anew instead.")
        write_last_update(self._corpus.root, self._under_way)
        path.unlink()
        self.removed.add(id_)
        self.written.discard(id_)
        await in_thread(self.write_index)
        return ToolResult.of(f"Removed {id_}.")

    def _place(self, name: str) -> tuple[str, Path]:
        id_ = name.removeprefix(f"{REPOSITORY_WIKI}/").removesuffix(".md")
        if self._only is not None and id_ not in self._only:
            raise ToolError(f"An update writes only sealed pages: {', '.join(sorted(self._only))}.")
        path = self._corpus.root / f"{id_}.md"
        if not (self._only or _PAGE_ID.fullmatch(id_)) or real_path(path) != path:
            raise ToolError(
                "A page's ID is words in lower case, joined by - and /, and not index, log or "
                f"readme. Pages are written only inside {REPOSITORY_WIKI}/."
            )
        require_not_denied(self._host, f"{REPOSITORY_WIKI}/{id_}.md", writing=True)
        return id_, path

    async def _bind(self, wanted: Anchor) -> Anchor:
        """A digest of text that the model has not seen would vouch for what it never described."""
        services, name = self._host.omk.services, wanted.path.removeprefix("./")
        real = await services.bounds.check_read(self._corpus.repository / name)
        if real.is_relative_to(self._corpus.root):
            raise ToolError(f"{name} is part of the wiki. Anchor the code.")
        file = SourceFile(self._corpus.repository, name)
        with open_file(real) as opened:
            if services.seen_files.last(real) != stamp_of_file(opened):
                raise ToolError(f"Read {name} first: you have not seen it as it is now.")
        return await in_thread(lambda: file.bind(file.by_name(wanted)))
