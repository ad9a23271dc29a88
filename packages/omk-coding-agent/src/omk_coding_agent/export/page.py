"""The page: its frame, its outline and the session's branches."""

import base64
import hashlib
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from omk_agent_core.messages import AssistantMessage, ToolCall, ToolResultMessage, UserMessage
from omk_coding_agent.export.entries import EntryRenderer
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions import Entry, SessionError, SessionTree, session_stats
from omk_coding_agent.storage import write_atomic

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<nav aria-label="Prompts"><ol>{outline}</ol></nav>
<main>
<header>
<label class="theme"><input type="checkbox" id="invert">Light / dark</label>
<h1>{title}</h1>
<dl>{facts}</dl>
</header>
{conversation}
</main>
</body>
</html>
"""


def export_html(tree: SessionTree, out: Path, redactor: Redactor | None = None) -> Path:
    """Write the page to `out`, or into it if it is a folder. Returns the file's path."""
    if out.is_dir():
        out /= f"omk-session-{tree.path.stem if tree.path else tree.id}.html"
    if out.suffix == ".jsonl" or (tree.path and out.resolve() == tree.path.resolve()):
        raise SessionError(f"{out} is the name of a session file; give the page another name.")
    write_atomic(out, render_html(tree, redactor).encode())
    return out


def render_html(tree: SessionTree, redactor: Redactor | None = None) -> str:
    renderer = EntryRenderer(redactor or Redactor())
    conversation = _Conversation(tree, renderer)
    style = files("omk_coding_agent.export").joinpath("page.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    prompts = tree.prompts()
    return _PAGE.format(
        # A second line of defence: even markup that slipped through could neither run nor fetch.
        policy=f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'",
        title=renderer.line(tree.name or next(iter(prompts.values()), ""), 90) or "omk session",
        style=style,
        outline="".join(
            f'<li><a href="#{conversation.anchors[key]}">{renderer.line(text, 80) or "…"}</a></li>'
            for key, text in prompts.items()
        ),
        facts="".join(
            f"<div><dt>{name}</dt><dd>{renderer.text(value)}</dd></div>"
            for name, value in _facts(tree).items()
            if value
        ),
        conversation=conversation.render(),
    )


def _facts(tree: SessionTree) -> dict[str, str]:
    stats = session_stats(tree)
    messages = (entry.to_message() for entry in tree.entries.values())
    models = (f"{m.provider}/{m.model}" for m in messages if isinstance(m, AssistantMessage))
    cost = f"${stats.cost:,.4f}"
    if stats.cost_unknown:
        cost = f"at least {cost}" if stats.cost else "unknown"
    return {
        "Started": _when(tree.header.timestamp),
        "Folder": tree.header.cwd,
        "Models": ", ".join(dict.fromkeys(models)),
        "Prompts": f"{stats.user_messages:,}",
        "Tool calls": f"{stats.tool_calls:,}",
        "Tokens": f"{stats.tokens.total:,}",
        "Cost": cost,
    }


def _when(timestamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(timestamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    except (ValueError, OverflowError):
        return ""


class _Conversation:
    """The active branch, with every other branch folded where it leaves."""

    def __init__(self, tree: SessionTree, renderer: EntryRenderer) -> None:
        self.anchors = {entry_id: f"e{number}" for number, entry_id in enumerate(tree.entries)}
        self._tree = tree
        self._renderer = renderer
        self._children = tree.children()
        self._active = {entry.id for entry in tree.branch()}
        self._sizes: dict[str | None, int] = {}
        for entry_id, children in reversed(self._children.items()):
            self._sizes[entry_id] = 1 + sum(self._sizes[child.id] for child in children)

    def render(self) -> str:
        line = self._line(None, active=True)
        return self._others(None, line[0] if line else None) + self._render_line(line)

    def _line(self, after: str | None, *, active: bool) -> list[Entry]:
        """Off the active branch, follow the larger side: folds then nest only log n deep."""
        line = []
        while children := [c for c in self._children[after] if not active or c.id in self._active]:
            line.append(max(children, key=lambda child: self._sizes[child.id]))
            after = line[-1].id
        return line

    def _render_line(self, line: list[Entry]) -> str:
        results, shown_with_call = _pair_results(line)
        parts = []
        for entry, following in zip(line, [*line[1:], None], strict=False):
            shown = entry.id not in shown_with_call
            body = self._renderer.entry(entry, results.get(entry.id, {})) if shown else ""
            if caption := self._caption(entry):
                body = f'<p class="caption">{caption}</p>{body}'
            if body:
                parts.append(f'<section id="{self.anchors[entry.id]}">{body}</section>\n')
            parts.append(self._others(entry.id, following))
        return "".join(parts)

    def _caption(self, entry: Entry) -> str:
        label = self._tree.labels.get(entry.id)
        caption = f'<span class="label">{self._renderer.line(label)}</span>' if label else ""
        if isinstance(entry.to_message(), UserMessage):
            return f"<b>User</b> <time>{_when(entry.timestamp)}</time> {caption}"
        return caption

    def _others(self, parent_id: str | None, following: Entry | None) -> str:
        folds = []
        for child in self._children[parent_id]:
            if child is not following:
                line = [child, *self._line(child.id, active=False)]
                messages = (entry.to_message() for entry in line)
                prompt = next((m.text for m in messages if isinstance(m, UserMessage)), "")
                title = f"<b>Another branch</b> {self._renderer.line(prompt, 80)}"
                if body := self._render_line(line):
                    folds.append(
                        f'<details class="branch"><summary>{title}</summary>{body}</details>'
                    )
        return "".join(folds)


def _pair_results(line: list[Entry]) -> tuple[dict[str, dict[int, ToolResultMessage]], set[str]]:
    """Each reply's results by the place of their call, and the ids of the entries they are in."""
    results: dict[str, dict[int, ToolResultMessage]] = {}
    paired = set()
    due: dict[str, tuple[str, int]] = {}
    for entry in line:
        message = entry.to_message()
        if isinstance(message, AssistantMessage):
            blocks = enumerate(message.content)
            due = {b.id: (entry.id, index) for index, b in blocks if isinstance(b, ToolCall)}
        elif isinstance(message, ToolResultMessage) and message.tool_call_id in due:
            reply_id, index = due.pop(message.tool_call_id)
            results.setdefault(reply_id, {})[index] = message
            paired.add(entry.id)
    return results, paired
