"""One prompt from acceptance to settlement: attempts, retries and continuations."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
from msgspec.structs import replace

from omk_agent_core.events import AgentEnd, Event, MessageEnd
from omk_agent_core.hooks import NextTurn, Turn
from omk_agent_core.listeners import ListenerError
from omk_agent_core.messages import AssistantMessage, Failure, Message
from omk_coding_agent.runner import events as emits
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.agent_hooks import agent_hooks
from omk_coding_agent.runner.conversation import Conversation, StoppedError
from omk_coding_agent.runner.hooks import HookRegistry, as_message
from omk_coding_agent.runner.live_work import LiveWork
from omk_coding_agent.runner.ports import Ports
from omk_coding_agent.runner.ports.compactor import Compactor
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.retries import Retries, Retry
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.toolbox import Toolbox
from omk_coding_agent.sessions.termination import USER_ABORT, Cause, Termination
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.storage import StorageError

UNSETTLED_WAIT_SECONDS = 5
"""How long settlement waits for a tool that was cancelled and does not end."""


class PromptRun:
    def __init__(
        self,
        conversation: Conversation,
        services: Services,
        hooks: HookRegistry,
        tools: Toolbox,
        ports: Ports,
        *,
        auto_retry: bool,
    ) -> None:
        digits = os.urandom(16).hex()
        uuid = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
        self.id = f"prompt-run-{uuid}"
        self.work = LiveWork()
        self.auto_retry = auto_retry
        self.winding_down = False
        """A message queued from now on would not be delivered by this prompt."""
        self._conversation = conversation
        self._agent = conversation.agent
        self._services = services
        self._hooks = hooks
        self._tools = tools
        self._ports = ports
        self._started = time.monotonic()
        self._retries = Retries(services)
        self._retry: Retry | None = None
        """Planned when an attempt ends, and kept until its wait is over."""
        self._may_compact = hooks.handles(on.ContextOverflow)
        self._waiting: anyio.CancelScope | None = None
        self._aborted: Cause | None = None
        self._reply: AssistantMessage | None = None
        self._termination: Termination | None = None
        self._stop: emits.Stop | None = None
        self._error: str | None = None

    def abort(self, cause: Cause = USER_ABORT) -> None:
        self._aborted = self._aborted or cause
        self._agent.abort()
        if self._waiting:
            self._waiting.cancel()

    def abort_retry(self) -> None:
        if self._retry and self._waiting:
            self._waiting.cancel()

    @property
    def has_queued(self) -> bool:
        return bool(self._agent.steering or self._agent.follow_ups)

    async def work_on(self, text: str, message: Message, system_prompt: str) -> None:
        """Return when nothing is running or queued, or when the prompt cannot go on."""
        self._conversation.recorder.hold(message)
        try:
            prompts: Sequence[Message] | None = None
            with self._interruptible():
                start = await self._hooks.run(on.BeforeAgentStart(self.id, text, system_prompt))
                self._agent.system_prompt = start.system_prompt
                prompts = [message, *start.messages]
            while prompts is not None and not self._aborted:
                prompts = await self._next_after(await self._attempt(prompts))
        except anyio.get_cancelled_exc_class():
            self.abort()
            raise
        except StoppedError as error:
            self._stop = error.stop
        except Exception as error:
            self._error = _cause_of(error).message

    async def wind_down(self) -> PromptResult:
        """Wait for what still runs, and say how the prompt ended."""
        self.winding_down = True
        if self._termination is None and not (self._aborted and self._aborted.process_signal):
            self._conversation.recorder.release()
        if self._retries.count:
            final_error = self._reply.error_message if self._reply else None
            await self._hooks.emit(emits.AutoRetryEnd(False, self._retries.count, final_error))
        if self._agent.unsettled:
            await self._agent.stragglers.settle(UNSETTLED_WAIT_SECONDS)
        with anyio.move_on_after(UNSETTLED_WAIT_SECONDS):
            await self.work.wait()
        try:
            end = await self._hooks.run(on.PromptEnd(self.id, self._result().outcome))
            self._stop = self._stop or end.stop
            self._conversation.session.sync()
        except Exception as error:
            self._error = self._error or _cause_of(error).message
        return self._result()

    def settled(self, result: PromptResult) -> emits.PromptSettled:
        duration_ms = round((time.monotonic() - self._started) * 1000)
        kind = result.termination.kind if result.termination else None
        kind = "user_abort" if result.outcome == "aborted" else kind
        return emits.PromptSettled(self.id, result.outcome, duration_ms, kind, result.stop)

    async def relay(self, event: Event) -> None:
        """Pass on one of the agent's events, with what follows from it."""
        if isinstance(event, AgentEnd):
            self._retry = self._plan_retry()
            compactor = self._ports.get(Compactor) if self._overflowed() else None
            will_retry = self._retry or (compactor and compactor.answers_overflow())
            event = emits.AttemptEnd(event.messages, bool(will_retry))
        await self._hooks.emit(event)
        if isinstance(event, MessageEnd) and isinstance(event.message, AssistantMessage):
            self._reply = event.message
            if self._reply.stop_reason in ("error", "aborted", "length"):
                # The model never sees a read that started early in such a reply.
                self._services.seen_files.restore(self._agent.messages)
            await self._conversation.count(self._reply, is_turn=True)
            if self._reply.stop_reason not in ("error", "aborted"):
                self._may_compact = self._hooks.handles(on.ContextOverflow)
                if self._retries.count:
                    attempts, self._retries = self._retries.count, Retries(self._services)
                    await self._hooks.emit(emits.AutoRetryEnd(True, attempts))

    async def _attempt(self, prompts: Sequence[Message]) -> bool:
        """Run the agent once, and say whether it completed."""
        with self._interruptible():
            self._stop = (await self._hooks.run(on.BeforeRequest())).stop
        if self._stop or self._aborted:
            return False
        agent, recorder = self._agent, self._conversation.recorder
        agent.tools = self._tools.active
        agent.hooks = replace(
            agent_hooks(self._hooks),
            get_credentials=self._services.models.keys.credentials,
            prepare_next_turn=self._between_turns,
            should_stop_after_turn=lambda _: self._stop is not None,
        )
        self._reply = None
        failure: BaseException | None = None
        recorder.begin(agent.model)
        try:
            failure = (await (agent.prompt(*prompts) if prompts else agent.continue_())).error
        except ListenerError as error:
            failure = error.__cause__ or error
        except anyio.get_cancelled_exc_class():
            self.abort()
            raise
        finally:
            cause = _cause_of(failure) if failure else self._aborted
            self._termination = recorder.finish(cause)
            with anyio.CancelScope(shield=True):
                await self._hooks.emit(emits.SessionTermination(self._termination))
        self._conversation.catch_up()
        return self._termination.kind == "completed" and not self._stop

    async def _between_turns(self, turn: Turn) -> NextTurn:
        if turn.tool_results or self.has_queued:
            try:
                self._stop = (await self._hooks.run(on.BeforeRequest())).stop
            except StoppedError as error:
                self._stop = error.stop
        return self._conversation.next_turn()

    async def _next_after(self, completed: bool) -> Sequence[Message] | None:
        """The messages that start another attempt (none to continue), or None at the end."""
        if self._aborted or self._stop:
            return None
        with self._interruptible():
            if completed:
                return await self._continuation()
            if await self._recover():
                return ()
        return None

    async def _continuation(self) -> Sequence[Message] | None:
        await self.work.wait()
        if not self.has_queued:
            verdict = await self._hooks.run(on.BeforeSettle(self.id))
            if verdict.continue_with is not None:
                return [as_message(verdict.continue_with)]
            self._stop = verdict.stop
        return () if self.has_queued and not self._stop else None

    async def _recover(self) -> bool:
        failed, retry = self._reply, self._retry
        if failed is None or self._termination is None or self._termination.kind == "persistence":
            return False
        if self._overflowed():
            self._may_compact = False
            self._forget(failed)
            return (await self._hooks.run(on.ContextOverflow(failed))).recovered
        if retry is None:
            return False
        self._retries.count = retry.attempt
        self._forget(failed)
        limit = self._services.settings.retry.max_retries
        message = f"{failed.error_message}{retry.note}"
        await self._hooks.emit(emits.AutoRetryStart(retry.attempt, limit, retry.delay_ms, message))
        await anyio.sleep(retry.delay_ms / 1000)
        self._retry = None
        if retry.model:
            await self._conversation.set_model(retry.model)
        return True

    def _plan_retry(self) -> Retry | None:
        failure = self._failure
        if failure is None or self._aborted or not self.auto_retry:
            return None
        if failure.kind in ("refusal", "context_overflow"):
            return None
        return self._retries.plan(failure, self._agent.model)

    def _overflowed(self) -> bool:
        failure = self._failure
        return self._may_compact and failure is not None and failure.kind == "context_overflow"

    @property
    def _failure(self) -> Failure | None:
        return self._reply.failure if self._reply and self._reply.stop_reason == "error" else None

    def _forget(self, failed: AssistantMessage) -> None:
        """A failed reply leaves the live context with its calls' results; the file keeps it."""
        messages = self._agent.messages
        start = len(messages) - 1 - len(failed.tool_calls)
        if start >= 0 and messages[start] is failed:
            self._agent.messages = messages[:start]

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        with anyio.CancelScope() as self._waiting:
            if self._aborted:
                self._waiting.cancel()
            yield

    def _result(self) -> PromptResult:
        termination = self._termination
        result = PromptResult("failed", self._reply, termination)
        if self._error:
            return replace(result, error=self._error)
        if self._aborted and not (termination and termination.kind == "persistence"):
            return replace(result, outcome="aborted", error=self._aborted.message)
        if self._stop:
            return replace(result, stop=self._stop, error=self._stop.message)
        if termination and termination.kind != "completed":
            aborted = termination.kind in ("user_abort", "provider_abort")
            outcome = "aborted" if aborted else "failed"
            return replace(result, outcome=outcome, error=termination.message)
        return replace(result, outcome="completed")


def _cause_of(error: BaseException) -> Cause:
    if isinstance(error, ConfigError):
        return Cause("configuration.invalid", str(error))
    if isinstance(error, StorageError):
        return Cause("persistence.append_failed", str(error))
    return Cause("internal.unclassified", f"{type(error).__name__}: {error}")
