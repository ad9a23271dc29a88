"""Connects the agent's hooks to the registry. One with no handler is left unset, and is free."""

from collections.abc import Mapping, Sequence

from omk_agent_core.hooks import Block, FinishedCall, Hooks, PendingCall, ResultChange
from omk_agent_core.messages import Message, Text
from omk_agent_core.records import JsonObject
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.hooks import HookRegistry
from omk_coding_agent.sessions.messages import convert_to_llm


def agent_hooks(registry: HookRegistry) -> Hooks:
    run, handles = registry.run, registry.handles

    async def before_tool_call(call: PendingCall) -> Block | JsonObject:
        event = await run(on.ToolCallEvent(call.tool_call.id, call.tool_call.name, call.args))
        return Block(event.reason) if event.block else event.input

    async def after_tool_call(call: FinishedCall) -> ResultChange:
        made, result = call.tool_call, call.result
        event = await run(
            on.ToolResultEvent(
                made.id, made.name, call.args, result.content, result.details, call.is_error
            )
        )
        content = (Text(event.content),) if isinstance(event.content, str) else event.content
        return ResultChange(tuple(content), event.details, event.is_error)

    async def transform_context(messages: Sequence[Message]) -> Sequence[Message]:
        return (await run(on.Context(messages))).messages

    async def finalize_message(message: Message) -> Message:
        return (await run(on.MessageFinal(message))).message

    async def on_payload(payload: JsonObject) -> JsonObject:
        return (await run(on.BeforeProviderRequest(payload))).payload

    async def on_response(status: int, headers: Mapping[str, str]) -> None:
        await run(on.AfterProviderResponse(status, headers))

    return Hooks(
        convert_to_llm=convert_to_llm,
        before_tool_call=before_tool_call if handles(on.ToolCallEvent) else None,
        after_tool_call=after_tool_call if handles(on.ToolResultEvent) else None,
        transform_context=transform_context if handles(on.Context) else None,
        finalize_message=finalize_message if handles(on.MessageFinal) else None,
        on_payload=on_payload if handles(on.BeforeProviderRequest) else None,
        on_response=on_response if handles(on.AfterProviderResponse) else None,
    )
