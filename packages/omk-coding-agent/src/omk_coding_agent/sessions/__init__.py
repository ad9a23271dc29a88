"""Saved conversations: a tree of entries in a JSON-lines file, and the journals beside it."""

from omk_coding_agent.sessions.context import Context, build_context
from omk_coding_agent.sessions.entries import (
    BranchSummary,
    Compaction,
    CustomEntry,
    CustomMessageEntry,
    Entry,
    Header,
    Label,
    MessageEntry,
    ModelChange,
    SessionError,
    SessionInfo,
    ThinkingLevelChange,
    UnknownEntry,
)
from omk_coding_agent.sessions.messages import (
    ApplicationMessage,
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
    convert_to_llm,
)
from omk_coding_agent.sessions.parsing import read_session
from omk_coding_agent.sessions.recorder import Recorder
from omk_coding_agent.sessions.session import Session, SessionBusyError
from omk_coding_agent.sessions.stats import SessionStats, session_stats
from omk_coding_agent.sessions.store import SessionListing, SessionStore
from omk_coding_agent.sessions.termination import USER_ABORT, Cause, Termination
from omk_coding_agent.sessions.tree import Destination, SessionTree

__all__ = [
    "USER_ABORT",
    "ApplicationMessage",
    "BashExecutionMessage",
    "BranchSummary",
    "BranchSummaryMessage",
    "Cause",
    "Compaction",
    "CompactionSummaryMessage",
    "Context",
    "CustomEntry",
    "CustomMessage",
    "CustomMessageEntry",
    "Destination",
    "Entry",
    "Header",
    "Label",
    "MessageEntry",
    "ModelChange",
    "Recorder",
    "Session",
    "SessionBusyError",
    "SessionError",
    "SessionInfo",
    "SessionListing",
    "SessionStats",
    "SessionStore",
    "SessionTree",
    "Termination",
    "ThinkingLevelChange",
    "UnknownEntry",
    "build_context",
    "convert_to_llm",
    "read_session",
    "session_stats",
]
