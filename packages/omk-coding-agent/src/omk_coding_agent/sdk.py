"""The composition root: builds a runtime from options and settings. It is also the SDK."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module

import anyio

from omk_agent_core.agent import Agent
from omk_agent_core.events import Event
from omk_agent_core.execution.options import Execution
from omk_agent_core.hooks import awaited
from omk_agent_core.models import Provider
from omk_coding_agent.background import background_tasks
from omk_coding_agent.features import FEATURES
from omk_coding_agent.foundations import build_services, builtin_tools
from omk_coding_agent.runner.conversation import recover
from omk_coding_agent.runner.events import ExtensionError
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import SessionShutdown, SessionStart
from omk_coding_agent.runner.model_choice import first_choice
from omk_coding_agent.runner.navigation import open_existing
from omk_coding_agent.runner.ports.spawner import Spawner
from omk_coding_agent.runner.prompt_run import UNSETTLED_WAIT_SECONDS
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.settings.options import Options

_TOOL_TIMEOUTS_MS = {
    **dict.fromkeys(("read", "grep", "find", "ls"), 30_000),
    **dict.fromkeys(("edit", "write"), 60_000),
    "mcp__*": 120_000,
}


@asynccontextmanager
async def open_runtime(
    options: Options | None = None,
    *,
    ui: Ui | None = None,
    provider: Provider | None = None,
    extensions: Sequence[Callable[[Extension], object]] = (),
) -> AsyncIterator[Runtime]:
    """The coding agent as the `omk` command runs it. Leaving the block ends all that it started.

    `provider` answers requests in place of the model's API. `extensions` are `setup` functions.
    Raises `ConfigError` or `StorageError`, with a message for the user, if it cannot start.
    """
    async with open_extensions(options, ui=ui, provider=provider, extensions=extensions) as runtime:
        try:
            await _start(runtime)
            yield runtime
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(runtime)


@asynccontextmanager
async def open_extensions(
    options: Options | None = None,
    *,
    ui: Ui | None = None,
    provider: Provider | None = None,
    extensions: Sequence[Callable[[Extension], object]] = (),
) -> AsyncIterator[Runtime]:
    """A runtime with its tools, commands and providers loaded, but no session and no model."""
    async with AsyncExitStack() as cleanup:
        services = await build_services(options or Options(), ui or Ui(), provider, cleanup)
        async with background_tasks() as tasks:
            runtime = Runtime(services, tasks, cleanup)
            await _attach(runtime, extensions)
            yield runtime


async def _attach(runtime: Runtime, extensions: Sequence[Callable[[Extension], object]]) -> None:
    services, known_flags = runtime.services, set[str]()
    if not services.options.no_builtin_tools:
        for tool in builtin_tools(services):
            runtime.tools.add(tool)
    runtime.ports.provide(Spawner, lambda: _children(runtime))
    omk = Extension(runtime, None, known_flags)
    for setup in extensions:
        await awaited(setup(omk.named(getattr(setup, "__qualname__", "extension"))))
    for name, is_used in FEATURES.items():
        if is_used(services):
            await awaited(import_module(f"omk_coding_agent.{name}").setup(omk))
    if unknown := sorted(services.options.extension_flags.keys() - known_flags):
        raise UsageError(f"No such option: --{unknown[0]}. See omk --help.")
    for name in services.options.tools or ():
        if name not in runtime.tools.registered and "*" not in name and "__" not in name:
            known = ", ".join(runtime.tools.registered)
            raise UsageError(f"There is no tool named {name!r}. The tools are: {known}.")


def _children(runtime: Runtime) -> Spawner:
    from omk_coding_agent.children import Children

    return Children(runtime)


async def _start(runtime: Runtime) -> None:
    services = runtime.services
    settings = services.settings
    recorder, context = recover(_open_session(services), services, runtime.tools)
    try:
        model, thinking = first_choice(services, context)
    except ConfigError:
        recorder.close()
        raise
    level = (context.thinking_level or "medium") if thinking == "auto" else thinking
    agent = Agent(
        model,
        thinking_level=level,
        provider=services.provider,
        cwd=services.places.cwd,
        thinking_budgets=settings.thinking_budgets,
        steering_mode=settings.steering_mode,
        follow_up_mode=settings.follow_up_mode,
        execution=Execution(
            scheduler=settings.agent.tool_scheduler,
            max_concurrency=settings.agent.max_tool_concurrency,
            tool_timeout_ms=settings.agent.tool_timeout_ms,
            tool_timeouts=_TOOL_TIMEOUTS_MS | settings.agent.tool_timeouts,
            strict_extension_claims=True,
        ),
    )
    runtime.start(agent)
    conversation = runtime.conversation
    conversation.auto_thinking = thinking == "auto"
    conversation.enter(recorder, context)
    runtime.cleanup.callback(lambda: conversation.recorder.close())
    await conversation.adopt(model, level, context)
    if services.options.name:
        await conversation.set_name(services.options.name)

    def warn(event: Event) -> None:
        if isinstance(event, ExtensionError):
            services.ui.notify(event.summary, "warning")

    unsubscribe = runtime.subscribe(warn)  # no front end is listening yet
    await runtime.hooks.run(SessionStart("startup"))
    unsubscribe()


def _open_session(services: Services) -> Session:
    options, store = services.options, services.sessions
    if options.fork:
        return store.copy(read_session(store.find(options.fork)))
    path = None
    if options.session:
        path = store.find(options.session)
    elif options.session_id:
        path = store.with_id(options.session_id)
    elif options.continue_latest and not (path := store.latest()):
        services.ui.notify("This folder has no session to continue; a new one begins.")
    return open_existing(store, path) if path else store.create(options.session_id)


async def _stop(runtime: Runtime) -> None:
    if not hasattr(runtime, "conversation"):
        return
    runtime.abort()
    runtime.abort_bash()
    with anyio.move_on_after(2 * UNSETTLED_WAIT_SECONDS):
        await runtime.wait_for_idle()
    with anyio.move_on_after(UNSETTLED_WAIT_SECONDS):
        await runtime.hooks.run(SessionShutdown(final=True))
