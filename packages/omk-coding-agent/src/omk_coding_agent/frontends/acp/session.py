"""One session of an editor: its prompts, and how each ended."""

from collections.abc import Sequence

import anyio
from acp import RequestError, schema

from omk_agent_core.events import Event
from omk_agent_core.providers.catalogue import context_window
from omk_coding_agent.frontends.acp.choices import config_options, current_choices
from omk_coding_agent.frontends.acp.editor import Editor
from omk_coding_agent.frontends.acp.inputs import PromptBlock, read_prompt
from omk_coding_agent.frontends.acp.updates import Updates, well_formed
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import BusyError, Runtime
from omk_coding_agent.sessions.stats import session_stats

_AUTH_REQUIRED, _INTERNAL_ERROR = -32000, -32603


class EditorSession:
    def __init__(self, runtime: Runtime, editor: Editor) -> None:
        self.runtime = runtime
        self.id = runtime.conversation.session.id
        self.closing, self.closed = anyio.Event(), anyio.Event()
        self._editor = editor
        self._updates = Updates(runtime.services.bounds)
        self._prompting = False
        self._cancelled = False
        runtime.subscribe(self._relay)

    async def begin(self, *, replay: bool = False) -> None:
        """Start sending updates, once the editor knows the session."""
        if replay:
            messages = (entry.to_message() for entry in self.runtime.conversation.session.branch())
            self._editor.post_first(self._updates.replay(filter(None, messages)))
        self._editor.post(self._commands())
        await self._editor.connect(self.id, self.runtime.spawn)

    async def prompt(self, blocks: Sequence[PromptBlock]) -> schema.PromptResponse:
        if self._prompting:
            raise BusyError("A prompt is running in this session: cancel it, or wait for it.")
        self._prompting, self._cancelled = True, False
        choices = current_choices(self.runtime)
        try:
            result = await self._run(blocks)
        finally:
            self._prompting = False
        if current_choices(self.runtime) != choices:
            options = config_options(self.runtime)
            self._editor.post(schema.ConfigOptionUpdate(config_options=options))
        self._report_usage()
        try:
            return self._response(result)
        finally:
            await self._editor.flush()

    def cancel(self) -> None:
        self._cancelled = True
        self.runtime.abort()
        self._editor.dismiss_dialogs()

    async def close(self) -> None:
        self.cancel()
        self.closing.set()
        await self.closed.wait()

    async def _run(self, blocks: Sequence[PromptBlock]) -> PromptResult:
        """The editor's turn lasts until nothing runs, so it covers a goal's further rounds."""
        runtime = self.runtime
        text, images = read_prompt(blocks, runtime.services.settings.images)
        await runtime.wait_for_idle()
        earlier = runtime.last_result
        result = await runtime.prompt(
            text, images, on_accepted=lambda: runtime.abort() if self._cancelled else None
        )
        await runtime.wait_for_idle()
        return result if runtime.last_result is earlier else runtime.last_result or result

    def _response(self, result: PromptResult) -> schema.PromptResponse:
        reply = result.reply
        failure = reply.failure.kind if reply and reply.failure else None
        if self._cancelled or result.outcome == "aborted":
            return schema.PromptResponse(stop_reason="cancelled")
        if result.stop:
            self._editor.notify(result.stop.message)
            at_limit = result.stop.reason == "limit"
            return schema.PromptResponse(
                stop_reason="max_turn_requests" if at_limit else "end_turn"
            )
        if failure == "refusal":
            return schema.PromptResponse(stop_reason="refusal")
        if result.error:
            raise RequestError(
                _AUTH_REQUIRED if failure == "auth" else _INTERNAL_ERROR, result.error
            )
        cut_off = reply is not None and reply.stop_reason == "length"
        return schema.PromptResponse(stop_reason="max_tokens" if cut_off else "end_turn")

    async def _relay(self, event: Event) -> None:
        for update in self._updates.of(event):
            self._editor.post(update)
        await self._editor.flush()

    def _commands(self) -> schema.AvailableCommandsUpdate:
        commands = [
            schema.AvailableCommand(
                name=well_formed(command.name),
                description=well_formed(command.description),
                input=schema.AvailableCommandInput(
                    schema.UnstructuredCommandInput(hint=well_formed(command.argument_hint or ""))
                ),
            )
            for command in self.runtime.commands.values()
        ]
        return schema.AvailableCommandsUpdate(available_commands=commands)

    def _report_usage(self) -> None:
        conversation = self.runtime.conversation
        stats = session_stats(conversation.session, context_window(conversation.model))
        if usage := stats.context_usage:
            cost = None if stats.cost_unknown else schema.Cost(amount=stats.cost, currency="USD")
            self._editor.post(
                schema.UsageUpdate(used=usage.tokens, size=usage.context_window, cost=cost)
            )
