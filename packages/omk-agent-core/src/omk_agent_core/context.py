"""What the model is shown of a transcript, worked out once for each message."""

from collections.abc import Callable, Sequence

from omk_agent_core.hooks import Hooks, awaited
from omk_agent_core.messages import Message, ModelMessage
from omk_agent_core.transcript import Snapshot, Transcript


class ModelContext:
    def __init__(self) -> None:
        self._transformed = Transcript()
        self._source: tuple[Transcript, object] | None = None
        self._seen = 0
        self._converted: list[ModelMessage] = []

    async def build(self, transcript: Transcript, hooks: Hooks) -> Sequence[ModelMessage]:
        """The messages of the next request. Raises if calls and results do not pair up."""
        transcript.check()
        if hooks.transform_context:
            messages = transcript.messages
            shown = await awaited(hooks.transform_context(messages))
            if shown is not messages:
                transcript = self._as_transcript(list(shown))
                transcript.check()
        return self._convert(transcript, hooks.convert_to_llm)

    def _as_transcript(self, shown: list[Message]) -> Transcript:
        """Reuse the last turn's work when the hook has only added to what it showed then."""
        before = self._transformed.messages
        if before == shown[: len(before)]:
            for message in shown[len(before) :]:
                self._transformed.append(message)
        else:
            self._transformed = Transcript(shown)
        return self._transformed

    def _convert(
        self, transcript: Transcript, convert: Callable[[Message], ModelMessage | None] | None
    ) -> Sequence[ModelMessage]:
        if self._source != (transcript, convert):
            self._source, self._seen, self._converted = (transcript, convert), 0, []
        for message in transcript.messages[self._seen :]:
            if isinstance(message, ModelMessage):
                self._converted.append(message)
            elif convert and (converted := convert(message)):
                self._converted.append(converted)
            self._seen += 1
        return Snapshot(self._converted)
