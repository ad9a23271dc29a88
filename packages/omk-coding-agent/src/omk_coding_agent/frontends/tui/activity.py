"""The runtime's events on the screen: live while something is under way, then finished lines."""

import time
from collections.abc import Sequence

from anyio import CancelScope
from rich.text import Text

from omk_agent_core import events, reply_events
from omk_agent_core.messages import AssistantMessage
from omk_coding_agent.frontends.tui.calls import Call, lines_of
from omk_coding_agent.frontends.tui.markdown import MarkdownStream
from omk_coding_agent.frontends.tui.paint import plain
from omk_coding_agent.frontends.tui.text import counted, duration, one_line
from omk_coding_agent.frontends.tui.transcript import Transcript
from omk_coding_agent.runner import events as emits
from omk_coding_agent.runner.hook_events import FilesChanged
from omk_coding_agent.runner.ports.compactor import CompactionEnd, CompactionStart
from omk_coding_agent.runner.ports.verifier import CheckStart, Verdict
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.messages import CompactionSummaryMessage

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LIVE_LINES = 3
_LISTED_FILES = 10
_CHANGES = {"added": ("+", "green"), "changed": ("~", "blue"), "removed": ("-", "red")}
_VERDICTS = {
    "pass": ("✓ ", "bold green"),
    "fail": ("✗ ", "bold red"),
    "inconclusive": ("? ", "bold magenta"),
}


