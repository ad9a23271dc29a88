"""Checks a session file and its journals, and mends what has only one possible mending."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import field
from msgspec.structs import replace

from omk_agent_core.messages import AssistantMessage, Message, UserMessage
from omk_agent_core.records import Record
from omk_agent_core.transcript import IntegrityIssue, inspect_transcript
from omk_coding_agent.journal import BrokenChainError, Chain, verify
from omk_coding_agent.sessions import attempts
from omk_coding_agent.sessions.context import stored_messages
from omk_coding_agent.sessions.parsing import HeaderError, ParsedFile, parse_file
from omk_coding_agent.sessions.session import Session, SessionBusyError, lock_path, lock_session
from omk_coding_agent.storage import (
    FileLock,
    ReadError,
    StorageError,
    decode_object,
    read_bytes,
)

Mode: TypeAlias = Literal["inspect", "repair_dry_run", "repair"]
Status: TypeAlias = Literal["healthy", "issues", "refused"]
Artifact: TypeAlias = Literal["session", "transcript", "journal", "lock", "compaction"]

EXIT_CODES: dict[Status, int] = {"healthy": 0, "issues": 1, "refused": 2}
_REPAIRS = {
    "session_trailing_fragment": "quarantine_session_trailing_fragment",
    "missing_tool_result": "append_synthetic_tool_result",
    "journal_trailing_fragment": "quarantine_journal_trailing_fragment",
    "run_unclosed": "recover_run",
    "lock_stale": "remove_stale_lock",
    "compaction_stale": "abandon_stale_compaction",
}


class Finding(Record, frozen=True):
    artifact: Artifact
    reason: str
    severity: Literal["info", "repairable", "refused"]
    message: str
    code: str | None = None
    ids: tuple[str, ...] | None = None


class Action(Record, frozen=True):
    sequence: int
    kind: str
    artifact: Artifact
    ids: tuple[str, ...] | None = None


class Check(Record, frozen=True):
    artifact: Artifact
    status: Status


class Report(Record, frozen=True, kw_only=True):
    schema_version: int = field(default_factory=lambda: 1)
    command: str = field(default_factory=lambda: "session_doctor")
    mode: Mode
    session_id: str | None
    session_path: str
    repair_id: str
    status: Status
    exit_code: int
    findings: list[Finding]
    actions: list[Action]
    normalized_checks: list[Check]
    applied_actions: int
    precondition_sha256: str | None
    error_code: str | None = None


class Examination:
    """What is wrong with a session at one moment. Making one changes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.findings: list[Finding] = []
        self.checked: list[Artifact] = ["session"]
        self.parsed: ParsedFile | None = None
        self.chain = Chain()
        self.digests: tuple[str, str] | None = None
        self.in_use = FileLock(lock_path(path)).is_held()
        try:
            session, journal = _read_both(path)
            self.digests = _digests(session, journal)
            self.parsed = parse_file(session, path)
        except (ReadError, HeaderError) as error:
            code = error.code if isinstance(error, HeaderError) else "unreadable"
            self._refuse("session", "session_unreadable", str(error), code)
            return
        self.checked += ["transcript", "journal", "lock", "compaction"]
        self._check_lines(self.parsed, session)
        self._check_transcript(self.parsed)
        self._check_journal(journal)
        self._check_leftovers(self.digests[0])

    @property
    def actions(self) -> list[Action]:
        if _status(self.findings) == "refused":
            return []
        mendable = [finding for finding in self.findings if finding.severity == "repairable"]
        return [Action(n, _REPAIRS[f.reason], f.artifact, f.ids) for n, f in enumerate(mendable)]

    def _refuse(self, artifact: Artifact, reason: str, message: str, code: str, *ids: str) -> None:
        self.findings.append(Finding(artifact, reason, "refused", message, code, ids or None))

    def _unfinished(self, artifact: Artifact, reason: str, message: str, *ids: str) -> None:
        if not self.in_use:  # otherwise it is simply work in progress
            self.findings.append(Finding(artifact, reason, "repairable", message, ids=ids or None))

    def _check_lines(self, parsed: ParsedFile, data: bytes) -> None:
        try:
            data.removesuffix(parsed.torn_tail).decode()
        except UnicodeDecodeError as error:
            self._refuse(
                "session", "session_damaged", f"Byte {error.start} is not UTF-8.", "invalid_utf8"
            )
        for damage in parsed.damage:
            ids = [damage.id] if damage.id else []
            message = f"When the session is opened, {damage}."
            self._refuse("session", "session_damaged", message, damage.code, *ids)
        if parsed.torn_tail:
            self._unfinished("session", "session_trailing_fragment", "The last line is unfinished.")

    def _check_transcript(self, parsed: ParsedFile) -> None:
        tree = parsed.tree
        by_kind: dict[str, list[str]] = {}
        for issue in _pairing_issues(stored_messages(tree, tree.branch())):
            by_kind.setdefault(issue.kind, []).append(issue.tool_call_id)
        if by_kind.keys() == {"missing_result"}:
            message = "Calls of the last reply have no result."
            self._unfinished(
                "transcript", "missing_tool_result", message, *by_kind["missing_result"]
            )
            return
        for kind, ids in by_kind.items():
            message = (
                "Calls and results do not pair up in the file; the model is sent a mended view."
            )
            self._refuse("transcript", "transcript_ambiguous", message, kind, *ids)

    def _check_journal(self, data: bytes) -> None:
        try:
            self.chain = verify(data, attempts.run_journal_path(self.path))
        except BrokenChainError as error:
            self._refuse("journal", "journal_damaged", str(error), "broken_chain")
        if self.chain.torn_tail:
            self._unfinished("journal", "journal_trailing_fragment", "The last line is unfinished.")
        if run_id := attempts.open_run(self.chain):
            self._unfinished("journal", "run_unclosed", "A run started and never ended.", run_id)

    def _check_leftovers(self, session_digest: str) -> None:
        if self.in_use:
            self.findings.append(
                Finding("lock", "session_in_use", "info", "A process has it open.")
            )
        elif lock_path(self.path).exists():
            self._unfinished("lock", "lock_stale", "A dead process left its lock file.")
        # Our compactions are one appended line. OMK plans each in a file beside the session.
        with suppress(OSError):
            plan = decode_object(_compaction_plan_path(self.path).read_bytes())
            match plan:
                case {"transaction": {"baseRevision": {"completePrefixSha256": digest}}}:
                    stale = digest != session_digest
                case _:
                    stale = True
            if stale:
                message = "A compaction was planned for another state of the session."
                self._unfinished("compaction", "compaction_stale", message)


