"""A session's tree as a list to pick from."""

from collections.abc import Sequence

from omk_agent_core.messages import AssistantMessage, ToolResultMessage, UserMessage
from omk_coding_agent.frontends.tui.calls import Call
from omk_coding_agent.frontends.tui.preferences import TreeFilter
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.text import one_line
from omk_coding_agent.sessions.entries import Entry
from omk_coding_agent.sessions.messages import BashExecutionMessage, CustomMessage, convert_to_llm
from omk_coding_agent.sessions.tree import SessionTree

_MAX_INDENT = 24
_STYLES: dict[type, str] = {UserMessage: "bold", ToolResultMessage: "dim"}


def tree_choices(tree: SessionTree, shown: TreeFilter) -> tuple[list[Choice], str | None]:
    """The rows, and the one where the session stands. Only a fork indents."""
    children, active = tree.children(), {entry.id for entry in tree.branch()}
    visible: dict[str | None, list[Entry]] = {None: []}
    walk: list[tuple[Entry, str | None]] = [(entry, None) for entry in reversed(children[None])]
    while walk:
        entry, above = walk.pop()
        if _is_shown(entry, shown, entry.id in tree.labels):
            visible[above].append(entry)
            visible[above := entry.id] = []
        walk += ((child, above) for child in reversed(children[entry.id]))

    choices, here, pending = [], None, _laid_out(visible[None], "")
    while pending:
        entry, lead, indent = pending.pop()
        here = entry.id if entry.id in active else here
        label = f"[{one_line(tree.labels[entry.id])}] " if entry.id in tree.labels else ""
        mark = "•" if entry.id in active else " "
        style = _STYLES.get(type(entry.to_message()), "")
        row = f"{lead[-_MAX_INDENT:]}{mark} {label}{_summary(entry)}"
        choices.append(Choice(entry.id, row, style=style))
        pending += _laid_out(visible[entry.id], indent)
    return choices, here


def _laid_out(siblings: Sequence[Entry], indent: str) -> list[tuple[Entry, str, str]]:
    """Last first, each with what leads its own row and the rows below it."""
    if len(siblings) == 1:
        return [(siblings[0], indent, indent)]
    return [
        (entry, indent + ("├─" if place else "└─"), indent + ("│ " if place else "  "))
        for place, entry in enumerate(reversed(siblings))
    ]


def _is_shown(entry: Entry, shown: TreeFilter, is_labelled: bool) -> bool:
    message = entry.to_message()
    if shown in ("all", "labeled-only"):
        return shown == "all" or is_labelled
    if shown == "user-only" or isinstance(message, UserMessage):
        return isinstance(message, UserMessage)
    if isinstance(message, ToolResultMessage):
        return shown == "default"
    if isinstance(message, AssistantMessage):
        return bool(message.text) or shown == "default"
    return message.display if isinstance(message, CustomMessage) else message is not None


def _summary(entry: Entry) -> str:
    match message := entry.to_message():
        case UserMessage():
            return f"you: {one_line(message.text)}"
        case AssistantMessage():
            calls = (f"{c.name} {Call(c.name, c.arguments).subject}" for c in message.tool_calls)
            return f"omk: {one_line(message.text or ', '.join(calls) or message.stop_reason)}"
        case ToolResultMessage():
            return one_line(
                f"{'✗' if message.is_error else '✓'} {message.tool_name}: {message.text}"
            )
        case BashExecutionMessage():
            return f"$ {one_line(message.command)}"
    read = convert_to_llm(message) if message else None
    return f"({entry.__struct_config__.tag}) {one_line(read.text) if read else ''}"
