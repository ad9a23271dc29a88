"""Memories in a request. The transcript holds only their ids, and each request gets the text of
those that are fresh then. So no session, summary or resumed run carries a stale one."""

import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from okf_harness_core.index.sweep import UNTRUSTED, stamp_of_file
from omk_agent_core.messages import (
    AssistantMessage,
    Message,
    Text,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from omk_agent_core.models import Model
from omk_agent_core.providers.dialect import dialect_of
from omk_agent_core.tools import ToolResult
from omk_coding_agent.memory.record import Memory
from omk_coding_agent.memory.selection import choose, query_of, render
from omk_coding_agent.memory.store import Store
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.storage import StorageError

TOOL = "recall"
MAX_KEPT_RECALLS = 4
"""Earlier prompts keep theirs in place, which keeps a provider's cache, up to this many."""
_RECHECK_SECONDS = 60
_WITHDRAWN = "The memories that were here no longer hold, and are withdrawn."
_NEW_TURN = (
    AssistantMessage((Text("I have the notes."),), "omk", "omk", "memory", Usage(), "stop"),
    UserMessage("Go on with my message above.", timestamp=0),
)


class Recall:
    def __init__(self, store: Store, ui: Ui, max_tokens: int) -> None:
        self._store = store
        self._ui = ui
        self._max_tokens = max_tokens
        self._said: set[str] = set()
        self._prompt: str | None = None
        self._kept: list[tuple[Message, AssistantMessage, ToolResultMessage]] = []
        """Each follows the message that stands first."""
        self._known: dict[str, Memory | None] = {}
        """None for one that is not fresh."""
        self._stamps: dict[str, int | None] = {}
        self._checked_at = 0.0
        self._texts: dict[tuple[str, ...], str] = {}

    def begin(self, prompt: str) -> None:
        self._prompt = prompt
        self._learn({})

    def search(self, query: str) -> ToolResult:
        ids = [memory.id for memory in self._find(query)]
        text = f"Recalled {', '.join(ids)}." if ids else "No memory fits."
        return ToolResult.of(text, {"memories": ids})

    def shown(self, messages: Sequence[Message], model: Model) -> Sequence[Message]:
        """The transcript as the model gets it."""
        self._kept = [kept for kept in self._kept if kept[0] in messages]
        if self._prompt is not None and messages:
            prompt, self._prompt = self._prompt, None
            self._recall_after(messages[-1], prompt)
        shown = list(messages)
        for before, *pair in self._kept:
            at = shown.index(before) + 1
            shown[at:at] = [*pair, *(_NEW_TURN if _turn_must_open_with_thinking(model) else ())]
        results = {at: ids for at, message in enumerate(shown) if (ids := _ids_in(message))}
        if not results:
            return messages
        self._check({id_ for ids in results.values() for id_ in ids})
        for at, ids in results.items():
            shown[at] = replace(shown[at], content=(Text(self._text(ids)),))
        return shown

    def _recall_after(self, last: Message, prompt: str) -> None:
        if len(self._kept) >= MAX_KEPT_RECALLS:
            self._kept.clear()
        present = [id_ for _, _, result in self._kept for id_ in _ids_in(result)]
        if ids := [memory.id for memory in self._find(prompt, present)]:
            call = ToolCall(os.urandom(5).hex()[:9], TOOL, {})
            asking = AssistantMessage((call,), "omk", "omk", "memory", Usage(), "toolUse")
            result = ToolResultMessage(call.id, TOOL, (), False, {"memories": ids})
            self._kept.append((last, asking, result))
            self._ui.notify(f"Recalled {', '.join(ids)}.")

    def _find(self, text: str, present: Sequence[str] = ()) -> list[Memory]:
        query = query_of(text)
        try:
            matches, waiting = self._store.matching(query)
        except StorageError as error:
            self._warn(f"No memory is recalled. {error}")
            return []
        if waiting:
            self._warn(
                f"Memories written elsewhere ({waiting}) are not trusted yet. "
                "Review them with omk memory list, then run omk memory trust."
            )
        chosen = choose(query, matches, self._max_tokens, present)
        self._learn({memory.id: memory for memory in chosen})
        return chosen

    def _check(self, ids: set[str]) -> None:
        """Between a prompt's turns this costs one look at each file that is concerned."""
        is_current = (
            ids <= self._known.keys()
            and time.time() - self._checked_at < _RECHECK_SECONDS
            and all(
                stamp_of_file(path) == stamp != UNTRUSTED for path, stamp in self._stamps.items()
            )
        )
        if not is_current:
            try:
                fresh = {m.id: m for m in self._store.memories(ids) if m.state == "fresh"}
            except StorageError as error:
                self._warn(f"No memory is recalled. {error}")
                fresh = {}
            self._learn({id_: fresh.get(id_) for id_ in ids})

    def _learn(self, memories: dict[str, Memory | None]) -> None:
        fresh = [memory for memory in memories.values() if memory]
        paths = [f"{self._store.root}/{span.anchor.path}" for m in fresh for span in m.spans]
        paths += [f"{self._store.path}/{memory.id}.md" for memory in fresh]
        self._known, self._texts, self._checked_at = memories, {}, time.time()
        self._stamps = {path: stamp_of_file(path) for path in paths}

    def _text(self, ids: tuple[str, ...]) -> str:
        if ids not in self._texts:
            fresh = [memory for id_ in ids if (memory := self._known[id_])]
            self._texts[ids] = render(fresh) if fresh else _WITHDRAWN
        return self._texts[ids]

    def _warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._ui.notify(message, "warning")


def _turn_must_open_with_thinking(model: Model) -> bool:
    """With a thinking budget, Claude refuses to go on from a call that it has not signed."""
    is_claude = model.api == "anthropic-messages" or "claude" in model.id
    return is_claude and model.reasoning and not dialect_of(model).adaptive_thinking


def _ids_in(message: Message) -> tuple[str, ...]:
    if isinstance(message, ToolResultMessage) and message.tool_name == TOOL:
        match message.details:
            case {"memories": list(ids)}:
                return tuple(map(str, ids))
    return ()
