"""One entry of a session as HTML."""

import json
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import msgspec

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from omk_agent_core.results import Envelope
from omk_coding_agent.export.markup import code_block, diff_block, escape, markdown, printable
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions import (
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
    Entry,
    ModelChange,
    ThinkingLevelChange,
    UnknownEntry,
)

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FITS_IN_A_HEADLINE = 36
_HEADLINE_ARGUMENTS = ("command", "pattern", "path", "url", "query")


class EntryRenderer:
    """All text from the session passes through `clean` and then through `markup`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def clean(self, text: str) -> str:
        # In this order, or a colour code inside a key would hide the key from the redactor.
        return self._redactor.text(printable(text))

    def text(self, text: str) -> str:
        return escape(self.clean(text))

    def line(self, text: str, length: int = 120) -> str:
        """The start of the text, on one line."""
        words = " ".join(self.clean(text).split())
        return escape(words if len(words) <= length else words[: length - 1] + "…")

    def entry(self, entry: Entry, results: dict[int, ToolResultMessage]) -> str:
        """Empty for what is not shown. `results` are by the index of their call in the reply."""
        match entry:
            case ModelChange():
                return _note(f"Model: {self.text(f'{entry.provider}/{entry.model_id}')}")
            case ThinkingLevelChange():
                return _note(f"Thinking: {self.text(entry.thinking_level)}")
            case UnknownEntry():
                return _fold("aside", "An entry of another program", self._json(entry.data))
        message = entry.to_message()
        return "" if message is None else self._message(message, results)

    def _message(self, message: Message, results: dict[int, ToolResultMessage]) -> str:
        match message:
            case UserMessage():
                return f'<div class="user">{self._content(message.content, "prompt")}</div>'
            case AssistantMessage():
                return self._reply(message, results)
            case ToolResultMessage():
                return self._call(ToolCall(message.tool_call_id, message.tool_name, {}), message)
            case BashExecutionMessage():
                return self._command(message)
            case CustomMessage():
                body = self._content(message.content, "prompt")
                return _fold("aside", self.line(message.custom_type), body, opened=message.display)
            case BranchSummaryMessage():
                body = markdown(self.clean(message.summary))
                return _fold("aside", "Summary of the branch left behind", body, opened=True)
            case CompactionSummaryMessage():
                title = f"Compacted from {message.tokens_before:,} tokens"
                return _fold("aside", title, markdown(self.clean(message.summary)))
        return ""

    def _reply(self, reply: AssistantMessage, results: dict[int, ToolResultMessage]) -> str:
        parts = []
        for index, block in enumerate(reply.content):
            if isinstance(block, ToolCall):
                parts.append(self._call(block, results.get(index)))
            elif isinstance(block, Text):
                parts.append(markdown(self.clean(block.text)))
            elif isinstance(block, Thinking) and block.thinking and not block.redacted:
                parts.append(_fold("thinking", "Thinking", markdown(self.clean(block.thinking))))
        ending = {"error": "Failed", "aborted": "Stopped", "length": "Cut off by the output limit"}
        if said := ending.get(reply.stop_reason):
            why = f": {self.text(reply.error_message)}" if reply.error_message else ""
            parts.append(f'<p class="failure">{said}{why}</p>')
        return "".join(parts)

    def _call(self, call: ToolCall, result: ToolResultMessage | None) -> str:
        arguments = dict(call.arguments)
        key = next((k for k in _HEADLINE_ARGUMENTS if isinstance(arguments.get(k), str)), None)
        headline = arguments.pop(key) if key else ""
        details = result.details if result and isinstance(result.details, dict) else {}
        diff = details["diff"] if isinstance(details.get("diff"), str) else ""
        body = [self._in_full(headline, "bash" if key == "command" else "")]
        if diff and call.name == "edit":
            arguments.clear()
        elif key == "path" and isinstance(arguments.get("content"), str):
            language = PurePosixPath(headline).suffix[1:]
            body.append(code_block(self.clean(arguments.pop("content")), language))
        if arguments:
            body.append(self._json(arguments))
        if diff:
            body.append(diff_block(self.clean(diff)))
        if result:
            body.append(self._content(result.content, "output"))
        failure = _failure(result)
        has_image = result is not None and any(isinstance(b, Image) for b in result.content)
        title = f"<b>{self.line(call.name)}</b> <code>{self.line(headline)}</code>{_badge(failure)}"
        return _fold("tool", title, "".join(body), opened=bool(diff or failure or has_image))

    def _command(self, ran: BashExecutionMessage) -> str:
        failure = "cancelled" if ran.cancelled else f"exit {ran.exit_code}" if ran.exit_code else ""
        mark = "!!" if ran.exclude_from_context else "!"
        title = f"<b>{mark}</b> <code>{self.line(ran.command)}</code>{_badge(failure)}"
        body = self._in_full(ran.command, "bash") + self._content(ran.output, "output")
        return _fold("tool", title, body, opened=True)

    def _in_full(self, headline: str, language: str) -> str:
        fits = len(headline) <= _FITS_IN_A_HEADLINE and "\n" not in headline
        return "" if fits else code_block(self.clean(headline), language)

    def _content(self, content: str | Iterable[Text | Image], kind: str) -> str:
        blocks = (Text(content),) if isinstance(content, str) else content
        return "".join(
            _image(block) if isinstance(block, Image) else self._plain(block.text, kind)
            for block in blocks
        )

    def _plain(self, text: str, kind: str) -> str:
        return f'<div class="{kind}">{self.text(text)}</div>' if text else ""

    def _json(self, data: object) -> str:
        try:
            plain = self._redactor.data(msgspec.to_builtins(data, enc_hook=str))
            return code_block(json.dumps(plain, indent=2, ensure_ascii=False), "json")
        except RecursionError:
            return _note("Data nested too deeply to show")


def _failure(result: ToolResultMessage | None) -> str:
    if result is None:
        return "no result"
    if not result.is_error:
        return ""
    envelope = Envelope.of(result.details)
    return envelope.disposition if envelope else "failed"


def _image(image: Image) -> str:
    # SVG is left out: it is a document, not pixels.
    if image.mime_type in _IMAGE_TYPES and re.fullmatch(r"[A-Za-z0-9+/=\s]+", image.data, re.ASCII):
        return f'<img alt="An attached image" src="data:{image.mime_type};base64,{image.data}">'
    return _note("An image that cannot be shown")


def _fold(kind: str, title: str, body: str, *, opened: bool = False) -> str:
    state = " open" if opened else ""
    return f'<details class="{kind}"{state}><summary>{title}</summary>{body}</details>'


def _note(text: str) -> str:
    return f'<p class="note">{text}</p>'


def _badge(failure: str) -> str:
    return f'<span class="badge">{failure}</span>' if failure else ""