class Activity:
    def __init__(self, runtime: Runtime, transcript: Transcript) -> None:
        self.calls: dict[str, Call] = {}
        """Those that have not ended, by id. A command of the user's is among them."""
        self.waiting: dict[CancelScope, str] = {}
        """Prompts that wait for other work than a prompt, by what ends the wait."""
        self._runtime = runtime
        self._verdict: Verdict | None = None
        self._told: PromptResult | None = None
        self._transcript = transcript
        self._screen = transcript.screen
        self._painter = transcript.painter
        self._reply: MarkdownStream | None = None
        self._reply_printed = False
        self._thought: list[str] = []
        self._thinking_since = 0.0
        self._streaming: dict[int, Call] = {}
        self._doing = ""
        self._busy_since: float | None = None
        self._queued: Sequence[tuple[str, str]] = ()

    @property
    def busy(self) -> bool:
        return self._runtime.busy or bool(self.calls)

    def on_event(self, event: events.Event) -> None:
        transcript = self._transcript
        match event:
            case events.MessageUpdate():
                self._on_reply(event.assistant_message_event)
            case events.MessageEnd(message=AssistantMessage() as reply):
                self._end_reply(reply)
            case events.MessageEnd():
                transcript.message(event.message)
            case events.ToolExecutionStart():
                self.calls[event.tool_call_id] = Call(
                    event.tool_name, event.args, started=time.monotonic()
                )
            case events.ToolExecutionUpdate() if event.tool_call_id in self.calls:
                texts = (getattr(part, "text", "") for part in event.partial_result.content)
                self.calls[event.tool_call_id].output = "\n".join(texts)
            case events.ToolExecutionEnd():
                call = self.calls.pop(event.tool_call_id, None) or Call(event.tool_name)
                seconds = time.monotonic() - call.started if call.started else 0
                transcript.call(call, event.to_message(), seconds)
            case emits.QueueUpdate():
                self._queued = [("steer", text) for text in event.steering]
                self._queued += [("then", text) for text in event.follow_up]
            case emits.PromptSettled():
                self._settle()
            case _:
                self._on_side_work(event)
        self._screen.refresh()

    def on_files_changed(self, event: FilesChanged) -> None:
        lines = [Text.assemble(f"{counted(len(event.paths), 'file')} changed", ("  /undo", "dim"))]
        for path, kind in list(event.paths.items())[:_LISTED_FILES]:
            lines.append(Text.assemble("  ", _CHANGES[kind], f" {one_line(path)}"))
        if (more := len(event.paths) - _LISTED_FILES) > 0:
            lines.append(Text(f"  … and {more:,} more", "dim"))
        self._transcript.text(Text("\n").join(lines))

    def tell_failure(self, result: PromptResult) -> None:
        if result.outcome == "aborted":
            self._transcript.text(Text("Stopped.", "dim"))
        elif result.error:
            is_known = self._verdict and result.stop and result.stop == self._verdict.stop
            error = "The work is not verified." if is_known else result.error
            self._transcript.notice(error, "error")

    def rows(self) -> list[str]:
        width, now = self._screen.width, time.monotonic()
        self._busy_since = (self._busy_since or now) if self.busy else None
        spinner = (_SPINNER[int(now * 10) % len(_SPINNER)], "cyan")
        rows = self._reply.preview(width) if self._reply else []
        rows = rows if self._reply_printed or not rows else ["", *rows]
        if self._thought and not self._runtime.services.settings.merged.get("hideThinkingBlock"):
            latest = plain("".join(self._thought[-200:])[-4 * width :].strip(), "dim italic")
            rows += ["", *self._painter.wrapped(latest, width, "  ")[-_LIVE_LINES:]]
        lines = self._call_lines(spinner, width)
        if self._busy_since and not any(call.asking for call in self.calls.values()):
            doing = self._doing or ("Thinking" if self._thought else "Working")
            note = f"  {duration((now - self._busy_since) // 1).replace('.0', '')}"
            note += f" · {self._screen.keymap.hint('app.interrupt')} stops"
            lines += [Text(), Text.assemble(spinner, f" {doing}", (note, "dim"))]
        queued = [*self._queued, *(("then", text) for text in self.waiting.values())]
        lines += (Text(f"  {when}: {one_line(text)}", "dim") for when, text in queued)
        if queued:
            key = self._screen.keymap.hint("app.message.dequeue")
            lines.append(Text(f"  {key} takes queued messages back", "dim"))
        return rows + [self._painter.cropped(line, width) for line in lines]

    def _call_lines(self, spinner: tuple[str, str], width: int) -> list[Text]:
        calls = {**self.calls, **{str(place): call for place, call in self._streaming.items()}}
        waits = self._runtime.conversation.agent.waiting if self.calls else {}
        lines = [Text()] if calls and not self._transcript.after_call else []
        for call_id, call in calls.items():
            mark = spinner if call.started and not call.asking else ("○", "dim")
            lines.append(call.heading(mark, call.state(waits.get(call_id), calls), width))
            latest = lines_of(call.output[-2000:])[-(_LIVE_LINES if len(calls) < 4 else 1) :]
            lines += (Text.assemble("  ", line) for line in latest)
        return lines

    def _on_reply(self, event: reply_events.ReplyEvent) -> None:
        match event:
            case reply_events.TextDelta():
                self._end_thought()
                if self._reply is None:
                    self._reply, self._reply_printed = MarkdownStream(self._painter), False
                self._print_reply(self._reply.feed(event.delta, self._screen.width))
            case reply_events.ThinkingDelta():
                if not self._thought:
                    self._end_text()
                    self._thinking_since = time.monotonic()
                self._thought.append(event.delta)
            case reply_events.TextEnd():
                self._end_text()
            case reply_events.ToolCallStart():
                self._end_thought()
                self._streaming[event.content_index] = Call(event.name)
            case reply_events.ToolCallDelta() if event.content_index in self._streaming:
                self._streaming[event.content_index].streamed += len(event.delta)
            case reply_events.ToolCallEnd():
                made = event.tool_call
                self._streaming[event.content_index] = Call(made.name, made.arguments)

    def _print_reply(self, rows: list[str]) -> None:
        if rows:
            (self._screen.print if self._reply_printed else self._transcript.block)(rows)
            self._reply_printed = True

    def _end_text(self) -> None:
        if self._reply:
            self._print_reply(self._reply.close(self._screen.width))
            self._reply = None

    def _end_thought(self) -> None:
        if self._thought:
            text, self._thought = "".join(self._thought), []
            self._transcript.thought(text, time.monotonic() - self._thinking_since)

    def _end_reply(self, reply: AssistantMessage) -> None:
        self._end_thought()
        self._end_text()
        self._streaming.clear()
        self.calls |= {made.id: Call(made.name, made.arguments) for made in reply.tool_calls}
        if reply.stop_reason == "length":
            self._transcript.notice("The reply was cut off at the model's output limit.", "warning")

    def _on_side_work(self, event: events.Event) -> None:
        transcript = self._transcript
        match event:
            case emits.AutoRetryStart():
                wait = duration(event.delay_ms / 1000)
                retry = f"retry {event.attempt} of {event.max_attempts} in {wait}"
                transcript.notice(f"{event.error_message} ({retry})", "warning")
                self._doing = "Waiting to retry"
            case emits.ExtensionError():
                transcript.notice(event.summary, "warning")
            case CompactionStart():
                self._doing = "Compacting"
            case CompactionEnd():
                self._doing = ""
                if done := event.result:
                    transcript.message(CompactionSummaryMessage(done.summary, done.tokens_before))
            case CheckStart():
                self._doing = f"Checking: {one_line(event.command, 50)}"
            case Verdict():
                self._doing, self._verdict = "", event
                transcript.next_heading = _VERDICTS[event.verdict]  # its words follow as a notice
            case events.TurnStart():
                self._doing = ""

    def _settle(self) -> None:
        self._end_thought()
        self._end_text()
        self._doing = ""
        self._streaming.clear()
        self.calls = {key: call for key, call in self.calls.items() if call.name == "$"}
        # A best-of settles too, and leaves the result of the prompt before it.
        if (result := self._runtime.last_result) and result is not self._told:
            self._told = result
            self.tell_failure(result)
