"""A session's counts, tokens and cost."""

from collections.abc import Iterable

from msgspec import convert

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from omk_agent_core.records import Record
from omk_coding_agent.sessions.context import stored_messages
from omk_coding_agent.sessions.entries import Compaction, CustomEntry, Entry
from omk_coding_agent.sessions.messages import convert_to_llm
from omk_coding_agent.sessions.tree import SessionTree
from omk_coding_agent.storage import encode_json

SIDE_USAGE = "omk.usage"
"""The `customType` of an entry that holds the usage of a request outside the conversation."""
_CHARS_PER_TOKEN = 4
_CHARS_PER_IMAGE = 4800


class Tokens(Record, frozen=True):
    input: int
    output: int
    cache_read: int
    cache_write: int
    total: int


class ContextUsage(Record, frozen=True):
    tokens: int
    context_window: int
    percent: float


class SessionStats(Record, frozen=True, kw_only=True):
    """Counts are of the active branch. Tokens and cost are of every branch: all were paid for."""

    session_file: str | None = None
    session_id: str
    user_messages: int
    assistant_messages: int
    tool_calls: int
    tool_results: int
    total_messages: int
    tokens: Tokens
    cost: float
    cost_unknown: bool = False
    """Some reply had no price or no usage, so the real cost is higher."""
    context_usage: ContextUsage | None = None


def session_stats(tree: SessionTree, context_window: int | None = None) -> SessionStats:
    branch = tree.branch()
    messages = [message for entry in branch if (message := entry.to_message())]
    replies = [message for message in messages if isinstance(message, AssistantMessage)]
    everywhere = (entry.to_message() for entry in tree.entries.values())
    usages = [message.usage for message in everywhere if isinstance(message, AssistantMessage)]
    usages += [
        convert(entry.data, Usage)
        for entry in tree.entries.values()
        if isinstance(entry, CustomEntry) and entry.custom_type == SIDE_USAGE
    ]
    tokens = (
        sum(usage.input for usage in usages),
        sum(usage.output for usage in usages),
        sum(usage.cache_read for usage in usages),
        sum(usage.cache_write for usage in usages),
    )
    context_usage = None
    if context_window:
        used = _context_tokens(tree, branch)
        context_usage = ContextUsage(used, context_window, 100 * used / context_window)
    return SessionStats(
        session_file=str(tree.path) if tree.path else None,
        session_id=tree.id,
        user_messages=sum(isinstance(message, UserMessage) for message in messages),
        assistant_messages=len(replies),
        tool_calls=sum(len(reply.tool_calls) for reply in replies),
        tool_results=sum(isinstance(message, ToolResultMessage) for message in messages),
        total_messages=len(messages),
        tokens=Tokens(*tokens, sum(tokens)),
        cost=sum(usage.cost.total for usage in usages),
        cost_unknown=any(usage.unknown or usage.cost.unknown for usage in usages),
        context_usage=context_usage,
    )


def _context_tokens(tree: SessionTree, branch: list[Entry]) -> int:
    """The last usage reported since the last compaction, plus an estimate of what came after."""
    later: list[Message] = []
    for entry in reversed(branch):
        if isinstance(entry, Compaction):
            return estimate_tokens(stored_messages(tree, branch))
        message = entry.to_message()
        if message and (reported := reported_tokens(message)):
            return reported + estimate_tokens(later)
        if message:
            later.append(message)
    return estimate_tokens(later)


def reported_tokens(message: Message) -> int:
    """The size of the context up to a good reply, as its provider counted it; otherwise 0."""
    if not isinstance(message, AssistantMessage) or message.stop_reason in ("error", "aborted"):
        return 0
    usage = message.usage
    return usage.input + usage.output + usage.cache_read + usage.cache_write


def estimate_tokens(messages: Iterable[Message]) -> int:
    contents = (message.content for message in map(convert_to_llm, messages) if message)
    chars = sum(_length(c) if isinstance(c, str) else sum(map(_chars, c)) for c in contents)
    return -(-chars // _CHARS_PER_TOKEN)


def _length(text: str) -> int:
    """In UTF-8, since a Hangul or Han character costs several times what a Latin one does."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _chars(block: Text | Image | Thinking | ToolCall) -> int:
    match block:
        case Text():
            return _length(block.text)
        case Thinking():
            return _length(block.thinking)
        case ToolCall():
            return len(block.name) + len(encode_json(block.arguments))
        case Image():
            return _CHARS_PER_IMAGE
