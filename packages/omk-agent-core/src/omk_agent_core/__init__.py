"""An embeddable agent loop that runs tool calls in parallel without races."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omk_agent_core.agent import Agent as Agent
    from omk_agent_core.claims import READS_ANYTHING as READS_ANYTHING
    from omk_agent_core.claims import Claim as Claim
    from omk_agent_core.claims import Claims as Claims
    from omk_agent_core.claims import reads as reads
    from omk_agent_core.claims import writes as writes
    from omk_agent_core.events import AgentEnd as AgentEnd
    from omk_agent_core.events import AgentEvent as AgentEvent
    from omk_agent_core.events import AgentStart as AgentStart
    from omk_agent_core.events import Event as Event
    from omk_agent_core.events import MessageEnd as MessageEnd
    from omk_agent_core.events import MessageStart as MessageStart
    from omk_agent_core.events import MessageUpdate as MessageUpdate
    from omk_agent_core.events import ToolExecutionEnd as ToolExecutionEnd
    from omk_agent_core.events import ToolExecutionLateSettlement as ToolExecutionLateSettlement
    from omk_agent_core.events import ToolExecutionStart as ToolExecutionStart
    from omk_agent_core.events import ToolExecutionUpdate as ToolExecutionUpdate
    from omk_agent_core.events import TurnEnd as TurnEnd
    from omk_agent_core.events import TurnStart as TurnStart
    from omk_agent_core.events import to_delta_wire as to_delta_wire
    from omk_agent_core.execution.batch import Wait as Wait
    from omk_agent_core.execution.executor import Executor as Executor
    from omk_agent_core.execution.executor import OutOfOrderError as OutOfOrderError
    from omk_agent_core.execution.options import Execution as Execution
    from omk_agent_core.execution.resolve import resolve_claims as resolve_claims
    from omk_agent_core.execution.timer import untimed as untimed
    from omk_agent_core.function_tools import ReadPath as ReadPath
    from omk_agent_core.function_tools import WritePath as WritePath
    from omk_agent_core.function_tools import tool as tool
    from omk_agent_core.hooks import Block as Block
    from omk_agent_core.hooks import FinishedCall as FinishedCall
    from omk_agent_core.hooks import Hooks as Hooks
    from omk_agent_core.hooks import NextTurn as NextTurn
    from omk_agent_core.hooks import PendingCall as PendingCall
    from omk_agent_core.hooks import ResultChange as ResultChange
    from omk_agent_core.hooks import Turn as Turn
    from omk_agent_core.listeners import ListenerError as ListenerError
    from omk_agent_core.loop import RunFailedError as RunFailedError
    from omk_agent_core.loop import RunResult as RunResult
    from omk_agent_core.messages import AssistantMessage as AssistantMessage
    from omk_agent_core.messages import Cost as Cost
    from omk_agent_core.messages import Failure as Failure
    from omk_agent_core.messages import Image as Image
    from omk_agent_core.messages import Message as Message
    from omk_agent_core.messages import Text as Text
    from omk_agent_core.messages import Thinking as Thinking
    from omk_agent_core.messages import ToolCall as ToolCall
    from omk_agent_core.messages import ToolResultMessage as ToolResultMessage
    from omk_agent_core.messages import Usage as Usage
    from omk_agent_core.messages import UserMessage as UserMessage
    from omk_agent_core.models import Credentials as Credentials
    from omk_agent_core.models import Model as Model
    from omk_agent_core.models import Prices as Prices
    from omk_agent_core.models import Provider as Provider
    from omk_agent_core.models import Request as Request
    from omk_agent_core.models import ThinkingLevel as ThinkingLevel
    from omk_agent_core.paths import resolve_path as resolve_path
    from omk_agent_core.records import to_wire as to_wire
    from omk_agent_core.results import Envelope as Envelope
    from omk_agent_core.state import AgentBusyError as AgentBusyError
    from omk_agent_core.tools import Tool as Tool
    from omk_agent_core.tools import ToolContext as ToolContext
    from omk_agent_core.tools import ToolError as ToolError
    from omk_agent_core.tools import ToolResult as ToolResult
    from omk_agent_core.transcript import TranscriptIntegrityError as TranscriptIntegrityError
    from omk_agent_core.transcript import closing_results as closing_results
    from omk_agent_core.transcript import inspect_transcript as inspect_transcript
    from omk_agent_core.transcript import repair_transcript as repair_transcript

_EXPORTS = {
    "agent": "Agent",
    "claims": "READS_ANYTHING Claim Claims reads writes",
    "events": (
        "AgentEnd AgentEvent AgentStart Event MessageEnd MessageStart MessageUpdate "
        "ToolExecutionEnd ToolExecutionLateSettlement ToolExecutionStart "
        "ToolExecutionUpdate TurnEnd TurnStart to_delta_wire"
    ),
    "execution.batch": "Wait",
    "execution.executor": "Executor OutOfOrderError",
    "execution.options": "Execution",
    "execution.resolve": "resolve_claims",
    "execution.timer": "untimed",
    "function_tools": "ReadPath WritePath tool",
    "hooks": "Block FinishedCall Hooks NextTurn PendingCall ResultChange Turn",
    "listeners": "ListenerError",
    "loop": "RunFailedError RunResult",
    "messages": (
        "AssistantMessage Cost Failure Image Message Text Thinking ToolCall "
        "ToolResultMessage Usage UserMessage"
    ),
    "models": "Credentials Model Prices Provider Request ThinkingLevel",
    "paths": "resolve_path",
    "records": "to_wire",
    "results": "Envelope",
    "state": "AgentBusyError",
    "tools": "Tool ToolContext ToolError ToolResult",
    "transcript": "TranscriptIntegrityError closing_results inspect_transcript repair_transcript",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    """Import a name's module when the name is first used, so that the package costs nothing."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
