"""The two journals beside a session file, and what they say after a crash.

`<session>.runjournal` lasts: it holds each attempt's start and end. `<session>.calls` holds a
prompt, tool starts and results only until the session file has them for good.
"""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from omk_agent_core.messages import AssistantMessage, ToolResultMessage, UserMessage
from omk_agent_core.records import JsonObject, to_wire
from omk_agent_core.transcript import closing_results
from omk_coding_agent.journal import BrokenChainError, Chain, Journal, read_chain
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions.entries import CustomEntry, now_iso
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.sessions.termination import CRASH, Termination, classify
from omk_coding_agent.storage import WriteError

RunEnd = Literal["run_finished", "run_abandoned", "run_recovered"]
Audit = Literal["tool_timeout", "tool_late_settlement", "transcript_repaired"]
_MAX_AUDITED_IDS = 64


def run_journal_path(session_path: Path) -> Path:
    return session_path.with_name(f"{session_path.name}.runjournal")


def calls_journal_path(session_path: Path) -> Path:
    return session_path.with_name(f"{session_path.name}.calls")


def open_run(chain: Chain) -> str | None:
    """The id of the attempt that started and never ended."""
    for record in reversed(chain.records):
        if record.get("event") == "run_started":
            return str(record.get("runId"))
        if "termination" in record:
            break
    return None


def last_termination(chain: Chain) -> Termination | None:
    stored = next((r["termination"] for r in reversed(chain.records) if "termination" in r), None)
    try:
        return msgspec.convert(stored, Termination)
    except msgspec.ValidationError:
        return None


class RunJournal(Journal):
    def __init__(self, session: Session, path: Path, chain: Chain) -> None:
        super().__init__(path, chain)
        self._session = session
        last = chain.records[-1] if chain.records else {}
        self._run_id = str(last.get("runId", "none"))
        revision = last.get("sessionRevision")
        self._revision = revision if isinstance(revision, int) else 0

    def start(self, run_id: str) -> None:
        self._run_id = run_id
        self._record("run_started", {})

    def end(self, event: RunEnd, termination: Termination) -> None:
        self._run_id = termination.run_id
        self._record(event, {"termination": to_wire(termination)}, termination.timestamp)

    def audit(self, event: Audit, details: JsonObject) -> None:
        """Note something about the latest attempt, which may have ended."""
        self._record(event, {"details": details})

    def _record(self, event: str, fields: JsonObject, timestamp: str | None = None) -> None:
        self._revision = max(self._revision, len(self._session.entries))
        self.append(
            {
                "schemaVersion": 1,
                "event": event,
                "runId": self._run_id,
                "sessionId": self._session.id,
                "sessionRevision": self._revision,
                "timestamp": timestamp or now_iso(),
                **fields,
            }
        )


class CallsJournal(Journal):
    def accepted(self, prompt: UserMessage, session: Session) -> None:
        revision = len(session.entries)
        self.append({"event": "prompt_accepted", "prompt": prompt, "sessionRevision": revision})

    def requested(self, reply: AssistantMessage) -> None:
        """Written before the reply is, so that a later absence of a start is evidence."""
        ids = [call.id for call in reply.tool_calls]
        self.append({"event": "calls_requested", "reply": reply.timestamp, "toolCallIds": ids})

    def started(self, call_id: str) -> None:
        self.append({"event": "call_started", "toolCallId": call_id})

    def finished(self, result: ToolResultMessage) -> None:
        self.append({"event": "call_finished", "result": result})


def _lost_prompt(session: Session, records: list[JsonObject]) -> UserMessage | None:
    if not records or records[-1]["event"] != "prompt_accepted":
        return None
    later = islice(session.entries.values(), records[-1]["sessionRevision"], None)
    if any(isinstance(entry.to_message(), UserMessage) for entry in later):
        return None
    return msgspec.convert(records[-1]["prompt"], UserMessage)


def _results_after_crash(
    reply: AssistantMessage, records: list[JsonObject]
) -> tuple[ToolResultMessage, ...]:
    """A result for each call of the reply, as true as the calls journal's records allow."""
    started: set[str] = set()
    finished: list[ToolResultMessage] = []
    for record in reversed(records):
        if record["event"] == "call_started":
            started.add(record["toolCallId"])
        elif record["event"] == "call_finished":
            finished.append(msgspec.convert(record["result"], ToolResultMessage))
        elif (
            record.get("reply") == reply.timestamp
            and reply.tool_calls[0].id in record["toolCallIds"]
        ):
            return closing_results([reply], started=started, recovered=finished)
        else:
            break
    ran_nothing = reply.stop_reason in ("error", "aborted")
    return closing_results([reply], started=() if ran_nothing else None)


def recover(
    session: Session, runs: RunJournal, calls: CallsJournal, run_id: str | None
) -> tuple[Termination | None, WriteError | None]:
    """Close the calls and the attempt (`run_id`) that a dead process left open.

    Each step can be taken again, so dying here is harmless too. A failed write is returned, not
    raised: its lines wait for the next write, and the session in memory is whole.
    """
    try:
        records = read_chain(calls.path).records
    except BrokenChainError:
        records = []
    steps: list[Callable[[], object]] = []
    if reply := session.open_reply():
        results = _results_after_crash(reply, records)
        ids = [result.tool_call_id for result in results]
        note = {"insertedToolCallIds": ids, "reason": "resume"}
        audit = note | {"insertedToolCallIds": ids[:_MAX_AUDITED_IDS]}
        steps += [partial(session.append_message, result) for result in results]
        steps += [
            partial(session.append, CustomEntry(custom_type="transcript_repaired", data=note))
        ]
        if run_id:
            steps += [partial(runs.audit, "transcript_repaired", audit)]
    if prompt := _lost_prompt(session, records):
        steps += [partial(session.append_message, prompt)]
    crash = None
    if run_id:
        crash = classify(
            CRASH,
            session_id=session.id,
            run_id=run_id,
            side_effects="possible",
            redactor=Redactor(),
        )
        steps += [partial(runs.end, "run_recovered", crash)]
    failure = take_all(*steps, session.sync, runs.sync)
    return crash, failure or take_all(calls.discard)


def take_all(*steps: Callable[[], object]) -> WriteError | None:
    """Take every step, even after one could not write. Returns the first such failure."""
    failure = None
    for step in steps:
        try:
            step()
        except WriteError as error:
            failure = failure or error
    return failure
