"""The program on the other end: its lines, and the dialogs that it answers."""

import asyncio
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count

import anyio

from omk_agent_core.records import JsonObject
from omk_coding_agent.frontends.stdout import Stdout
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.storage import decode_object

MAX_LINE_BYTES = 64 * 2**20
MAX_ECHO_DEPTH = 32


class Client(Ui):
    interactive = True

    def __init__(self, stdout: Stdout) -> None:
        self.stdout = stdout
        self._dialogs: dict[str, asyncio.Future[JsonObject]] = {}
        self._ids = count(1)
        self._gone = False
        self._stdin = os.fdopen(os.dup(0), "rb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)  # no child process can take a command meant for us

    @cached_property
    def commands(self) -> asyncio.Queue[JsonObject | str | None]:
        """Each command, or what was wrong with its line; None at the end of input.

        Reading starts at first use, which may be a dialog before the session has started.
        """
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(loop,), daemon=True).start()
        return asyncio.Queue()

    def send(self, record: JsonObject) -> None:
        with suppress(OSError):  # kept in `stdout.failure`, which ends the server
            self.stdout.line(record)

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        value = (await self._ask("select", timeout, title=title, options=options)).get("value")
        return value if value in options else None

    async def confirm(self, title: str, message: str, *, timeout: float | None = None) -> bool:
        answer = await self._ask("confirm", timeout, title=title, message=message)
        return answer.get("confirmed") is True

    async def input(
        self, title: str, placeholder: str | None = None, *, timeout: float | None = None
    ) -> str | None:
        return _text(await self._ask("input", timeout, title=title, placeholder=placeholder))

    async def editor(self, title: str, prefill: str | None = None) -> str | None:
        return _text(await self._ask("editor", None, title=title, prefill=prefill))

    def notify(self, message: str, kind: str = "info") -> None:
        self._request("notify", message=message, notifyType=kind)

    def set_status(self, key: str, text: str | None) -> None:
        self._request("setStatus", statusKey=key, statusText=text)

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: str | None = None
    ) -> None:
        self._request("setWidget", widgetKey=key, widgetLines=lines, widgetPlacement=placement)

    def set_title(self, title: str) -> None:
        self._request("setTitle", title=title)

    def set_editor_text(self, text: str) -> None:
        self._request("set_editor_text", text=text)

    def _request(self, method: str, **fields: object) -> str:
        request_id = f"ui-{next(self._ids)}"
        given = {key: value for key, value in fields.items() if value is not None}
        self.send({"type": "extension_ui_request", "id": request_id, "method": method, **given})
        return request_id

    async def _ask(self, method: str, timeout: float | None, **fields: object) -> JsonObject:
        _ = self.commands  # the answer has to be read
        if self._gone:
            return {}
        request_id = self._request(method, **fields, timeout=timeout and round(timeout * 1000))
        self._dialogs[request_id] = asyncio.get_running_loop().create_future()
        try:
            with anyio.move_on_after(timeout):
                answer = await self._dialogs[request_id]
                return {} if answer.get("cancelled") else answer
            return {}
        finally:
            del self._dialogs[request_id]

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while line := self._stdin.readline(MAX_LINE_BYTES):
                    if record := self._parse(line):
                        loop.call_soon_threadsafe(self._received, record)
            loop.call_soon_threadsafe(self._ended)

    def _parse(self, line: bytes) -> JsonObject | str | None:
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = self._stdin.readline(2**20)
            return f"The line is longer than {MAX_LINE_BYTES // 2**20} MiB."
        if not line.strip():
            return None
        if not (record := decode_object(line.removeprefix(b"\xef\xbb\xbf"))):
            return "The line is no JSON command."
        # Both are echoed, and what could just be read may be too deep to write.
        if any(_nests(record.get(key), MAX_ECHO_DEPTH) for key in ("id", "type")):
            return f"The id or type is nested more than {MAX_ECHO_DEPTH} levels deep."
        return record

    def _received(self, record: JsonObject | str) -> None:
        # An answer does not wait behind commands, one of which may be waiting for it.
        if isinstance(record, dict) and record.get("type") == "extension_ui_response":
            if (dialog := self._dialogs.get(str(record.get("id")))) and not dialog.done():
                dialog.set_result(record)
        else:
            self.commands.put_nowait(record)

    def _ended(self) -> None:
        self._gone = True
        for dialog in self._dialogs.values():
            if not dialog.done():
                dialog.set_result({})
        self.commands.put_nowait(None)


def _nests(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return not levels or any(_nests(member, levels - 1) for member in members)


def _text(answer: JsonObject) -> str | None:
    return value if isinstance(value := answer.get("value"), str) else None
