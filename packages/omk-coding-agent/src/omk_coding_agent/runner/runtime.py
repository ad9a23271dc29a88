"""What a front end, or a program that uses the SDK, holds."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Literal, TypeAlias

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from omk_agent_core.agent import Agent
from omk_agent_core.concurrency import call_in_task
from omk_agent_core.events import Event, MessageStart, ToolExecutionLateSettlement
from omk_agent_core.hooks import awaited
from omk_agent_core.messages import Image, Message, Text, UserMessage
from omk_agent_core.state import MessageQueue
from omk_coding_agent.runner.commands import Command, find_command
from omk_coding_agent.runner.conversation import Conversation
from omk_coding_agent.runner.events import QueueUpdate, WorkspaceMutation
from omk_coding_agent.runner.hook_events import Input, UserBash
from omk_coding_agent.runner.hooks import HookRegistry, Listener
from omk_coding_agent.runner.live_work import LiveWork
from omk_coding_agent.runner.ports import Ports
from omk_coding_agent.runner.ports.context_source import ContextSources
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.prompt_run import PromptRun
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.system_prompt import build_system_prompt
from omk_coding_agent.runner.toolbox import Toolbox
from omk_coding_agent.runner.ui import Renderer
from omk_coding_agent.sessions.messages import BashExecutionMessage
from omk_coding_agent.sessions.termination import USER_ABORT, Cause
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.tools.shell import ShellResult

Delivery: TypeAlias = Literal["steer", "followUp"]


class BusyError(Exception):
    """This cannot be done while a prompt, or other work on the session, is under way."""


class Runtime:
    conversation: Conversation
    """There from `session_start` on."""

    def __init__(self, services: Services, tasks: TaskGroup, cleanup: AsyncExitStack) -> None:
        self.services = services
        self.cleanup = cleanup
        """Unwound when the runtime closes, after its background work has ended."""
        self.hooks = HookRegistry()
        self.ports = Ports()
        self.tools = Toolbox(services.options)
        self.commands: dict[str, Command] = {}
        self.shortcuts: dict[str, Command] = {}
        """By key, such as `ctrl+k`."""
        self.renderers: dict[str, Renderer] = {}
        """By tool name or custom message type. Only the terminal uses these and the shortcuts."""
        self.context_sources = ContextSources()
        self.prompt_sections: list[Callable[[], str]] = []
        """Parts of the system prompt, asked for before each prompt."""
        self.auto_retry = services.settings.retry.enabled
        self.plan_mode = False
        """Nothing can be written, so a prompt is neither verified nor a round of a goal."""
        self.run: PromptRun | None = None
        self.last_result: PromptResult | None = None
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._occupied: anyio.Event | None = None
        self._exclusive_work: anyio.CancelScope | None = None
        self._user_commands: set[anyio.Event] = set()
        self._sent_later = LiveWork()
        self._announced = QueueUpdate((), ())

    def start(self, agent: Agent) -> None:
        self.conversation = Conversation(agent, self.services, self.hooks, self.tools)
        agent.subscribe(lambda event: self.conversation.recorder.on_event(event))
        agent.subscribe(self._relay)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call a plain or async function with every event. Returns a function that unsubscribes."""
        return self.hooks.subscribe(listener)

    def call(self, act: Callable[[], object]) -> None:
        """Call it now or, from another thread or a plain callback, soon and in a task.

        `spawn`, `abort` and `abort_bash` go through this, so they work from anywhere.
        """
        call_in_task(self._loop, act)

    def spawn(self, work: Callable[[], Coroutine[object, object, object]]) -> None:
        """Run something in the background. It is cancelled when the runtime closes."""

        def start() -> None:
            with suppress(RuntimeError):  # it has closed already
                self._tasks.start_soon(work)

        self.call(start)

    @property
    def busy(self) -> bool:
        return self._occupied is not None

    @property
    def system_prompt(self) -> str:
        return self.system_prompt_for("")

    def system_prompt_for(self, prompt: str) -> str:
        started = self.conversation.session.header.timestamp
        sections = (self.context_sources.section(prompt), *(get() for get in self.prompt_sections))
        return build_system_prompt(self.services, started, sections)

    async def prompt(
        self,
        text: str,
        images: Sequence[Image] = (),
        *,
        delivery: Delivery | None = None,
        on_accepted: Callable[[], object] = lambda: None,
    ) -> PromptResult:
        """Take input as from the user, and return when it has settled.

        While another prompt runs, `delivery` says how to queue it, and the call returns at once;
        without one it raises `BusyError`. A run that fails says so in its result.
        """
        command, arguments = find_command(text, self.commands)
        if command and command.run:
            on_accepted()
            return await self.run_command(command, arguments)
        given = await self.hooks.run(Input(text, images))
        if given.action == "handled":
            on_accepted()
            return PromptResult("completed")
        message = self._user_message(given.text, given.images)
        return await self.send(message, delivery=delivery, on_accepted=on_accepted)

    async def send(
        self,
        message: Message,
        *,
        delivery: Delivery | None = None,
        on_accepted: Callable[[], object] = lambda: None,
    ) -> PromptResult:
        """`prompt` for a finished message: no command, hook or template applies."""
        while self._occupied:
            if self.run and self.run.winding_down:
                await self._occupied.wait()
            elif delivery is None:
                raise BusyError("A prompt is running: steer it, follow up, or wait for it.")
            elif self.run:
                on_accepted()
                await self._enqueue(message, delivery)
                return PromptResult("completed")
            else:
                await self._occupied.wait()
        return await self._run_prompt(message, on_accepted)

    def send_later(self, message: Message, delivery: Delivery) -> None:
        """`send` from code that cannot wait. `wait_for_idle` waits for it."""
        held = ExitStack()
        held.enter_context(self._sent_later.hold())

        async def send() -> None:
            with held:
                await self.send(message, delivery=delivery)

        self.spawn(send)

    async def steer(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for the next request."""
        await self._enqueue(self._user_message(text, images), "steer")

    async def follow_up(self, text: str, images: Sequence[Image] = ()) -> None:
        """Queue a message for when the model would otherwise stop."""
        await self._enqueue(self._user_message(text, images), "followUp")

    async def clear_queues(self) -> list[str]:
        """Take back what is queued, and return its text."""
        agent = self.conversation.agent
        texts = [*_texts(agent.steering), *_texts(agent.follow_ups)]
        agent.steering.clear()
        agent.follow_ups.clear()
        await self._announce_queues()
        return texts

    def abort(self, cause: Cause = USER_ABORT) -> None:
        def stop() -> None:
            if self.run:
                self.run.abort(cause)
            if self._exclusive_work:
                self._exclusive_work.cancel()

        self.call(stop)

    async def wait_for_idle(self) -> None:
        while self._occupied or self._sent_later.count:
            await (self._occupied or self._sent_later).wait()

    async def confirmed(self, result: PromptResult) -> PromptResult:
        """The result to exit with. A success stands only if the checks hold on the files now."""
        verifier = self.ports.get(Verifier)
        stop = await verifier.confirm() if verifier and not result.exit_code else None
        return replace(result, outcome="failed", stop=stop, error=stop.message) if stop else result

    @asynccontextmanager
    async def exclusive(self) -> AsyncIterator[anyio.CancelScope]:
        """Keep prompts out while the session is changed. `abort` cancels the scope."""
        if self.run and self.run.winding_down:
            await self.wait_for_idle()
        if self._occupied:
            raise BusyError("The agent is busy: wait for it, or abort it.")
        self._occupied = anyio.Event()
        try:
            with anyio.CancelScope() as self._exclusive_work:
                yield self._exclusive_work
        finally:
            self._vacate()

    async def bash(
        self,
        command: str,
        *,
        exclude_from_context: bool = False,
        on_output: Callable[[str], None] | None = None,
    ) -> ShellResult:
        """Run a command of the user's, under the gate and the sandbox, and note it down."""
        stop = anyio.Event()
        self._user_commands.add(stop)
        try:
            await self.services.shell.pass_gate(command)
            result = (await self.hooks.run(UserBash(command, exclude_from_context))).result
            result = result or await self.services.shell.run(
                command, on_output=on_output, stop=stop, typed=True
            )
        finally:
            self._user_commands.discard(stop)
        self.conversation.add(
            BashExecutionMessage(
                command,
                result.output,
                result.exit_code,
                result.cancelled,
                result.truncated,
                result.full_output_path,
                exclude_from_context,
            )
        )
        return result

    def abort_bash(self) -> None:
        for stop in tuple(self._user_commands):
            self.call(stop.set)

    async def _run_prompt(
        self, message: Message, on_accepted: Callable[[], object]
    ) -> PromptResult:
        text = message.text if isinstance(message, UserMessage) else ""
        system_prompt = self.system_prompt_for(text)
        self._occupied = anyio.Event()
        self.run = run = PromptRun(
            self.conversation,
            self.services,
            self.hooks,
            self.tools,
            self.ports,
            auto_retry=self.auto_retry,
        )
        try:
            on_accepted()
            await run.work_on(text, message, system_prompt)
        finally:
            with anyio.CancelScope(shield=True):
                try:
                    result = self.last_result = await run.wind_down()
                finally:
                    self._vacate()
                await self.hooks.emit(run.settled(result))
        return result

    async def run_command(self, command: Command, arguments: str) -> PromptResult:
        assert command.run
        try:
            result = await awaited(command.run(arguments))
        except (Exception, SystemExit) as error:
            if command.source == "extension":
                await self.hooks.report(command.path or command.name, f"/{command.name}", error)
            return PromptResult("failed", error=f"/{command.name}: {error}")
        if isinstance(result, str):
            self.services.ui.notify(result)
        return result if isinstance(result, PromptResult) else PromptResult("completed")

    def _vacate(self) -> None:
        if self._occupied:
            self._occupied.set()
        self._occupied = self.run = self._exclusive_work = None

    def _user_message(self, text: str, images: Sequence[Image]) -> UserMessage:
        command, arguments = find_command(text, self.commands)
        if command and command.expand:
            text = command.expand(arguments)
        if not text.strip() and not images:
            raise UsageError("The message is empty.")
        return UserMessage((Text(text), *images) if text else tuple(images))

    async def _enqueue(self, message: Message, delivery: Delivery) -> None:
        agent = self.conversation.agent
        (agent.steer if delivery == "steer" else agent.follow_up)(message)
        await self._announce_queues()

    async def _announce_queues(self) -> None:
        agent = self.conversation.agent
        update = QueueUpdate(_texts(agent.steering), _texts(agent.follow_ups))
        if update != self._announced:
            self._announced = update
            await self.hooks.emit(update)

    async def _relay(self, event: Event) -> None:
        if isinstance(event, MessageStart) and isinstance(event.message, UserMessage):
            await self._announce_queues()
        await (self.run.relay(event) if self.run else self.hooks.emit(event))
        if isinstance(event, ToolExecutionLateSettlement):
            tool = self.tools.registered.get(event.tool_name)
            if not (tool and tool.side_effect_free is True):
                payload = {"root": str(self.services.places.cwd), "paths": []}
                await self.hooks.emit(
                    WorkspaceMutation(event.tool_call_id, event.tool_name, payload)
                )


def _texts(queue: MessageQueue) -> tuple[str, ...]:
    return tuple(message.text for message in queue if isinstance(message, UserMessage))