def _pairing_issues(messages: list[Message]) -> Iterator[IntegrityIssue]:
    """Reply by reply: some servers use an id again, and pi answers no call of a failed reply."""
    starts = [n for n, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    for start, end in pairwise([0, *starts, len(messages)]):
        turn, is_last = messages[start:end], end == len(messages)
        ran_nothing = any(
            isinstance(reply, AssistantMessage) and reply.stop_reason in ("error", "aborted")
            for reply in turn[:1]
        )
        issues = inspect_transcript(turn if is_last else [*turn, UserMessage("")]).issues
        is_over = any(issue.kind == "interleaved_non_result" for issue in issues)
        unanswered = ("missing_result", "interleaved_non_result") if ran_nothing and is_over else ()
        yield from (issue for issue in issues if issue.kind not in unanswered)


def diagnose(path: Path, mode: Mode) -> Report:
    examination = Examination(path.resolve())
    repair_id = os.urandom(6).hex()
    return (
        repair(examination, repair_id)
        if mode == "repair"
        else _report(examination, mode, repair_id)
    )


def repair(before: Examination, repair_id: str) -> Report:
    """Apply the examination's actions, unless the files have changed since, and look again."""
    if before.in_use:
        return _refusal(before, repair_id, "session_in_use")
    if not before.actions or before.parsed is None:
        return _report(before, "repair", repair_id)
    try:
        with lock_session(before.path):
            if _digests(*_read_both(before.path)) != before.digests:
                return _refusal(before, repair_id, "precondition_changed")
            _mend(before, before.parsed, repair_id)
    except SessionBusyError:
        return _refusal(before, repair_id, "session_in_use")
    except (StorageError, OSError) as error:
        before.findings.append(Finding("session", "repair_failed", "refused", str(error)))
        return _refusal(before, repair_id, "repair_failed")
    return replace(
        _report(Examination(before.path), "repair", repair_id),
        actions=before.actions,
        applied_actions=len(before.actions),
        precondition_sha256=before.digests[0] if before.digests else None,
    )


def _mend(before: Examination, parsed: ParsedFile, repair_id: str) -> None:
    path = before.path
    times = path.stat()
    if any(action.kind == "abandon_stale_compaction" for action in before.actions):
        plan = _compaction_plan_path(path)
        plan.rename(f"{plan}.abandoned-{repair_id}")
    with (
        Session.resume(parsed, path, repair_id) as session,
        closing(
            attempts.RunJournal(session, attempts.run_journal_path(path), before.chain)
        ) as runs,
    ):
        runs.quarantine_tail(repair_id)
        calls = attempts.CallsJournal(attempts.calls_journal_path(path), Chain())
        _, failure = attempts.recover(session, runs, calls, attempts.open_run(before.chain))
        if failure:
            raise failure
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # it must not become the latest


def _report(examination: Examination, mode: Mode, repair_id: str) -> Report:
    findings = examination.findings
    status = _status(findings)
    return Report(
        mode=mode,
        session_id=examination.parsed.tree.id if examination.parsed else None,
        session_path=str(examination.path),
        repair_id=repair_id,
        status=status,
        exit_code=EXIT_CODES[status],
        findings=findings,
        actions=examination.actions,
        normalized_checks=[
            Check(artifact, _status([found for found in findings if found.artifact == artifact]))
            for artifact in examination.checked
        ],
        applied_actions=0,
        precondition_sha256=examination.digests[0] if examination.digests else None,
    )


def _refusal(examination: Examination, repair_id: str, error_code: str) -> Report:
    report = _report(examination, "repair", repair_id)
    return replace(report, status="refused", exit_code=EXIT_CODES["refused"], error_code=error_code)


def _status(findings: list[Finding]) -> Status:
    severities = {finding.severity for finding in findings}
    if "refused" in severities:
        return "refused"
    return "issues" if "repairable" in severities else "healthy"


def _read_both(path: Path) -> tuple[bytes, bytes]:
    journal = attempts.run_journal_path(path)
    return read_bytes(path), read_bytes(journal) if journal.exists() else b""


def _digests(session: bytes, journal: bytes) -> tuple[str, str]:
    return sha256(session).hexdigest(), sha256(journal).hexdigest()


def _compaction_plan_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.compaction-transaction.json")
