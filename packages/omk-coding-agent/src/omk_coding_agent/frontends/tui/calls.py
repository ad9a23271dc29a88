"""How a tool call looks while it waits, while it runs and when it has ended."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.text import Text

from omk_agent_core.execution.batch import Wait
from omk_agent_core.messages import Image, ToolResultMessage
from omk_agent_core.records import JsonObject
from omk_coding_agent.frontends.tui.diffs import diff_lines
from omk_coding_agent.frontends.tui.paint import plain
from omk_coding_agent.frontends.tui.text import counted, cut, duration, one_line, rounded

_LOOKS_ONLY = ("read", "grep", "find", "ls")
_OUTPUT_LINES = 5
_DIFF_LINES = 40
_CONTENT_LINES = 10
_TODO = {
    "pending": ("☐", ""),
    "in_progress": ("▸", "bold"),
    "completed": ("☑", "dim"),
    "cancelled": ("☒", "dim strike"),
}
_WAITS = {
    "authorization": "waits to be allowed",
    "unsettled": "waits for interrupted work to end",
    "slot": "waits for a free slot",
}


@dataclass(slots=True)
class Call:
    name: str
    args: JsonObject = field(default_factory=dict)
    streamed: int = 0
    """Characters of its arguments so far."""
    started: float | None = None
    output: str = ""
    asking: bool = False

    @property
    def subject(self) -> str:
        """The arguments may be anything: they are shown before they are checked."""
        args = self.args
        if self.name in ("grep", "find") and args.get("path"):
            return one_line(f"{args.get('pattern')} in {args['path']}")
        if self.name == "read" and args.get("offset"):
            return one_line(f"{args.get('path')}:{args['offset']}")
        if self.name == "subagent" and isinstance(lanes := args.get("lanes"), list):
            named = (f"{n.get('id')}: {n.get('task')}" for n in lanes if isinstance(n, dict))
            return one_line(" · ".join(named))
        for key in ("command", "pattern", "path", "url"):
            if isinstance(args.get(key), str):
                return one_line(args[key].strip().replace("\n", " ⏎ "))
        if not args or self.name == "update_todo":
            return ""
        pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in args.items())
        return one_line(" ".join(pairs))

    def heading(self, mark: tuple[str, str], note: str, width: int) -> Text:
        """The subject gives way to the note."""
        name, note = one_line(self.name), cut(note, width * 2 // 3)
        subject = cut(self.subject, max(12, width - len(name) - len(note) - 6))
        rest = f" {subject}" if subject else ""
        return Text.assemble(mark, " ", (name, "bold"), rest, (f"  {note}", "dim"))

    def state(self, wait: Wait | None, calls: Mapping[str, "Call"]) -> str:
        if self.asking:
            return "waits for you"
        if self.started is not None:
            return duration(time.monotonic() - self.started)
        if wait is None:
            return f"{rounded(self.streamed)} characters" if self.streamed > 200 else ""
        others = [calls[other] for other in wait.tool_call_ids if other in calls]
        if wait.reason != "calls" or not others:
            return _WAITS.get(wait.reason, "waits")
        more = f" and {len(others) - 1} more" if others[1:] else ""
        return f"waits for {one_line(others[0].name)} {cut(others[0].subject, 24)}".strip() + more


class Body(NamedTuple):
    """What is below a finished call."""

    lines: Sequence[Text]
    folded_to: int
    from_end: bool = False
    note: str = ""


def body_of(call: Call, result: ToolResultMessage) -> Body:
    details = result.details if isinstance(result.details, dict) else {}
    if result.is_error:
        return Body(lines_of(result.text), 2 * _OUTPUT_LINES, from_end=call.name == "bash")
    if call.name == "edit" and isinstance(diff := details.get("diff"), str):
        added, removed = (f"\n{diff}".count(f"\n{mark}") for mark in "+-")
        return Body(diff_lines(diff), _DIFF_LINES, note=f"+{added} -{removed}")
    if call.name == "write" and isinstance(content := call.args.get("content"), str):
        lines = content.removesuffix("\n").split("\n")
        diff = "".join(f"+{line}\n" for line in lines[:2000])
        return Body(diff_lines(diff), _CONTENT_LINES, note=counted(len(lines), "line"))
    if call.name == "update_todo" and (items := details.get("items")):
        marks = ((*_TODO.get(item["status"], ("☐", "")), item["text"]) for item in items)
        return Body([plain(f"{mark} {text}", style) for mark, style, text in marks], len(items))
    output = lines_of(result.text)
    if any(isinstance(block, Image) for block in result.content):
        return Body(output, _OUTPUT_LINES, note="image")
    if call.name in _LOOKS_ONLY:
        return Body(output, 0, note=counted(len(output), "line"))
    return Body(output, _OUTPUT_LINES, from_end=call.name == "bash")


def lines_of(output: str) -> list[Text]:
    output = output.replace("\r\n", "\n").strip("\n")
    return [plain(line, "dim") for line in output.split("\n")] if output else []
