"""Where the summarised part of a conversation ends and the kept part begins."""

from collections.abc import Sequence

from omk_agent_core.messages import AssistantMessage, ToolResultMessage, UserMessage
from omk_coding_agent.sessions.entries import Entry
from omk_coding_agent.sessions.stats import estimate_tokens


def find_cut(entries: Sequence[Entry], keep: int, room: int) -> int:
    """The index of the first kept entry; 0 if there is nothing to summarise.

    About `keep` tokens are kept, and always the last message with its results, unless those are
    larger than `room`. A prompt that has no answer yet is kept whatever its size.
    """
    cut, tokens, open_calls = len(entries), 0, set[str]()
    for index in reversed(range(len(entries))):
        message = entries[index].to_message()
        if message is None:
            continue
        failed = isinstance(message, AssistantMessage) and message.stop_reason == "error"
        tokens += 0 if failed else estimate_tokens([message])
        if isinstance(message, ToolResultMessage):
            open_calls.add(message.tool_call_id)
        elif isinstance(message, AssistantMessage):
            open_calls.clear()
        if open_calls or failed:
            continue
        is_last = cut == len(entries)
        if tokens > (room if is_last else keep) and not (is_last and is_prompt(entries[index])):
            break
        cut = index
    while 0 < cut < len(entries) and entries[cut - 1].to_message() is None:
        cut -= 1
    return cut if any(entry.to_message() for entry in entries[:cut]) else 0


def is_prompt(entry: Entry) -> bool:
    return isinstance(entry.to_message(), UserMessage)


def splits_turn(kept: Sequence[Entry]) -> bool:
    """Whether the prompt that the kept messages answer is not among them."""
    first = next((entry for entry in kept if entry.to_message()), None)
    return first is None or not is_prompt(first)
