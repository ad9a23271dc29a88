"""What the tools have shown the model since this prompt began."""

from pathlib import Path

from omk_agent_core.events import MessageEnd
from omk_agent_core.messages import AssistantMessage, ToolResultMessage, UserMessage
from omk_agent_core.records import JsonObject, Record


class Sighting(Record, frozen=True):
    arguments: JsonObject
    result: ToolResultMessage


class Witness:
    """Only `read` and `grep` count. A command can print anything."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.prompts: list[str] = []
        self._arguments: dict[str, JsonObject] = {}
        self._unseen: list[Sighting] = []
        self._seen: list[Sighting] = []

    def note(self, event: MessageEnd) -> None:
        message = event.message
        if isinstance(message, UserMessage):
            self.prompts.append(message.text)
        elif isinstance(message, AssistantMessage):
            # A result is seen by the reply after it, not by the calls of its own batch.
            self._seen += self._unseen
            self._unseen = []
            self._arguments = {call.id: call.arguments for call in message.tool_calls}
        elif (
            isinstance(message, ToolResultMessage)
            and message.tool_name in ("read", "grep")
            and not message.is_error
        ):
            self._unseen.append(Sighting(self._arguments.get(message.tool_call_id, {}), message))

    def showing(self, real: Path, path: str, first: int, text: str) -> list[str] | None:
        """The results that together showed every line of `text`, or None if they did not."""
        lines = text.split("\n")[:-1]
        missing, used = dict(enumerate(lines, first)), []
        for sighting in reversed(self._seen):
            shown = sighting.result.text.replace("\r\n", "\n")
            rows = shown.split("\n")
            match sighting.result.tool_name, sighting.result.details:
                case "read", {"seen": {"path": str(read)}} if read == str(real):
                    if f"\n{text}" in f"\n{shown}\n":  # An edit above may have moved it since.
                        return [shown]
                    offset = str(sighting.arguments.get("offset"))
                    numbered = dict(enumerate(rows, int(offset) if offset.isdecimal() else 1))
                    found = [n for n, line in missing.items() if numbered.get(n) == line]
                case "grep", _:
                    listed = {row.rstrip() for row in rows}
                    found = [
                        n
                        for n, line in missing.items()
                        if any(f"{path}{m}{n}{m} {line}".rstrip() in listed for m in ":-")
                    ]
                case _:
                    continue
            used += [shown] if found else []
            for number in found:
                del missing[number]
            if not missing:
                return used
        return None
