"""`OMK_LOG`: one JSON line for each step of a run, with no prompts, arguments or output.

Its value is a file to append to, or `1` or `stderr`.
"""

import os
import sys
from pathlib import Path

import structlog

from omk_agent_core.events import Event, MessageEnd, MessageUpdate, ToolExecutionUpdate
from omk_agent_core.messages import AssistantMessage
from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.storage import open_private

_FIELDS = frozenset(
    "toolCallId toolName isError willRetry attempt delayMs errorMessage success finalError level "
    "termination promptRunId outcome durationMs stop extensionPath error reason aborted".split()
)


def setup(omk: Extension) -> None:
    target = os.environ["OMK_LOG"]
    if target == "0":
        return
    stream = sys.stderr
    if target not in ("1", "stderr"):
        try:
            descriptor = open_private(Path(target).expanduser(), os.O_WRONLY | os.O_APPEND)
        except OSError as error:
            raise ConfigError(f"OMK_LOG: cannot write {target}: {error.strerror}.") from None
        stream = omk.runtime.cleanup.enter_context(os.fdopen(descriptor, "a", encoding="utf-8"))
    log = structlog.wrap_logger(
        structlog.WriteLogger(stream),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            lambda _logger, _method, fields: omk.services.redactor.data(fields),
            structlog.processors.JSONRenderer(),
        ],
    )

    def record(event: Event) -> None:
        if not isinstance(event, MessageUpdate | ToolExecutionUpdate):
            log.info(event.type, session=omk.conversation.session.id, **_facts(event))

    omk.runtime.subscribe(record)


def _facts(event: Event) -> JsonObject:
    if isinstance(event, MessageEnd) and isinstance(reply := event.message, AssistantMessage):
        return {
            "model": reply.model,
            "stopReason": reply.stop_reason,
            "usage": to_wire(reply.usage),
        }
    if isinstance(event, MessageEnd):
        return {"role": event.message.role}
    return {key: value for key, value in to_wire(event).items() if key in _FIELDS}
