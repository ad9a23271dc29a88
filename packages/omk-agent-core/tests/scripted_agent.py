"""Building blocks for tests of the agent loop."""

import anyio

from omk_agent_core import (
    Agent,
    Envelope,
    Execution,
    Hooks,
    Tool,
    ToolResult,
    ToolResultMessage,
    inspect_transcript,
)
from omk_agent_core.providers import ScriptedProvider


class ScriptedAgent(Agent):
    """An agent that plays `turns` and keeps its events."""

    def __init__(self, turns, *tools, hooks=None, execution=None, **options):
        super().__init__(
            ScriptedProvider.model,
            provider=ScriptedProvider(turns),
            tools=tools,
            hooks=Hooks(**hooks or {}),
            execution=Execution(**execution or {}),
            **options,
        )
        self.events = []
        self.subscribe(self.events.append)

    @property
    def requests(self):
        return self.provider.requests

    @property
    def results(self):
        assert inspect_transcript(self.messages).ok
        return [message for message in self.messages if isinstance(message, ToolResultMessage)]

    @property
    def envelopes(self):
        return [Envelope.of(result.details) for result in self.results]

    @property
    def dispositions(self):
        return [envelope.disposition for envelope in self.envelopes]

    @property
    def types(self):
        return [event.type for event in self.events if event.type != "message_update"]

    def events_of(self, kind):
        return [event for event in self.events if event.type == kind]

    def on(self, kind, action):
        return self.subscribe(lambda event: action() if event.type == kind else None)


def fake(name, action=None, **fields):
    """A tool that accepts any arguments and awaits `action(args, context)`."""

    async def execute(args, context):
        value = await action(args, context) if action else None
        return ToolResult.of(value or "ok") if isinstance(value, str | None) else value

    return Tool(name, name, fields.pop("parameters", {"type": "object"}), execute, **fields)


def logging_to(log):
    """An action that logs its `id` argument when it starts and ends, `ticks` apart."""

    async def action(args, context):
        log.append(f"+{args['id']}")
        await ticks(args.get("ticks", 3))
        log.append(f"-{args['id']}")

    return action


async def hang(args, context):
    await anyio.sleep_forever()


class Stubborn:
    """An action that ignores cancellation until it is released."""

    def __init__(self):
        self.started = anyio.Event()
        self.release = anyio.Event()

    async def __call__(self, args, context):
        self.started.set()
        with anyio.CancelScope(shield=True):
            await self.release.wait()
        return "too late"


async def ticks(count):
    """Let other tasks run, a repeatable number of times."""
    for _ in range(count):
        await anyio.lowlevel.checkpoint()


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.001)
