"""The protocol's methods. Each session is a runtime of its own, in its own folder."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, cast

import acp
import anyio
from acp import RequestError, schema
from acp.agent import AgentSideConnection
from acp.connection import StreamDirection, StreamEvent
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from omk_agent_core.tools import ToolError
from omk_coding_agent import __version__
from omk_coding_agent.foundations import load_configuration, session_store
from omk_coding_agent.frontends.acp.choices import choose, config_options
from omk_coding_agent.frontends.acp.editor import Editor
from omk_coding_agent.frontends.acp.inputs import McpServer, PromptBlock, with_servers
from omk_coding_agent.frontends.acp.session import EditorSession
from omk_coding_agent.frontends.acp.updates import well_formed
from omk_coding_agent.runner.prompt_run import UNSETTLED_WAIT_SECONDS
from omk_coding_agent.runner.runtime import BusyError
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sdk import open_runtime
from omk_coding_agent.sessions.store import SessionStore
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.options import Options
from omk_coding_agent.storage import StorageError

SESSIONS_PER_PAGE = 50
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603
_TITLE_CHARACTERS = 100
_FINISH_POLL_SECONDS = 0.01


async def serve(
    options: Options, writer: asyncio.StreamWriter, reader: asyncio.StreamReader
) -> None:
    """Until the editor closes its end. Whatever still runs then is aborted."""
    async with anyio.create_task_group() as tasks:
        server = Server(options, tasks)
        connection = AgentSideConnection(
            cast(acp.Agent, server), writer, reader, listening=False, observers=[server.observe]
        )
        try:
            await connection.listen()
            await server.finish()
        finally:
            with anyio.CancelScope(shield=True):
                await connection.close()
        tasks.cancel_scope.cancel()


class Server:
    _client: acp.Client

    def __init__(self, options: Options, tasks: TaskGroup) -> None:
        self._options = options
        self._tasks = tasks
        self._sessions: dict[str, EditorSession] = {}
        self._unanswered = 0

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    def observe(self, event: StreamEvent) -> Awaitable[None] | None:
        """An editor drops the updates of a session whose id it has not been given yet."""
        message, sent = event.message, event.direction == StreamDirection.OUTGOING
        if "id" in message and ("method" in message) != sent:
            self._unanswered += -1 if sent else 1
        result = message.get("result") if sent else None
        session = self._sessions.get(result.get("sessionId", "")) if result else None
        return session.begin() if session else None

    async def finish(self) -> None:
        """The input has ended, but what was asked before that still gets its answer."""
        with anyio.move_on_after(UNSETTLED_WAIT_SECONDS):
            while self._unanswered > 0:
                for session in self._sessions.values():
                    session.cancel()
                await anyio.sleep(_FINISH_POLL_SECONDS)

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="omk", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[McpServer] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explained():
            session = await self._open(self._options_for(cwd, mcp_servers))
            return schema.NewSessionResponse(
                session_id=session.id, config_options=config_options(session.runtime)
            )

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[McpServer] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            session = await self._reopen(self._options_for(cwd, mcp_servers), session_id)
            await session.begin(replay=True)
            return schema.LoadSessionResponse(config_options=config_options(session.runtime))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[McpServer] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _explained():
            session = await self._reopen(self._options_for(cwd, mcp_servers), session_id)
            await session.begin()
            return schema.ResumeSessionResponse(config_options=config_options(session.runtime))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _explained():
            store = await _store(self._options_for(cwd, None) if cwd else self._options)
            if cursor and not cursor.isdecimal():
                raise ValueError(f"{cursor!r} is not a cursor that omk gave.")
            start = int(cursor or 0)
            end = start + SESSIONS_PER_PAGE
            rows = list(islice(store.listings(everywhere=not cwd), start, end + 1))
        sessions = [
            schema.SessionInfo(
                session_id=row.id,
                cwd=well_formed(row.cwd),
                title=well_formed(row.name or row.first_prompt[:_TITLE_CHARACTERS]),
                updated_at=datetime.fromtimestamp(row.modified_ms / 1000, UTC).isoformat(),
            )
            for row in rows[:SESSIONS_PER_PAGE]
        ]
        more = len(rows) > len(sessions)
        return schema.ListSessionsResponse(
            sessions=sessions, next_cursor=str(end) if more else None
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        await self._session(session_id).close()

    async def prompt(
        self, session_id: str, prompt: Sequence[PromptBlock], **_: Any
    ) -> schema.PromptResponse:
        with _explained():
            return await self._session(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        runtime = self._session(session_id).runtime
        with _explained():
            await choose(runtime, config_id, str(value))
            return schema.SetSessionConfigOptionResponse(config_options=config_options(runtime))

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        return self._sessions[session_id]

    def _options_for(self, cwd: str, servers: Sequence[McpServer] | None) -> Options:
        if not Path(cwd).is_absolute():
            raise ValueError(f"cwd must be an absolute path, and is {cwd!r}.")
        return with_servers(replace(self._options, cwd=Path(cwd)), servers or ())

    async def _reopen(self, options: Options, session_id: str) -> EditorSession:
        path = (await _store(options)).with_id(session_id)
        if present := self._sessions.get(session_id):
            await present.close()  # it holds the file's lock
        if not (path or present):
            raise RequestError.session_not_found(session_id)
        return await self._open(replace(options, session_id=session_id))

    async def _open(self, options: Options) -> EditorSession:
        session: EditorSession = await self._tasks.start(self._keep, options)
        return session

    async def _keep(self, options: Options, task_status: TaskStatus[EditorSession]) -> None:
        """A runtime is entered and left by one task, which therefore outlives the request."""
        editor = Editor(self._client)
        async with open_runtime(options, ui=editor) as runtime:
            session = EditorSession(runtime, editor)
            self._sessions[session.id] = session
            task_status.started(session)
            await session.closing.wait()
            del self._sessions[session.id]
        session.closed.set()


async def _store(options: Options) -> SessionStore:
    places, _, settings = await load_configuration(options, Ui())
    return session_store(options, places, settings)


@contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message, and seldom its data."""
    try:
        yield
    except (ValueError, BusyError, ToolError) as error:
        raise RequestError(_INVALID_PARAMS, str(error)) from None
    except (ConfigError, StorageError, OSError) as error:
        raise RequestError(_INTERNAL_ERROR, str(error)) from None
