"""The composition root of a child run: a runtime of its own on the parent's foundations."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from omk_agent_core.agent import Agent
from omk_agent_core.hooks import awaited
from omk_agent_core.messages import UserMessage
from omk_agent_core.paths import resolve_path
from omk_coding_agent.features import FEATURES
from omk_coding_agent.foundations import builtin_tools
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.conversation import recover
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.spawner import ChildResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.spending import charge_to
from omk_coding_agent.sandbox.scope import Scope, ScopedBounds
from omk_coding_agent.sessions.store import SessionStore
from omk_coding_agent.tools.files import SeenFiles
from omk_coding_agent.workspace.disk import real_path

_FEATURES = ("compaction", "metrics", "limits")
"""A child has no other, and so no `subagent` tool."""
_GUARDS = (on.ToolCallEvent, on.ToolResultEvent, on.BeforeProviderRequest, on.AfterProviderResponse)
"""The parent's handlers of these see the child's too, or delegating would get round them."""


class Children:
    def __init__(self, parent: Runtime) -> None:
        self._parent = parent

    async def spawn_run(
        self, prompt: str, *, instructions: str, read: Sequence[str] | None, write: Sequence[str]
    ) -> ChildResult:
        async with AsyncExitStack() as cleanup:
            if self._parent.run:
                cleanup.enter_context(self._parent.run.work.hold())
            services = await self._services(read, write, cleanup)
            tasks = anyio.create_task_group()  # entered later, or it would wrap a failure to open
            child = await self._open(services, tasks, cleanup)
            child.prompt_sections.append(lambda: instructions)
            async with tasks:
                await child.hooks.run(on.SessionStart("startup"))
                result = await child.send(UserMessage(prompt))
                tasks.cancel_scope.cancel()
        session = child.conversation.session
        return ChildResult(result, str(session.path) if session.saved else None)

    async def _services(
        self, read: Sequence[str] | None, write: Sequence[str], cleanup: AsyncExitStack
    ) -> Services:
        inherited = self._parent.services
        places = inherited.places

        def real(written: str) -> Path:
            return real_path(resolve_path(written, places.cwd))

        scope = Scope(tuple(map(real, ["."] if read is None else read)), tuple(map(real, write)))
        bounds = await ScopedBounds.checked(inherited.bounds, scope)
        for written, path in zip(write, scope.write, strict=True):
            if written.endswith("/") and not path.exists():
                _make_folder(path, cleanup)
        shell = inherited.shell.within(scope)
        cleanup.push_async_callback(shell.aclose)
        sessions = SessionStore(
            places.sessions_dir,
            places.cwd,
            folder=places.state_dir / "children",  # where --continue does not look
            persist=inherited.sessions.persist,
        )
        return replace(
            inherited, bounds=bounds, shell=shell, seen_files=SeenFiles(), sessions=sessions
        )

    async def _open(self, services: Services, tasks: TaskGroup, cleanup: AsyncExitStack) -> Runtime:
        parent, child = self._parent, Runtime(services, tasks, cleanup)
        child.context_sources, child.auto_retry = parent.context_sources, parent.auto_retry
        offered = {tool.name for tool in parent.tools.active}
        for tool in () if services.options.no_builtin_tools else builtin_tools(services):
            child.tools.add(tool, active=tool.name in offered)
        omk = Extension(child, None, set())
        for name in _FEATURES:
            if FEATURES[name](services):
                await awaited(import_module(f"omk_coding_agent.{name}").setup(omk))
        self._answer_to_parent(omk)

        model, elder = parent.conversation.model, parent.conversation.agent
        session = services.sessions.create(parent=parent.conversation.session.path)
        recorder, context = recover(session, services, child.tools)
        cleanup.callback(recorder.close)
        child.start(
            Agent(
                model,
                thinking_level=elder.thinking_level,
                provider=services.provider,
                cwd=services.places.cwd,
                thinking_budgets=elder.thinking_budgets,
                execution=elder.execution,
            )
        )
        child.conversation.enter(recorder, context)
        await child.conversation.adopt(model, elder.thinking_level, context)
        return child

    def _answer_to_parent(self, omk: Extension) -> None:
        parent = self._parent
        for guard in _GUARDS:
            if parent.hooks.handles(guard):
                omk.on(guard, parent.hooks.run)
        charge_to(parent, omk)


def _make_folder(path: Path, cleanup: AsyncExitStack) -> None:
    """The sandbox can open only what exists. A folder that stays empty is removed again."""
    if not path.parent.exists():
        _make_folder(path.parent, cleanup)
    path.mkdir()

    @cleanup.callback
    def remove() -> None:
        with suppress(OSError):
            path.rmdir()
