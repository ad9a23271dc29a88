"""Transcript integrity: every tool call has exactly one result, directly after its reply."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, TypeVar, overload

from omk_agent_core.messages import AssistantMessage, Message, ToolCall, ToolResultMessage
from omk_agent_core.records import Record
from omk_agent_core.results import INTERRUPTED, NOT_STARTED, result_message, synthetic_result

M = TypeVar("M", bound=Message)

_MAY_HAVE_RUN = "The call was interrupted before its result was recorded. It may have run."


class IntegrityIssue(Record, frozen=True):
    kind: Literal[
        "missing_result",
        "duplicate_result",
        "orphan_result",
        "duplicate_call_id",
        "interleaved_non_result",
    ]
    tool_call_id: str
    tool_name: str | None = None


class IntegrityReport(Record, frozen=True):
    ok: bool
    issues: tuple[IntegrityIssue, ...]


class TranscriptIntegrityError(Exception):
    def __init__(self, report: IntegrityReport) -> None:
        named = ", ".join(f"{issue.kind} ({issue.tool_call_id})" for issue in report.issues[:5])
        more = f" and {len(report.issues) - 5} more" if len(report.issues) > 5 else ""
        super().__init__(f"The transcript's tool calls and results do not pair up: {named}{more}.")
        self.report = report


class Snapshot(Sequence[M]):
    """A list that only grows, as it stands now. Taking one copies nothing."""

    def __init__(self, messages: list[M]) -> None:
        self._messages = messages
        self._length = len(messages)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[M]:
        return islice(self._messages, self._length)

    @overload
    def __getitem__(self, index: int) -> M: ...
    @overload
    def __getitem__(self, index: slice) -> list[M]: ...
    def __getitem__(self, index: int | slice) -> M | list[M]:
        if isinstance(index, int):
            return self._messages[range(self._length)[index]]
        start, stop, step = index.indices(self._length)
        return self._messages[start:stop:step] if step > 0 else list(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class Transcript:
    """Messages that are checked as they are appended, so no turn looks at the earlier ones."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._messages: list[Message] = []
        self._answered: dict[str, bool] = {}
        self._due: dict[str, ToolCall] = {}
        """The last reply's calls that have no result yet."""
        self._overdue: dict[str, ToolCall] = {}
        self._damage: list[IntegrityIssue] = []
        for message in messages:
            self.append(message)

    @property
    def messages(self) -> Sequence[Message]:
        return Snapshot(self._messages)

    def has_call(self, call_id: str) -> bool:
        return call_id in self._answered

    def append(self, message: Message) -> None:
        if not isinstance(message, Message):
            raise TypeError(f"A transcript holds Message objects, not {type(message).__name__}.")
        self._messages.append(message)
        if isinstance(message, ToolResultMessage):
            self._note_result(message.tool_call_id, message.tool_name)
            return
        for call in self._due.values():
            self._damage.append(IntegrityIssue("interleaved_non_result", call.id, call.name))
        self._overdue.update(self._due)
        self._due.clear()
        for call in message.tool_calls if isinstance(message, AssistantMessage) else ():
            if call.id in self._answered:
                self._damage.append(IntegrityIssue("duplicate_call_id", call.id, call.name))
            self._answered[call.id] = False
            self._due[call.id] = call

    def _note_result(self, call_id: str, name: str) -> None:
        if call_id not in self._answered:
            self._damage.append(IntegrityIssue("orphan_result", call_id, name))
        elif self._answered[call_id]:
            self._damage.append(IntegrityIssue("duplicate_result", call_id, name))
        else:
            self._answered[call_id] = True
            # A result outside its block was reported when the block was cut short.
            self._overdue.pop(call_id, None)
            self._due.pop(call_id, None)

    def report(self) -> IntegrityReport:
        open_calls = (*self._overdue.values(), *self._due.values())
        missing = (IntegrityIssue("missing_result", call.id, call.name) for call in open_calls)
        issues = (*self._damage, *missing)
        return IntegrityReport(not issues, issues)

    def check(self) -> None:
        """Raise unless the transcript can be sent to a model."""
        if self._damage or self._due:
            raise TranscriptIntegrityError(self.report())

    def check_for_damage(self) -> None:
        """Raise for any issue but the last reply's missing results."""
        if self._damage:
            raise TranscriptIntegrityError(self.report())

    def closing_results(
        self, started: Container[str] | None = None, recovered: Iterable[ToolResultMessage] = ()
    ) -> tuple[ToolResultMessage, ...]:
        self.check_for_damage()
        known = {result.tool_call_id: result for result in recovered}
        return tuple(known.get(call.id) or _aborted(call, started) for call in self._due.values())


def _aborted(call: ToolCall, started: Container[str] | None) -> ToolResultMessage:
    if started is None:
        result = synthetic_result("aborted", _MAY_HAVE_RUN, started=True)
    elif call.id in started:
        result = synthetic_result("aborted", INTERRUPTED, started=True)
    else:
        result = synthetic_result("aborted", NOT_STARTED)
    return result_message(call.id, call.name, result)


def inspect_transcript(messages: Iterable[Message]) -> IntegrityReport:
    return Transcript(messages).report()


def closing_results(
    messages: Iterable[Message],
    *,
    started: Container[str] | None = None,
    recovered: Iterable[ToolResultMessage] = (),
) -> tuple[ToolResultMessage, ...]:
    """The results to append so that the last reply's calls all have one, in source order.

    A call gets its `recovered` result if there is one. Otherwise it is told as interrupted if its
    id is in `started` and as not started if not; without `started`, as one that may have run.
    Raises `TranscriptIntegrityError` for damage that appending cannot mend.
    """
    return Transcript(messages).closing_results(started, recovered)


def repair_transcript(
    messages: Sequence[Message],
    *,
    started: Container[str] | None = None,
    recovered: Iterable[ToolResultMessage] = (),
) -> list[Message]:
    """The messages followed by their `closing_results`."""
    return [*messages, *closing_results(messages, started=started, recovered=recovered)]
