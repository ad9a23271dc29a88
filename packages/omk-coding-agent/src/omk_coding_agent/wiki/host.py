"""The state that a wiki's rules depend on, and the hooks that hold a run to them."""

from collections.abc import Collection
from pathlib import Path

import anyio
import anyio.to_thread

from okf_harness_core import Folder, Workspace
from okf_harness_core.anchors.model import ANCHORS_KEY
from omk_agent_core.messages import AssistantMessage, ToolResultMessage
from omk_agent_core.paths import resolve_path
from omk_agent_core.records import JsonObject
from omk_coding_agent.barriers import Barrier
from omk_coding_agent.fence import fence_content, text_of
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.wiki import REPOSITORY_WIKI, closures
from omk_coding_agent.wiki.citations import cited
from omk_coding_agent.workspace.disk import real_path

MAX_CORRECTIONS = 2
SERVED = "wikiServed"
"""The key, in a result's details, of the pages and sources that it served."""

_SHOW_NO_FILE = ("write", "update_todo")
_OBEY_BARRIERS = ("read", "edit", "grep", "find", "ls")


class Prompt:
    """What has happened since the user last spoke."""

    def __init__(self, *, answering: bool = False, may_write_back: bool = False) -> None:
        self.answering = answering
        """A question was put to the wiki."""
        self.may_write_back = may_write_back
        self.offered_write_back = False
        self.was_served = False
        """Text came, or was withheld: the wiki does have something on the subject."""
        self.has_evidence = False
        self.follow_ups = 0
        self.corrections = 0
        self.written: set[Path] = set()


class Host:
    def __init__(self, omk: Extension, workspace: Workspace) -> None:
        self.omk = omk
        self.workspace = workspace
        self.of_repository = isinstance(workspace, Folder)
        self.prompt = Prompt()
        self.job: str | None = None
        """The `omk wiki` command that this run is for."""
        self.job_tools: Collection[str] = ()
        self.layout: closures.Layout
        """As of the last `refresh`."""
        self._sealed: frozenset[Path] = frozenset()
        self._barriers: list[Barrier] = []
        self._refreshing = anyio.Lock()

    @property
    def distrust(self) -> str | None:
        """The run that writes a repository wiki may read its drafts."""
        return None if self.job in ("build", "update") else self.layout.distrust

    async def refresh(self) -> None:
        """Seal what the disk now says is sealed, whoever changed it."""
        async with self._refreshing:
            self.layout = layout = await anyio.to_thread.run_sync(closures.look, self.workspace)
            prompt, services = self.prompt, self.omk.services
            others = [each for each in services.bounds.barriers if each not in self._barriers]
            self._barriers = list(
                closures.of_repository(layout, self.distrust, answering=prompt.answering)
                if self.of_repository
                else closures.of_workspace(
                    layout,
                    prompt.written,
                    answering=prompt.answering,
                    ingesting=self.job == "ingest",
                )
            )
            services.bounds.barriers[:] = [*self._barriers, *others]
            if not self.of_repository and not layout.sealed <= self._sealed:
                await services.shell.stop_jobs()
            self._sealed = layout.sealed

    async def begin(self, _: on.BeforeAgentStart) -> None:
        """An offer to write back outlasts its prompt by one, in which the user answers it."""
        offered = self.prompt.offered_write_back and not self.prompt.was_served
        self.prompt = Prompt(answering=self.job == "ask", may_write_back=offered)
        if not self.of_repository:  # checks run even if the model calls no tool
            await self.refresh()

    async def end(self, _: on.PromptEnd) -> None:
        """The user's own commands are not held to what an answer closed."""
        if self.prompt.answering:
            self.prompt.answering = False
            await self.refresh()

    async def guard(self, call: on.ToolCallEvent) -> None:
        """A child run's calls come here too."""
        name = call.tool_name
        if self.job and name not in self.job_tools:
            call.block, call.reason = True, f"omk wiki {self.job} does not use {name}."
            return
        if name == "wiki_evidence" and self.job is None:
            self.prompt.answering = True
        if name == "grep" or self._reaches_pages(name, call.input):
            await self.refresh()
        if self.job == "ingest" and name in ("write", "edit"):
            path = self._target(call.input.get("path"))
            if not path.is_relative_to(self.layout.pages):
                call.block = True
                call.reason = f"An ingest writes only below {self.layout.pages}."
            elif not self.omk.services.bounds.hides(path):
                self.prompt.written.add(path)

    async def fence_result(self, result: on.ToolResultEvent) -> None:
        """A page is data whichever tool shows it."""
        name, args = result.tool_name, result.input
        if name in _SHOW_NO_FILE:
            return
        if name == "wiki_evidence" and not (result.is_error or result.details):
            return  # nothing was served, and the words on what is permitted are the host's own
        # In a repository, a search or a command shows a page along with its folder or its anchors.
        said = f"{args} {text_of(result.content)}"
        named = name != "read" and (REPOSITORY_WIKI in said or ANCHORS_KEY in said)
        if not (named or self._reaches_pages(name, args)):
            return
        closed: list[Path] = []
        if self.of_repository and not (name in _OBEY_BARRIERS or name.startswith("wiki_")):
            await self.refresh()
            closed = list(filter(self.omk.services.bounds.hides, self.layout.pages.rglob("*.md")))
        result.content = fence_content("wiki", result.content, closed)

    async def judge_answer(self, event: on.BeforeSettle) -> None:
        if not self.prompt.answering:
            return
        await self.refresh()
        if not self.prompt.has_evidence and self.job == "ask":
            problem = "The answer does not come from wiki_evidence."
        elif unserved := self.citations()[1]:
            problem = f"The answer cites what was not served as evidence: {', '.join(unserved)}."
        else:
            return
        self.prompt.corrections += 1
        if self.prompt.corrections > MAX_CORRECTIONS:
            event.stop = Stop("verification", problem)
        else:
            event.continue_with = f"{problem} Give the whole answer again, from evidence alone."

    def citations(self) -> tuple[list[str], list[str]]:
        """What the last reply cites: that which was served, and the rest."""
        messages = reversed(self.omk.conversation.messages)
        reply = next((each.text for each in messages if isinstance(each, AssistantMessage)), "")
        served = self.served()
        names = {*served, *(source for sources in served.values() for source in sources)}
        is_about_code = self.of_repository and self.job != "ask"  # it may propose a NOTES.md
        return cited(reply, names, self.layout, made_up=not is_about_code)

    def served(self) -> dict[str, list[str]]:
        """Each page that is in the conversation and not sealed since, with its sources."""
        pages: dict[str, list[str]] = {}
        for message in self.omk.conversation.messages:
            if isinstance(message, ToolResultMessage) and message.tool_name.startswith("wiki_"):
                pages |= (message.details or {}).get(SERVED, {})
        root, sealed = self.layout.root, self.layout.sealed
        return {page: ids for page, ids in pages.items() if real_path(root / page) not in sealed}

    def _reaches_pages(self, tool: str, args: JsonObject) -> bool:
        """Work on a repository's code does not pay for its wiki."""
        if not self.of_repository or tool.startswith("wiki_"):
            return True
        folder = real_path(self.workspace.root)
        return self._target(args.get("path") or ".").is_relative_to(folder)

    def _target(self, path: object) -> Path:
        try:
            return real_path(resolve_path(str(path), self.omk.cwd))
        except ValueError:  # the tool itself explains a path that no file can have
            return self.omk.cwd
