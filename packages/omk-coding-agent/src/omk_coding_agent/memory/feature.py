"""Memory's two tools and its hooks. The wiki library is imported at the first prompt."""

import os
import re
from functools import cache
from typing import TYPE_CHECKING

from omk_agent_core.claims import Claim
from omk_agent_core.events import MessageEnd
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolContext, ToolResult
from omk_coding_agent.barriers import Barrier
from omk_coding_agent.fence import fence_content, text_of
from omk_coding_agent.memory.record import KEY, MAX_ANCHORS, MAX_STATEMENT_CHARS, MemorySettings
from omk_coding_agent.memory.witness import Witness
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, Context, ToolResultEvent
from omk_coding_agent.settings.places import Places
from omk_coding_agent.tools.schema import arguments, string

if TYPE_CHECKING:
    from omk_coding_agent.memory.recall import Recall
    from omk_coding_agent.memory.store import Store

_REMEMBER = (
    "Keep one lasting fact about this code for later sessions. It is stored only if you read its "
    "sources during this prompt, and is dropped when they change. No secrets, and no account of "
    "the conversation."
)
_REMEMBER_ARGUMENTS = arguments(
    {
        "statement": string(f"The fact in your own words, up to {MAX_STATEMENT_CHARS} characters."),
        "sources": {
            "type": "array",
            "items": string(),
            "description": f"Up to {MAX_ANCHORS} spans, each PATH::SYMBOL or PATH:FIRST-LAST.",
        },
    },
    {
        "kind": {"type": "string", "enum": ["semantic", "procedural", "episodic"]},
        "check": string("One of the user's verification commands, if the fact rests on it."),
    },
)
_RECALL = (
    "Search the notes kept from earlier sessions. Those that fit a prompt arrive by themselves."
)
_CLOSED = "Memories are read with recall, which serves only those that still hold."
_SIGN_OF_A_PAGE = rf"\.omk/|mem-[0-9a-f]{{12}}|{KEY}"
_SHOW_NO_PAGE = ("recall", "remember", "read", "write", "edit", "grep", "find", "ls", "update_todo")


def attach(omk: Extension) -> None:
    services, witness = omk.services, Witness()
    options = services.options
    settings = services.settings.section("memory", MemorySettings)
    # Trust in the project's files says nothing of its memories, unless it was given for the run.
    trust_all = services.trusted and bool(
        options.trust_project or os.environ.get("OMK_TRUST_PROJECT") == "1"
    )
    places = Places.find(options.copy_of or omk.cwd, services.places.agent_dir)
    folders = {each.project_dir / "memory" for each in (places, services.places)}
    services.bounds.barriers.append(Barrier("read", folders, _CLOSED, commands=False))

    @cache
    def store() -> "Store":
        from omk_coding_agent.memory.store import Store

        return Store(places, trust_all=trust_all)

    @cache
    def recall() -> "Recall":
        from omk_coding_agent.memory.recall import Recall

        return Recall(store(), omk.ui, settings.max_tokens)

    async def run_recall(args: JsonObject, _context: ToolContext) -> ToolResult:
        return recall().search(args.get("query", ""))

    async def run_remember(args: JsonObject, _context: ToolContext) -> ToolResult:
        from omk_coding_agent.memory.remember import remember

        return await remember(omk, store(), witness, settings.expire_after_days, args)

    def begin(event: BeforeAgentStart) -> None:
        witness.begin()
        if any(tool.name == "recall" for tool in omk.runtime.tools.active):
            recall().begin(event.prompt)

    def show(event: Context) -> None:
        event.messages = recall().shown(event.messages, omk.conversation.model)

    def screen(result: ToolResultEvent) -> None:
        if result.tool_name not in _SHOW_NO_PAGE and re.search(
            _SIGN_OF_A_PAGE, f"{result.input} {text_of(result.content)}"
        ):
            pages = (page for folder in folders for page in folder.rglob("*.md"))
            result.content = fence_content("memory", result.content, pages)

    omk.register_tool(
        Tool(
            "recall",
            _RECALL,
            arguments({}, {"query": string()}),
            run_recall,
            resource_claims=lambda _args, cwd: [Claim("path", str(cwd), "read")],
        )
    )
    if options.copy_of is None:  # What holds in a passing copy may never reach the project.
        omk.register_tool(Tool("remember", _REMEMBER, _REMEMBER_ARGUMENTS, run_remember))
    omk.on(BeforeAgentStart, begin)
    omk.on(MessageEnd, witness.note)
    omk.on(Context, show)
    omk.on(ToolResultEvent, screen)
