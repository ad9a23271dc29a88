"""Runs a recorded agent again and again, each time killed one file operation later.

Usage: killed_runs.py FOLDER. Each run leaves its session, and a ledger of what really happened,
in a numbered folder. Every other run is then resumed by a process that is killed too.
"""

import asyncio
import itertools
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

from omk_agent_core.agent import Agent
from omk_agent_core.events import ToolExecutionEnd
from omk_agent_core.providers.scripted import ScriptedProvider, call
from omk_agent_core.tools import Tool, ToolResult
from omk_coding_agent.sessions import Recorder, Session, SessionStore, build_context

SCRIPT = [[call("work"), call("work"), call("alone")], call("work"), "done"]


def run(folder, script=SCRIPT):
    store = SessionStore(folder, folder, folder=folder)

    def note(line):
        with (folder / "ledger").open("a") as ledger:
            ledger.write(f"{line}\n")

    async def work(args, context):
        note(f"ran {context.tool_call_id}")
        await asyncio.sleep(0)
        return ToolResult.of(f"result of {context.tool_call_id}")

    def report(event):
        if isinstance(event, ToolExecutionEnd):
            note(f"reported {event.tool_call_id}")

    latest = store.latest()
    with closing(Recorder(Session.open(latest) if latest else store.create())) as recorder:
        agent = Agent(
            ScriptedProvider.model,
            provider=ScriptedProvider(script),
            messages=build_context(recorder.session).messages,
            tools=[
                Tool("work", "", {"type": "object"}, work, execution_mode="parallel"),
                Tool("alone", "", {"type": "object"}, work, execution_mode="sequential"),
            ],
        )
        agent.subscribe(recorder.on_event)
        agent.subscribe(report)
        recorder.begin(agent.model)
        asyncio.run(agent.prompt("go"))
        return recorder.finish()


def die_at(step):
    """Before the operation, or for a write also in the middle of it."""
    steps, write = itertools.count(), os.write

    def fatal(operation):
        def attempt(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            if operation is write and next(steps) == step:
                write(arguments[0], arguments[1][: len(arguments[1]) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            return operation(*arguments)

        return attempt

    os.fsync = lambda descriptor: None  # it matters to a power cut, not to a kill
    for name in ("write", "fsync", "replace", "unlink", "truncate"):
        setattr(os, name, fatal(getattr(os, name)))


def was_killed(step, *arguments):
    if not (child := os.fork()):
        die_at(step)
        run(*arguments)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


if __name__ == "__main__":
    run(Path(sys.argv[1], "whole"))  # so that no child has anything left to import
    for step in itertools.count():
        folder = Path(sys.argv[1], str(step))
        if not was_killed(step, folder):
            break
        if step % 2:
            was_killed(step % 13, folder, ["resumed"])
