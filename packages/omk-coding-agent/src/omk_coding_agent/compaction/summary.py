"""The parts of a summary that code writes: the task in hand, and the files touched."""

import re
from collections.abc import Iterable, Sequence

from msgspec import field

from omk_agent_core.messages import AssistantMessage, Message, ToolResultMessage
from omk_agent_core.records import Record
from omk_coding_agent.compaction.rules import Rule, rules_block, without_rules_block

_TAGS = "current-task|read-files|modified-files"


class Details(Record, frozen=True):
    read_files: tuple[str, ...] = field(default_factory=lambda: ())
    modified_files: tuple[str, ...] = field(default_factory=lambda: ())
    preserved_rules: tuple[Rule, ...] = field(default_factory=lambda: ())
    deterministic_emergency: bool = False


def files_touched(messages: Sequence[Message], earlier: Iterable[object], room: int) -> Details:
    """Adds to the lists in `earlier` details. Each keeps the latest that fit `room` characters."""
    read, modified = list[str](), list[str]()
    for details in earlier:
        if isinstance(details, dict):
            read += _paths(details.get("readFiles"))
            modified += _paths(details.get("modifiedFiles"))
    failed = {m.tool_call_id for m in messages if isinstance(m, ToolResultMessage) and m.is_error}
    for message in messages:
        for call in message.tool_calls if isinstance(message, AssistantMessage) else ():
            if call.name in ("read", "write", "edit") and call.id not in failed:
                paths = read if call.name == "read" else modified
                paths += _paths([call.arguments.get("path")])
    changed = set(modified)
    unchanged = [path for path in read if path not in changed]
    return Details(_latest(unchanged, room), _latest(modified, room))


def _paths(value: object) -> list[str]:
    paths = value if isinstance(value, list | tuple) else ()
    return [p for p in paths if isinstance(p, str) and p.isprintable() and "<" not in p]


def _latest(paths: list[str], room: int) -> tuple[str, ...]:
    kept = []
    for path in dict.fromkeys(reversed(paths)):
        if (room := room - len(path) - 1) < 0:
            break
        kept.append(path)
    return tuple(reversed(kept))


def compose(narrative: str, details: Details, task: str = "") -> str:
    tagged = {
        "current-task": prose(task),
        "read-files": "\n".join(details.read_files),
        "modified-files": "\n".join(details.modified_files),
    }
    blocks = (f"<{tag}>\n{text}\n</{tag}>" for tag, text in tagged.items() if text)
    return "\n\n".join(filter(None, (narrative, rules_block(details.preserved_rules), *blocks)))


def prose(summary: str) -> str:
    """Without the blocks that only code may write."""
    text = re.sub(rf"(?is)<({_TAGS})>(?:(?!<\1>).)*?</\1>", "", without_rules_block(summary))
    return without_rules_block(re.sub(rf"(?i)<(/?(?:{_TAGS}))>", r"[\1]", text))


def clip(text: str, limit: int) -> str:
    """The start and the end, where a request or a verdict usually is."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    return f"{text[:head]}\n[{len(text) - limit} characters left out]\n{text[head - limit :]}"
