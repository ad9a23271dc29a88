"""Helpers for the tests of extensions, skills and MCP servers."""

from textwrap import dedent

from omk_agent_core.messages import ToolResultMessage
from omk_coding_agent import Ui


class Listener(Ui):
    """Keeps what it is told, and answers dialogs from a list."""

    def __init__(self, *answers):
        self.notices, self.asked, self._answers = [], [], list(answers)
        self.interactive = bool(answers)

    def notify(self, message, kind="info"):
        self.notices.append(message)

    async def _answer(self, title, *details, timeout=None):
        self.asked.append((title, *details))
        return self._answers.pop(0) if self._answers else None

    select = confirm = input = editor = _answer


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return path


def results(omk):
    return [each for each in omk.conversation.messages if isinstance(each, ToolResultMessage)]


def sent(rig, request=-1):
    """The text of each message of a request."""
    return [message.text for message in rig.model.requests[request].messages]
