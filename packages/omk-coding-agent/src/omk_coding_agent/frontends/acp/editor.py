"""The editor, as one session sees it: updates go out in order, and questions come back answered."""

from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Literal, TypeAlias

import acp
import anyio
from acp import RequestError, schema

from omk_agent_core.tools import running_call
from omk_coding_agent.frontends.acp.updates import Update, notice, tool_text, well_formed
from omk_coding_agent.permissions import Answer, Ask
from omk_coding_agent.runner.ui import Ui

_Spawn: TypeAlias = Callable[[Callable[[], Coroutine[object, object, object]]], None]
_SCOPES: dict[str, Literal["once", "session", "always"]] = {
    "once": "once",
    "session": "session",
    "always": "always",
}


class Editor(Ui):
    interactive = True

    def __init__(self, client: acp.Client) -> None:
        self._client = client
        self._session_id: str | None = None
        self._spawn: _Spawn | None = None
        self._outbox: deque[Update] = deque()
        self._sending = anyio.Lock(fast_acquire=True)
        self._dialogs: set[anyio.CancelScope] = set()
        self._dialog_ids = count(1)

    async def connect(self, session_id: str, spawn: _Spawn) -> None:
        """Until now, updates have waited and nobody could be asked."""
        self._session_id, self._spawn = session_id, spawn
        await self.flush()

    def post(self, update: Update) -> None:
        self._outbox.append(update)

    def post_first(self, updates: Iterable[Update]) -> None:
        self._outbox = deque([*updates, *self._outbox])

    async def flush(self) -> None:
        async with self._sending:
            while self._outbox and self._session_id:
                with suppress(ConnectionError):  # the server is about to end
                    await self._client.session_update(self._session_id, self._outbox.popleft())

    def notify(self, message: str, kind: str = "info") -> None:
        text = message if kind == "info" else f"{kind.title()}: {message}"
        self.post(notice(text))
        if self._spawn:
            self._spawn(self.flush)

    async def approve(self, ask: Ask) -> Answer:
        rule = well_formed(ask.rule)
        options = [
            _option("once", f"Allow {rule} once", "allow_once"),
            _option("session", "Allow for this session", "allow_always"),
            _option("always", "Always allow in this folder", "allow_always"),
            _option("no", "Deny", "reject_once"),
        ]
        chosen = await self._ask(ask.reason, options, call_id=running_call.get())
        return Answer(_SCOPES.get(chosen or "", "no"))

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        by_id = {str(number): option for number, option in enumerate(options)}
        offered = [_option(key, option, "allow_once") for key, option in by_id.items()]
        offered.append(_option("none", "Cancel", "reject_once"))
        return by_id.get(await self._ask(title, offered, timeout=timeout) or "")

    async def confirm(self, title: str, message: str, *, timeout: float | None = None) -> bool:
        offered = [_option("yes", "Yes", "allow_once"), _option("no", "No", "reject_once")]
        return await self._ask(f"{title}\n{message}", offered, timeout=timeout) == "yes"

    def dismiss_dialogs(self) -> None:
        for dialog in self._dialogs:
            dialog.cancel()

    async def _ask(
        self,
        question: str,
        options: list[schema.PermissionOption],
        *,
        call_id: str | None = None,
        timeout: float | None = None,
    ) -> str | None:
        """A request for permission is the only question that every editor can show. It is about a
        tool call, so a question that has none gets a call of its own."""
        if self._session_id is None:
            return None
        about = schema.ToolCallUpdate(
            tool_call_id=call_id or f"omk-question-{next(self._dialog_ids)}",
            content=[tool_text(question)],
        )
        if call_id is None:
            title = about.title = well_formed(question.partition("\n")[0])
            self.post(schema.ToolCallStart(tool_call_id=about.tool_call_id, title=title))
        await self.flush()
        chosen = None
        with anyio.move_on_after(timeout) as dialog, suppress(RequestError, ConnectionError):
            self._dialogs.add(dialog)
            try:
                answer = await self._client.request_permission(self._session_id, about, options)
            finally:
                self._dialogs.discard(dialog)
            if isinstance(answer.outcome, schema.AllowedOutcome):
                chosen = answer.outcome.option_id
        status: schema.ToolCallStatus = "in_progress" if call_id else "completed"
        self.post(schema.ToolCallProgress(tool_call_id=about.tool_call_id, status=status))
        await self.flush()
        return chosen


def _option(
    option_id: str, name: str, kind: schema.PermissionOptionKind
) -> schema.PermissionOption:
    return schema.PermissionOption(option_id=option_id, name=well_formed(name), kind=kind)
