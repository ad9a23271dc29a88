"""Messages, files and failures for the tests of sessions and their export."""

import errno
import json
import os
from contextlib import contextmanager
from unittest import mock

from omk_agent_core.events import (
    AgentStart,
    MessageEnd,
    ToolExecutionEnd,
    ToolExecutionStart,
)
from omk_agent_core.messages import (
    AssistantMessage,
    Text,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from omk_agent_core.results import Envelope, with_envelope
from omk_agent_core.tools import ToolResult
from omk_coding_agent.sessions import Recorder, Session, build_context, convert_to_llm


def reply(*content, stop_reason=None, usage=None, **fields):
    blocks = tuple(Text(block) if isinstance(block, str) else block for block in content)
    stop = "toolUse" if any(isinstance(block, ToolCall) for block in blocks) else "stop"
    return AssistantMessage(
        blocks,
        "openai-completions",
        "local",
        "small",
        usage or Usage(),
        stop_reason or stop,
        **fields,
    )


def call(call_id, name="bash", **arguments):
    return ToolCall(call_id, name, arguments)


def result(call_id, text="ok", *, name="bash", is_error=False, details=None):
    return ToolResultMessage(call_id, name, (Text(text),), is_error, details)


def chat(session, *texts):
    """Append prompts and replies in turn; returns their entry ids."""
    messages = (reply(text) if n % 2 else UserMessage(text) for n, text in enumerate(texts))
    return [session.append_message(message).id for message in messages]


def texts(session):
    return [convert_to_llm(message).text for message in build_context(session).messages]


def reopened(session):
    session.close()
    with Session.open(session.path) as again:
        return again


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line]


def write_lines(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def started(call_id, name="bash"):
    return ToolExecutionStart(call_id, name, {})


def ended(call_id, text="ok", name="bash", disposition="completed", **envelope):
    synthetic = disposition not in ("completed", "failed")
    outcome = with_envelope(ToolResult.of(text), Envelope(disposition, synthetic, True, **envelope))
    return ToolExecutionEnd(call_id, name, outcome, disposition != "completed")


def feed(recorder, *events):
    """Messages stand for their `message_end`."""
    for event in events:
        recorder.on_event(MessageEnd(event) if hasattr(event, "role") else event)


def recording(session, *events):
    recorder = Recorder(session, side_effect_free=lambda name, args: name == "read")
    recorder.begin()
    feed(recorder, AgentStart(), *events)
    return recorder


def crashed(session, *events):
    """The files as a kill after these events leaves them; returns the session's path."""
    recorder = recording(session, *events)
    left = {path: path.read_bytes() for path in session.path.parent.iterdir()}
    recorder.close()
    for path, data in left.items():
        path.write_bytes(data)
    return session.path


@contextmanager
def full_disk(room=0):
    """After `room` more bytes, writes and syncs fail as they do on a full disk."""
    real_write, real_sync = os.write, os.fsync

    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def write(descriptor, data):
        nonlocal room
        written = real_write(descriptor, data[:room]) if room else fail()
        room -= written
        return written

    def sync(descriptor):
        real_sync(descriptor) if room else fail()

    with mock.patch("os.write", write), mock.patch("os.fsync", sync):
        yield
