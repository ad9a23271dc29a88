"""Writes an agent's events to its session and journals, so that a kill loses nothing."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from omk_agent_core.events import (
    AgentStart,
    Event,
    MessageEnd,
    ToolExecutionEnd,
    ToolExecutionLateSettlement,
    ToolExecutionStart,
    TurnEnd,
)
from omk_agent_core.messages import AssistantMessage, Message, UserMessage
from omk_agent_core.models import Model
from omk_agent_core.records import JsonObject
from omk_agent_core.results import Envelope
from omk_coding_agent.journal import BrokenChainError, Chain, read_chain
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions import attempts
from omk_coding_agent.sessions.attempts import CallsJournal, RunJournal, take_all
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.sessions.termination import (
    COMPLETED,
    USER_ABORT,
    Cause,
    SideEffects,
    Termination,
    cause_of_reply,
    classify,
)
from omk_coding_agent.storage import WriteError, quarantine

_TURNS_PER_CALLS_JOURNAL = 64


class _Attempt:
    def __init__(self, model: Model | None) -> None:
        self.id = f"run-{os.urandom(8).hex()}"
        self.model = model
        self.journaled = False
        self.turns = 0
        self.side_effects: SideEffects = "none"
        self.cause = COMPLETED
        self.unsettled: dict[str, Cause] = {}
        """The calls of the last turn that timed out and have not ended."""
        self.failure: WriteError | None = None


class Recorder:
    """Making one recovers the session from a crash; read the session's context after that.

    Each attempt is `begin`, then `on_event` for every event of the agent, then `finish`.
    """

    def __init__(
        self,
        session: Session,
        *,
        side_effect_free: Callable[[str, JsonObject], bool] = lambda name, args: False,
        redactor: Redactor | None = None,
    ) -> None:
        self.session = session
        self.last_termination: Termination | None = None
        self._side_effect_free = side_effect_free
        self._redactor = redactor or Redactor()
        self._attempt = _Attempt(None)
        self._writers: set[str] = set()
        """The calls that started and can have side effects. They may outlive their attempt."""
        self._recovery_failure: WriteError | None = None
        self._reported: str | None = None
        self._runs: RunJournal | None = None
        self._calls: CallsJournal | None = None
        if session.path is None:
            return
        runs_path = attempts.run_journal_path(session.path)
        try:
            chain = read_chain(runs_path)
        except BrokenChainError as error:
            chain, kept = Chain(), quarantine(runs_path)
            session.warnings.append(f"{error} It is kept as {kept.name}, and a new one begins.")
        self._runs = RunJournal(session, runs_path, chain)
        self._calls = CallsJournal(attempts.calls_journal_path(session.path), Chain())
        crash, self._recovery_failure = attempts.recover(
            session, self._runs, self._calls, attempts.open_run(chain)
        )
        self.last_termination = crash or attempts.last_termination(chain)
        if crash:
            session.warnings.append("The last run of this session was cut short by a crash.")
        if self._recovery_failure:
            session.warnings.append(str(self._recovery_failure))

    def hold(self, prompt: Message) -> None:
        """Keep a prompt that joins the session only after other work, such as a compaction."""
        if isinstance(prompt, UserMessage) and self.session.saved and (calls := self._idle_calls):
            take_all(partial(calls.accepted, prompt, self.session))

    def release(self) -> None:
        """The held prompt was withdrawn before any attempt."""
        if calls := self._idle_calls:
            take_all(calls.discard)

    @property
    def _idle_calls(self) -> CallsJournal | None:
        """Unset after a failed write, when it may hold results that the session's file lacks."""
        return None if self._recovery_failure or self._attempt.failure else self._calls

    def begin(self, model: Model | None = None) -> str:
        """Start an attempt, and return its id."""
        self._attempt = _Attempt(model)
        return self._attempt.id

    def on_event(self, event: Event) -> None:
        """Raises `WriteError` to stop a run whose record would be lost.

        The events that close such a run are still taken in. No call starts unrecorded.
        """
        try:
            match event:
                case MessageEnd():
                    self._message_ended(event.message)
                case ToolExecutionStart():
                    self._call_starts(event)
                case ToolExecutionEnd():
                    self._call_ended(event)
                case TurnEnd():
                    self._turn_ended()
                case AgentStart():
                    self._agent_started()
                case ToolExecutionLateSettlement():
                    self._settled_late(event)
        except WriteError as error:
            is_first = self._attempt.failure is None
            self._attempt.failure = self._attempt.failure or error
            if is_first or isinstance(event, ToolExecutionStart):
                raise

    def finish(self, cause: Cause | None = None) -> Termination:
        """End the attempt and sync. Give a `cause` that the events do not show, such as a signal.

        A write that failed, now or earlier, is the cause whatever else happened.
        """
        attempt = self._attempt
        failure = take_all(self.session.sync, self._journal_start)
        if not failure and self._calls:
            failure = take_all(self._calls.discard)
        failure = attempt.failure or failure
        self._reported = str(failure) if failure else None
        if failure:
            cause = Cause("persistence.append_failed", str(failure))
        elif cause is None and attempt.cause is COMPLETED:
            cause = next(iter(attempt.unsettled.values()), None)
        self.last_termination = termination = classify(
            cause or attempt.cause,
            session_id=self.session.id,
            run_id=attempt.id,
            side_effects=attempt.side_effects,
            redactor=self._redactor,
            provider=attempt.model.provider if attempt.model else None,
            model=attempt.model.id if attempt.model else None,
        )
        if self._runs and attempt.journaled:
            # The session is on disk; at worst the next open takes this attempt for a crash.
            with suppress(WriteError):
                signalled = termination.kind == "process_signal"
                self._runs.end("run_abandoned" if signalled else "run_finished", termination)
                self._runs.sync()
        return termination

    def close(self) -> None:
        """Close the journals and the session. A failure that `finish` gave is not raised again."""
        if self._runs and self._calls:
            take_all(self._runs.sync)
            self._runs.close()
            self._calls.close()
        try:
            self.session.close()
        except WriteError as error:
            if str(error) != self._reported:
                raise

    def _agent_started(self) -> None:
        if self._calls and self._recovery_failure:
            self.session.sync()  # until now the old calls journal held results that it lacked
            self._calls.discard()
            self._recovery_failure = None
        self._journal_start()

    def _journal_start(self) -> None:
        # Deferred for a new session, which must leave no file until something is prompted.
        if self._runs and self.session.saved and not self._attempt.journaled:
            self._attempt.journaled = True
            self._runs.start(self._attempt.id)
            self._runs.sync()

    def _message_ended(self, message: Message) -> None:
        failure = None
        if isinstance(message, AssistantMessage):
            self._attempt.cause = cause_of_reply(message)
            self._attempt.unsettled.clear()
            if self._calls and message.tool_calls:
                failure = take_all(partial(self._calls.requested, message))
        self.session.append_message(message)
        if isinstance(message, UserMessage):
            self.session.sync()
        self._journal_start()
        if failure:
            raise failure

    def _call_starts(self, event: ToolExecutionStart) -> None:
        if self._calls:
            self._calls.started(event.tool_call_id)
        if self._side_effect_free(event.tool_name, event.args):
            return
        if self._calls:
            self.session.sync()
            self._calls.sync()
        self._writers.add(event.tool_call_id)
        if self._attempt.side_effects == "none":
            self._attempt.side_effects = "possible"

    def _call_ended(self, event: ToolExecutionEnd) -> None:
        attempt, call_id, name = self._attempt, event.tool_call_id, event.tool_name
        if not event.is_error and call_id in self._writers:
            attempt.side_effects = "confirmed"
        if self._calls:
            self._calls.finished(event.to_message())
        envelope = Envelope.of(event.result.details) if event.is_error else None
        if envelope and envelope.disposition == "aborted":
            attempt.cause = USER_ABORT
        elif envelope and envelope.disposition == "timeout":
            message = f"The {name} call timed out and did not stop."
            attempt.unsettled[call_id] = Cause("tool.timeout", message, None, call_id, name)
            timeout_ms = round(envelope.timeout_ms or 0)
            self._audit("tool_timeout", call_id, name, timeoutMs=timeout_ms, executionStarted=True)

    def _turn_ended(self) -> None:
        self._attempt.turns += 1
        if self._calls and self._attempt.turns % _TURNS_PER_CALLS_JOURNAL == 0:
            if self._attempt.side_effects != "none":
                self.session.sync()
            if not self._attempt.failure:
                self._calls.discard()

    def _settled_late(self, event: ToolExecutionLateSettlement) -> None:
        self._attempt.unsettled.pop(event.tool_call_id, None)
        details = {"disposition": event.disposition, "outcome": event.outcome}
        risk = {"sessionRisk": "elevated"} if event.tool_call_id in self._writers else {}
        self._audit("tool_late_settlement", event.tool_call_id, event.tool_name, **details, **risk)

    def _audit(self, event: attempts.Audit, call_id: str, name: str, **details: object) -> None:
        if self._runs and self.session.saved:
            self._runs.audit(event, {"toolCallId": call_id, "toolName": name, **details})
