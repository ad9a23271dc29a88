"""Takes commands in order, and gives each exactly one response."""

import inspect
import os
from typing import Any, get_type_hints

import anyio
import msgspec

from omk_agent_core.hooks import awaited
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.compaction.summariser import CompactionError
from omk_coding_agent.frontends.rpc.client import Client
from omk_coding_agent.frontends.rpc.commands import Commands, Turn
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.termination import Cause, classify
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.storage import WriteError


class Server:
    def __init__(self, runtime: Runtime, client: Client) -> None:
        self._runtime = runtime
        self._client = client

    async def serve(self) -> int:
        """Until the input ends and what it asked for is done. Returns the last prompt's code."""
        runtime, stdout = self._runtime, self._client.stdout
        runtime.subscribe(stdout.event)
        async with anyio.create_task_group() as tasks:
            while not stdout.failure and (record := await self._client.commands.get()) is not None:
                if isinstance(record, str):
                    self._respond({"type": "parse"}, success=False, error=record)
                else:
                    released = anyio.Event()
                    tasks.start_soon(self._answer, record, released)
                    await released.wait()
        await runtime.wait_for_idle()
        if stdout.failure:
            raise stdout.failure
        last = runtime.last_result
        return (await runtime.confirmed(last)).exit_code if last else 0

    async def _answer(self, command: JsonObject, released: anyio.Event) -> None:
        answered = False

        def answer(**outcome: object) -> None:
            nonlocal answered
            if not answered:
                answered = True
                self._respond(command, **outcome)
            released.set()

        turn = Turn(accept=lambda: answer(success=True), release=released.set)
        try:
            data = await awaited(_call(Commands(self._runtime, turn), command))
            answer(success=True, **({} if data is msgspec.UNSET else {"data": data}))
        except Exception as error:
            if answered:
                self._client.notify(str(error), "error")
            message = str(error) or type(error).__name__
            answer(success=False, error=message, **self._explained(error, message))

    def _explained(self, error: Exception, message: str) -> JsonObject:
        """A `termination`, unless the mistake lies in the command itself."""
        if isinstance(error, CompactionError):
            code = error.code
        elif isinstance(error, WriteError):
            code = "persistence.append_failed"
        elif isinstance(error, ConfigError) and not isinstance(error, UsageError):
            code = "configuration.invalid"
        else:
            return {}
        termination = classify(
            Cause(code, message),
            session_id=self._runtime.conversation.session.id,
            run_id=f"command-{os.urandom(8).hex()}",
            side_effects="possible" if isinstance(error, WriteError) else "none",
            redactor=self._runtime.services.redactor,
        )
        return {"termination": termination}

    def _respond(self, command: JsonObject, **outcome: object) -> None:
        echo = {"id": command["id"]} if "id" in command else {}
        self._client.send({**echo, "type": "response", "command": command.get("type"), **outcome})


def _call(commands: Commands, command: JsonObject) -> object:
    """A command is the method of its name, whose signature says what it takes."""
    name = command.get("type")
    method = vars(Commands).get(name) if isinstance(name, str) and name[:1] != "_" else None
    if method is None:
        raise ValueError(f"Unknown command: {name}")
    hints = get_type_hints(method)
    fields: list[tuple[str, Any, Any]] = [
        (
            each.name,
            hints[each.name],
            msgspec.NODEFAULT if each.default is each.empty else each.default,
        )
        for each in list(inspect.signature(method).parameters.values())[1:]
    ]
    arguments = msgspec.convert(command, msgspec.defstruct("Arguments", fields, bases=(Record,)))
    result = method(commands, **msgspec.structs.asdict(arguments))
    return _without_data(result) if hints["return"] is type(None) else result


async def _without_data(result: object) -> object:
    await awaited(result)
    return msgspec.UNSET
