"""The finished part of the screen: blocks of lines, spaced, and folded where they are long."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from rich.protocol import is_renderable
from rich.text import Text

from omk_agent_core import messages as said
from omk_coding_agent.frontends.tui.calls import Body, Call, body_of, lines_of
from omk_coding_agent.frontends.tui.markdown import MarkdownStream
from omk_coding_agent.frontends.tui.paint import Painter, plain
from omk_coding_agent.frontends.tui.screen import Screen
from omk_coding_agent.frontends.tui.text import counted, duration, rounded
from omk_coding_agent.runner.ui import Renderer
from omk_coding_agent.sessions import messages as own

_REPLAYED_MESSAGES = 60
_UNFOLDABLE = 20
_PROMPT_LINES = 20
_SKILL = re.compile(r'<skill name="([^"\n]*)" location="[^\n]*">\n.*\n</skill>\s*', re.DOTALL)
_MARKS = {"info": ("", ""), "warning": ("! ", "bold yellow"), "error": ("✗ ", "bold red")}


class Fold:
    """Printed lines are never redrawn, so unfolding prints again what was last folded."""

    def __init__(self) -> None:
        self.open = False
        self.hidden: deque[Callable[[], None]] = deque(maxlen=_UNFOLDABLE)

    def toggle(self) -> None:
        self.open = not self.open
        while self.open and self.hidden:
            self.hidden.popleft()()


class Transcript:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.painter = Painter(colour=screen.colour)
        self.output = Fold()
        self.thinking = Fold()
        self.renderers: dict[str, Renderer] = {}
        self.next_heading: tuple[str, str] | None = None
        """A mark and a style for the first line of the next notice."""
        self.after_call = False
        """Calls follow each other with no blank line between."""

    def block(self, rows: Sequence[str], *, is_call: bool = False) -> None:
        self.screen.print(rows if is_call and self.after_call else ["", *rows])
        self.after_call = is_call

    def text(self, text: Text, lead: Text | str = "") -> None:
        self.block(self.painter.wrapped(text, self.screen.width, lead))

    def notice(self, message: str, kind: str = "info") -> None:
        heading, self.next_heading = self.next_heading, None
        text = plain(message, "red" if kind == "error" else "")
        if heading:
            text.stylize(heading[1], 0, len(text.plain.partition("\n")[0]))
        self.text(text, Text(*(heading or _MARKS[kind])))

    def divider(self, note: str) -> None:
        self.text(plain(f"── {note} ──", "dim"))

    def table(self, rows: Sequence[tuple[str, str]]) -> None:
        width = self.screen.width
        column = min(max(len(name) for name, _ in rows) + 2, width // 2)
        named = ((plain(f"{name} ".ljust(column), "cyan"), plain(value)) for name, value in rows)
        self.block([row for n, value in named for row in self.painter.wrapped(value, width, n)])

    def markdown(self, source: str) -> None:
        stream, width = MarkdownStream(self.painter), self.screen.width
        if rows := stream.feed(source, width) + stream.close(width):
            self.block(rows)

    def thought(self, text: str, seconds: float | None = None) -> None:
        title = "Thought" if seconds is None else f"Thought for {duration(seconds)}"
        if self.thinking.open:
            self.text(plain(f"{title}\n{text.strip()}", "dim italic"), Text("∴ ", "dim"))
        elif text.strip():
            key = self.screen.keymap.hint("app.thinking.toggle")
            self.text(Text(f"∴ {title} ({key} unfolds)", "dim"))
            self.thinking.hidden.append(partial(self.thought, text, seconds))

    def call(self, call: Call, result: said.ToolResultMessage, seconds: float = 0) -> None:
        body = body_of(call, result)
        mark = ("✗", "bold red") if result.is_error else ("✓", "green")
        note = " · ".join(filter(None, [body.note, duration(seconds) if seconds >= 0.05 else ""]))
        width = self.screen.width
        heading = self.painter.cropped(call.heading(mark, note, width), width)
        again = partial(self.call, call, result, seconds)
        rows = self._custom(call.name, result, again)
        rows = self._folded(body, again) if rows is None else rows
        if self.output.open and call.name == "bash":
            command = plain(f"$ {call.args.get('command')}")
            rows = [*self.painter.wrapped(command, width, "  "), *rows]
        self.block([heading, *rows], is_call=True)

    def message(self, message: said.Message) -> None:
        """Any but a tool's result, which needs its call."""
        again = partial(self.message, message)
        match message:
            case said.UserMessage():
                self._prompt(message)
            case said.AssistantMessage():
                for part in message.content:
                    if isinstance(part, said.Text):
                        self.markdown(part.text)
                    elif isinstance(part, said.Thinking):
                        self.thought(part.thinking)
            case own.BashExecutionMessage():
                self._command(message)
            case own.CustomMessage(display=True):
                if (rows := self._custom(message.custom_type, message, again)) is not None:
                    self.block(rows)
                elif message.for_model:
                    self._titled(Text("◆ Note", "dim"), message.for_model.text, 10, again)
            case own.CompactionSummaryMessage():
                title = f"◆ Compacted from {rounded(message.tokens_before)} tokens"
                self._titled(Text(title, "blue"), message.summary, 3, again)
            case own.BranchSummaryMessage():
                self._titled(Text("◆ From the other branch", "blue"), message.summary, 3, again)

    def replay(self, messages: Sequence[said.Message]) -> None:
        shown = messages[-_REPLAYED_MESSAGES:]
        if earlier := len(messages) - len(shown):
            self.text(Text(f"… {counted(earlier, 'earlier message')}: see /tree or /export", "dim"))
        calls: dict[str, Call] = {}
        for message in shown:
            if isinstance(message, said.ToolResultMessage):
                self.call(calls.get(message.tool_call_id) or Call(message.tool_name), message)
                continue
            self.message(message)
            if isinstance(message, said.AssistantMessage):
                calls = {made.id: Call(made.name, made.arguments) for made in message.tool_calls}

    def _prompt(self, message: said.UserMessage) -> None:
        if not self.output.open:
            self.output.hidden.clear()
        self.thinking.hidden.clear()
        written = message.text
        if not self.output.open and (skill := _SKILL.match(written)):
            written = f"/skill:{skill[1]} {written[skill.end() :]}"
            self.output.hidden.append(partial(self._prompt, message))
        lines = written.strip("\n").split("\n")
        shown = lines if self.output.open else lines[:_PROMPT_LINES]
        text = plain("\n".join(line[:5000] for line in shown), "bold")
        if more := len(lines) - len(shown):
            text.append(f"\n{self._more(more, 'more')}", "not bold dim")
            self.output.hidden.append(partial(self._prompt, message))
        if images := sum(isinstance(part, said.Image) for part in message.content):
            text.append(f"\n[{counted(images, 'image')}]", "not bold dim")
        self.text(text, Text("❯ ", "bold cyan"))

    def _command(self, ran: own.BashExecutionMessage) -> None:
        notes = (
            "stopped" if ran.cancelled else f"exit code {ran.exit_code}" if ran.exit_code else "",
            "hidden from the model" if ran.exclude_from_context else "",
        )
        note = f"  {' · '.join(filter(None, notes))}"
        title = Text.assemble(("$ ", "bold magenta"), plain(ran.command, "bold"), (note, "dim"))
        body = Body([Text(line.plain) for line in lines_of(ran.output)], 30, from_end=True)
        rows = self._folded(body, partial(self._command, ran))
        self.block([*self.painter.wrapped(title, self.screen.width), *rows])

    def _titled(self, title: Text, text: str, lines: int, again: Callable[[], None]) -> None:
        self.block([self.painter.row(title), *self._folded(Body(lines_of(text), lines), again)])

    def _folded(self, body: Body, again: Callable[[], None]) -> list[str]:
        width, lines, count = self.screen.width, body.lines, body.folded_to
        if self.output.open:
            return [row for line in lines for row in self.painter.wrapped(line, width, "  ")]
        count += 0 < count == len(lines) - 1  # a note would take as much room as the line
        shown = lines[-count:] if body.from_end else lines[:count]
        most = 3 * width
        rows = [
            row for line in shown for row in self.painter.wrapped(_start(line, most), width, "  ")
        ]
        hidden = len(lines) - len(shown)
        if hidden or any(len(line) > most for line in shown):
            self.output.hidden.append(again)
        if hidden and count:
            note = Text(f"  {self._more(hidden, 'earlier' if body.from_end else 'more')}", "dim")
            rows.insert(0 if body.from_end else len(rows), self.painter.cropped(note, width))
        return rows

    def _more(self, count: int, which: str) -> str:
        key = self.screen.keymap.hint("app.tools.expand")
        return f"… {counted(count, f'{which} line')} ({key} unfolds)"

    def _custom(
        self, name: str, shown: said.Message, again: Callable[[], None]
    ) -> list[str] | None:
        if name not in self.renderers:
            return None
        try:
            made = self.renderers[name](shown, self.output.open)
            if not is_renderable(made):
                return None
            rows = self.painter.block(made, self.screen.width - 2)  # type: ignore[arg-type]
        except Exception as error:
            self.notice(f"The renderer of {name} failed: {error!r}", "warning")
            return None
        if not self.output.open:
            self.output.hidden.append(again)
        return [f"  {row}" for row in rows]


def _start(line: Text, length: int) -> Text:
    return line if len(line) <= length else Text.assemble(line[:length], "…", style=line.style)
