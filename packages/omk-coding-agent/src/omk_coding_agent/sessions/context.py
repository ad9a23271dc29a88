"""What the model is given of a session."""

from collections.abc import Iterable, Iterator
from typing import cast, get_args

from msgspec.structs import replace

from omk_agent_core.messages import AssistantMessage, Message, ToolCall, ToolResultMessage
from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import Record
from omk_agent_core.transcript import closing_results
from omk_coding_agent.sessions.entries import (
    Compaction,
    Entry,
    MessageEntry,
    ModelChange,
    ThinkingLevelChange,
)
from omk_coding_agent.sessions.tree import SessionTree


class Context(Record, frozen=True):
    messages: list[Message]
    """Always a valid transcript, whatever state the file is in."""
    model: tuple[str, str] | None
    """The provider and id of the model that was last chosen or last answered."""
    thinking_level: ThinkingLevel | None


def build_context(tree: SessionTree) -> Context:
    messages = pair_up(messages_of(live_entries(tree, tree.newest_first())))
    level = _last_thinking_level(tree.newest_first(shelved=False))
    return Context(messages, _last_model(tree.newest_first()), level)


def stored_messages(tree: SessionTree, branch: list[Entry]) -> list[Message]:
    """The branch's messages; after a compaction, its summary and those that it kept."""
    return messages_of(live_entries(tree, reversed(branch)))


def live_entries(tree: SessionTree, newest_first: Iterable[Entry]) -> list[Entry]:
    """The latest compaction, if there is one, then the entries that it kept and all later ones."""
    entries, later = iter(newest_first), []
    for latest in entries:
        if type(latest) is Compaction:
            break
        later.append(latest)
    else:
        return later[::-1]
    first_kept, kept = latest.first_kept_entry_id, []
    for entry in entries if first_kept else ():
        if type(entry) is not Compaction:
            kept.append(entry)
        if first_kept and entry.id in (first_kept, tree.successors.get(first_kept)):
            later += kept
            break
    return [latest, *reversed(later)]


def messages_of(entries: Iterable[Entry]) -> list[Message]:
    return [message for entry in entries if (message := entry.to_message()) is not None]


def pair_up(messages: Iterable[Message]) -> list[Message]:
    """Give each call a unique id and one result, directly after its reply.

    Damage and other programs leave histories that no provider accepts. A result without a call
    is dropped, and a message that interrupted a batch moves behind it. The same history always
    gives the same messages, so a provider's cache still hits.
    """
    paired: list[Message] = []
    interrupting: list[Message] = []
    used_ids: dict[str, int] = {}
    due: dict[str, list[ToolCall]] = {}  # by the id in the file
    reply: AssistantMessage | None = None
    for message in messages:
        if isinstance(message, ToolResultMessage):
            if calls := due.get(message.tool_call_id):
                call_id = calls.pop(0).id
                if not calls:
                    del due[message.tool_call_id]
                same = call_id == message.tool_call_id
                paired.append(message if same else replace(message, tool_call_id=call_id))
        elif isinstance(message, AssistantMessage):
            if reply and (due or interrupting):
                paired += (*_missing_results(reply, due), *interrupting)
                due, interrupting = {}, []
            reply = _with_unique_ids(message, used_ids, due)
            paired.append(reply)
        else:
            (interrupting if due or interrupting else paired).append(message)
    if reply:
        paired += (*_missing_results(reply, due), *interrupting)
    return paired


def _with_unique_ids(
    reply: AssistantMessage, used_ids: dict[str, int], due: dict[str, list[ToolCall]]
) -> AssistantMessage:
    for index, block in enumerate(reply.content):
        if isinstance(block, ToolCall):
            stored_id = block.id
            while block.id in used_ids:
                used_ids[stored_id] += 1
                block = replace(block, id=f"{stored_id}_{used_ids[stored_id]}")
            if block.id != stored_id:
                content = (*reply.content[:index], block, *reply.content[index + 1 :])
                reply = replace(reply, content=content)
            used_ids[block.id] = 1
            due.setdefault(stored_id, []).append(block)
    return reply


def _missing_results(reply: AssistantMessage, due: dict[str, list[ToolCall]]) -> Iterator[Message]:
    calls = tuple(call for calls in due.values() for call in calls)
    ran_nothing = reply.stop_reason in ("error", "aborted")
    started = () if ran_nothing else None
    for result in closing_results([replace(reply, content=calls)], started=started):
        yield replace(result, timestamp=reply.timestamp)


def _last_model(newest_first: Iterable[Entry]) -> tuple[str, str] | None:
    for entry in newest_first:
        if isinstance(entry, ModelChange):
            return entry.provider, entry.model_id
        message = entry.message if isinstance(entry, MessageEntry) else None
        if isinstance(message, AssistantMessage) and message.provider and message.model:
            return message.provider, message.model
    return None


def _last_thinking_level(newest_first: Iterable[Entry]) -> ThinkingLevel | None:
    for entry in newest_first:
        if type(entry) is ThinkingLevelChange and entry.thinking_level in get_args(ThinkingLevel):
            return cast(ThinkingLevel, entry.thinking_level)
    return None
